"""What a hospital enforces, whatever the hub asks."""

from contextlib import closing

import numpy as np
import pytest

from fedchain.errors import FedChainError
from fedchain_chaincode.world import Refused
from tests import samples
from tests.visit import Visit, first_round


def test_an_update_and_its_spend_are_saved_before_they_are_returned(tmp_path):
    sent = first_round(tmp_path)
    with closing(Visit(tmp_path)) as restarted:
        assert (restarted.participant.receipt("0" * 64), restarted.participant.saved_codes().tobytes()) == sent
        with pytest.raises(Refused, match="round 1 is past"):
            restarted.train(1)
        second, _ = restarted.train(2)
    assert second.steps == 2 * sent[0].steps
    assert float(second.spend.epsilon) > float(sent[0].spend.epsilon)


def test_one_accountant_covers_all_rounds_and_no_more_are_taken(tmp_path):
    with closing(Visit(tmp_path, rounds=3, privacy={"epsilon": 0.5})) as visit:
        spends = [float(visit.train(number)[0].spend.epsilon) for number in (1, 2, 3)]
        with pytest.raises(Refused, match="only 3 rounds"):
            visit.train(4)
    assert spends == sorted(spends)
    assert 0.49 < spends[-1] <= 0.5


def test_the_seed_fixes_an_update_only_with_privacy_off(tmp_path):
    def updates(**spec):
        return {first_round(tmp_path, f"{uid}{len(spec)}", training={"batchSize": 20}, **spec)[1] for uid in "ab"}

    assert len(updates()) == 2
    assert len(updates(privacy={"enabled": False})) == 1


def test_a_started_task_keeps_its_terms_its_data_and_its_state(tmp_path):
    steps = first_round(tmp_path)[0].steps
    with pytest.raises(FedChainError, match="terms have changed"):
        Visit(tmp_path, rounds=50)
    with pytest.raises(FedChainError, match="restore its newest state"):
        Visit(tmp_path, recorded_steps=steps + 1)
    samples.write_table(tmp_path / "a.csv", seed=9)
    with pytest.raises(FedChainError, match="data has changed"):
        Visit(tmp_path)


def test_the_held_out_score_is_noised_and_released_once(tmp_path):
    samples.write_table(tmp_path / "a.csv", rows=50_000)
    scores = []
    for _ in range(2):
        with closing(Visit(tmp_path, evaluation=None, privacy={"epsilon": 0.05})) as visit:
            scores.append(visit.participant.score(visit.checkpoint, {}))
    assert scores[0] == scores[1]
    assert 4000 < np.sum(scores[0]) < 6000
    # The untrained model never answers "well", so only noise can be in that column.
    assert np.any(np.array(scores[0])[:, 1])


def test_one_total_is_opened_in_a_round_even_across_a_restart(tmp_path):
    first_round(tmp_path)
    with closing(Visit(tmp_path)) as visit:
        visit.participant.note_opening(2, "one total")
    with closing(Visit(tmp_path)) as restarted:
        restarted.participant.note_opening(2, "one total")
        for number in (1, 2):
            with pytest.raises(Refused, match="has been opened"):
                restarted.participant.note_opening(number, "another")


def test_a_large_update_is_kept_in_one_file_until_its_task_ends(tmp_path, monkeypatch):
    monkeypatch.setattr("fedchain.federation.hospital.state._IN_A_ROW", 0)
    with closing(Visit(tmp_path)) as visit:
        visit.train(1)
        _, codes = visit.train(2)
    with closing(Visit(tmp_path)) as restarted:
        assert restarted.participant.saved_codes().tobytes() == codes
        assert len(list(tmp_path.glob("state/updates/one/*"))) == 1
        restarted.state.book.release(["one"], for_good=True, is_own=True)
    assert not list(tmp_path.glob("state/updates/*"))
