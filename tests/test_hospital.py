"""What a hospital enforces, whatever the hub asks."""

from contextlib import closing

import numpy as np
import pytest

from fedchain.aggregation.checkpoint import Card
from fedchain.api.hospital import Dataset
from fedchain.api.privacy import Budget
from fedchain.api.task import TaskSpec
from fedchain.blob import Blob
from fedchain.data import formats
from fedchain.errors import FedChainError
from fedchain.federation.hospital.acceptance import accept
from fedchain.federation.hospital.participant import Participant
from fedchain.federation.hospital.state import TaskState
from fedchain.federation.messages import Assignment, Offer
from fedchain.learning.network import initial_checkpoint
from fedchain.learning.recipe import recipe_for
from fedchain.store.cid import cid_of
from fedchain_chaincode.world import Refused
from tests import samples
from tests.rounds import encoding


def budget(epsilon=3, unit="Patient", **rest):
    return {"budget": {"epsilon": epsilon, "delta": 1e-5, "unit": unit}, "oneRecordPerPatient": True} | rest


class Visit:
    """One process's life: it accepts a task and can train."""

    def __init__(self, folder, uid="one", dataset=None, recorded_steps=0, budgets=(), **spec):
        dataset = Dataset(**samples.hospital("a", **(dataset or {}))["spec"]["datasets"][0])
        if not (folder / "a.csv").exists():
            samples.write_table(folder / "a.csv")
        self.examples = formats.read(folder / "a.csv", dataset)
        spec = TaskSpec(**samples.task(**spec)["spec"])
        offer = Offer(task=uid, spec=spec, recipe=recipe_for(spec), classes=["ill", "well"])
        self.state = TaskState(folder / "state", uid)
        try:
            self.account = accept(offer, dataset, budgets, self.examples, recorded_steps, self.state)
        except FedChainError:
            self.close()
            raise
        self.participant = Participant("a", offer, self.examples, self.account, self.state)
        self.checkpoint = initial_checkpoint(Card(model=spec.model, data=self.examples.schema), 0)

    def train(self, number):
        terms = encoding("None", self.checkpoint.card.size, round=number, largest=len(self.examples))
        assignment = Assignment(checkpoint=cid_of(Blob(b"")), encoding=terms, examples=1000)
        codes = self.participant.train(assignment, self.checkpoint)
        return self.participant.receipt("0" * 64), codes.tobytes()

    def close(self):
        self.state.close()


def first_round(folder, *arguments, **options):
    with closing(Visit(folder, *arguments, **options)) as visit:
        return visit.train(1)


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


@pytest.mark.parametrize(
    ("dataset", "privacy", "words"),
    [
        (budget(), {"enabled": False}, "privacy turned off"),
        (budget(oneRecordPerPatient=False), {}, "names no patients"),
        (budget(oneRecordPerPatient=False), {"unit": "Example"}, "weaker"),
        (budget(epsilon=0.9), {}, "the budget has ε = 0.9"),
        (budget(1.5, "Example", oneRecordPerPatient=False, patient="pulse"), {}, "costs ε = 2"),
    ],
)
def test_a_task_that_the_budget_does_not_allow_is_declined(tmp_path, dataset, privacy, words):
    with pytest.raises(FedChainError, match=words):
        Visit(tmp_path, dataset=dataset, privacy=privacy)


@pytest.mark.parametrize(
    ("dataset", "privacy"),
    [
        (budget(1), {}),
        (budget(), {"unit": "Example"}),
        (budget(3, "Example", oneRecordPerPatient=False, patient="pulse"), {}),
    ],
)
def test_a_task_that_fits_is_charged(tmp_path, dataset, privacy):
    with closing(Visit(tmp_path, dataset=dataset, privacy=privacy)) as visit:
        assert visit.account.charge.epsilon > 0.98


def test_spend_adds_up_over_tasks_whatever_the_dataset_is_called(tmp_path):
    first_round(tmp_path, "one", budget())
    first_round(tmp_path, "two", budget(name="renamed"))
    with pytest.raises(FedChainError, match="left"):
        Visit(tmp_path, "three", budget())
    assert first_round(tmp_path, "four", budget(), privacy={"epsilon": 0.5})


def test_the_strictest_of_a_hospitals_budgets_binds(tmp_path):
    with pytest.raises(FedChainError, match=r"the budget has ε = 0\.5,"):
        Visit(tmp_path, dataset=budget(10), budgets=[Budget(epsilon=0.5, delta=1e-5, unit="Patient")])


def test_spend_per_example_leaves_nothing_per_patient(tmp_path):
    first_round(tmp_path, "one", budget(unit="Example", oneRecordPerPatient=False), privacy={"unit": "Example"})
    with pytest.raises(FedChainError, match="no budget per patient"):
        Visit(tmp_path, "two", budget(oneRecordPerPatient=False, patient="pulse"))


def test_a_reservation_lasts_as_long_as_its_process_unless_it_trains(tmp_path):
    with closing(Visit(tmp_path, "one", budget(1.5))), pytest.raises(FedChainError, match="left"):
        Visit(tmp_path, "two", budget(1.5))
    first_round(tmp_path, "two", budget(1.5))
    with pytest.raises(FedChainError, match="left"):
        Visit(tmp_path, "one", budget(1.5))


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
            scores.append(visit.participant.score(visit.checkpoint))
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
