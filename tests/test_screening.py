"""Hospitals that send well-formed harm."""

from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fedchain.aggregation.encoding import BadUpdate
from fedchain.aggregation.screening import GARBAGE, NoiseLimit, effect_fault
from fedchain.aggregation.weights import weight_cap
from fedchain.api.task import TaskSpec
from fedchain.federation.coordinator import rounds
from fedchain.federation.coordinator.referee import Referee
from fedchain.federation.coordinator.search import Search
from fedchain.federation.hospital.participant import Participant
from fedchain_chaincode.records import Effect, Fall, Submission
from tests import samples
from tests.federation import FIVE, PLAIN, in_a_loop, running
from tests.misbehaviour import misbehaving


@given(st.lists(st.integers(1, 10**9), min_size=3, max_size=30))
def test_no_stated_sizes_give_three_tenths_of_the_hospitals_a_majority(sizes):
    def share(cap):
        weights = sorted((min(each, cap) for each in sizes), reverse=True)
        return 2 * sum(weights[: max(1, 3 * len(sizes) // 10)]) - sum(weights)

    cap = weight_cap(sizes)
    assert share(cap) <= 0
    assert cap == max(sizes) or share(cap + 1) > 0


@given(st.integers(2, 9), st.integers(30, 400), st.integers(0, 99))
def test_the_noise_limit_sees_noise_whatever_the_gradient(classes, inputs, seed):
    random, limit = np.random.default_rng(seed), NoiseLimit(spread=0.1, classes=classes, inputs=inputs)
    gradient = random.normal(0, 9, (classes, inputs + 1))
    gradient -= gradient.mean(0)
    update, noise = np.append(gradient[:, :-1], gradient[:, -1]), random.normal(0, 0.1, gradient.size)

    def watched(values):
        return np.concatenate(
            list(limit.watched(np.array_split(np.append([9.0] * seed, values), 7), seed + len(values), 1))
        )

    assert (watched(update + noise)[seed:] == update + noise).all()
    with pytest.raises(BadUpdate, match="times the noise"):
        watched(update + 5 * noise)


@pytest.mark.parametrize(
    ("plain", "calibrated", "is_suspected", "is_rejected"),
    [
        (-0.03, 0.001, False, False),
        (-0.2, 0.02, False, False),
        (-0.03, 0.001, True, True),
        (-0.3, 0.003, False, True),
        (-0.03, -0.02, False, True),
        (0.03, -0.02, True, False),
    ],
)
def test_favouring_a_class_is_excused_unless_it_is_gross_or_a_suspect_s(plain, calibrated, is_suspected, is_rejected):
    effect = Effect(plain=Fall(mean=round(1e5 * plain)), calibrated=Fall(mean=round(1e5 * calibrated)))
    assert bool(effect_fault(effect, 0.1, is_suspected)) == is_rejected


def test_the_cause_of_garbage_is_found_with_one_proof():
    search, names, found = Search(3, checks=True), list("abcdefghij"), []
    for _ in range(11):
        members = set(names) - search.absent(names)
        found.append(search.observe(sorted(members), GARBAGE if "c" in members else Effect(plain=Fall(mean=9)), None))
    assert list(filter(None, found)) == ["c"]


def searched(names, fall_with, count):
    search = Search(3, checks=True)
    for _ in range(count):
        members = sorted(set(names) - search.absent(names))
        assert len(members) >= 3
        fall = Fall(mean=int(fall_with(members)), standard_error=500)
        if cause := search.observe(members, Effect(plain=fall, loss=fall), None):
            return cause
    return None


@given(st.integers(4, 40), st.data())
def test_the_search_finds_the_one_cause_and_blames_nobody_for_harm_that_all_totals_do(count, data):
    names = [f"h{number}" for number in range(count)]
    bad = data.draw(st.sampled_from(names))
    assert searched(names, lambda members: -50_000 if bad in members else 2000, 28) == bad
    assert searched(names, lambda _: -50_000, 40) is None


@pytest.mark.parametrize("names", ["abcde", "abcdefghij"])
def test_the_search_seldom_blames_anyone_for_totals_that_are_all_noise(names):
    random = np.random.default_rng(0)
    assert sum(bool(searched(names, lambda _: random.normal(-10_000, 50_000), 40)) for _ in range(300)) <= 6


@pytest.mark.parametrize(
    ("kind", "scheme", "epsilon"),
    [
        ("flipped labels", "None", 8),
        ("flipped signs", "None", 8),
        ("scaling", "None", 0.5),
        ("flipped and scaled", "BFV", 8),
    ],
)
@in_a_loop
async def test_a_bad_hospital_is_left_out_and_paid_nothing(folder, kind, scheme, epsilon):
    samples.write_table(folder / "validation.csv", 2000, seed=9)
    options = {"rounds": 30 if scheme == "BFV" else 20, "privacy": {"epsilon": epsilon}, "rewards": {"pool": 1000}}
    with misbehaving(kind, {"c"}):
        async with running(folder, zones=FIVE, encryption={"scheme": scheme}, **options) as federation:
            result, _ = await federation.finished()
    assert (result.phase, list(result.left_out)) == ("Succeeded", ["c"])
    assert [name for name, each in result.hospitals.items() if not each.reward] == ["c"]
    assert result.test.accuracy > 0.8
    assert "c" not in result.rounds[-1].accepted


@in_a_loop
async def test_a_stated_size_buys_no_majority_of_the_weight_or_the_pay(folder):
    samples.write_table(folder / "c.csv", 20_000)
    rewards = {"pool": 1000, "weights": {"examples": 1, "improvement": 0, "rounds": 0}}
    async with running(folder, rounds=1, rewards=rewards) as federation:
        result, _ = await federation.finished()
    assert result.rounds[0].capped == ["c"]
    assert {name: each.reward for name, each in result.hospitals.items()} == {"a": 300, "b": 200, "c": 500}


def test_privacy_noise_bars_nobody():
    """Half of its updates do enough harm to be rejected, and more harm than the others do good."""
    referee = Referee(TaskSpec(**samples.task(encryption=PLAIN)["spec"]), 1)
    current, member = SimpleNamespace(hospitals={"a": "north"}, number=1, checkpoint="", total=None, weight_of=len), "a"
    for fall in [-90_000, 30_000] * 20:
        rejected = {"a": "it harms the model"} if fall < 0 else {}
        submission = Submission.model_construct(
            receipts=[], conduct={"a": fall}, rejected=rejected, doubted=[*rejected]
        )
        assert not referee.judge(current, None, [submission], {"a": member})


@in_a_loop
async def test_an_update_past_the_public_norm_is_named_even_with_screening_off(folder, monkeypatch):
    honest = Participant.train

    def train(self, assignment, *rest):
        codes = honest(self, assignment, *rest)
        return np.full_like(codes, assignment.encoding.ceiling([200])) if self._name == "b" else codes

    monkeypatch.setattr(Participant, "train", train)
    options = {"model": {"name": "mlp"}, "screening": {"enabled": False}, "rounds": 3}
    async with running(folder, zones=FIVE, encryption=PLAIN, **options) as federation:
        result, _ = await federation.finished()
    assert result.phase == "Succeeded"
    assert "norm passes the public bound" in result.left_out["b"]


@in_a_loop
async def test_a_stated_size_buys_no_majority_of_a_sampled_round_nor_longer_steps(folder, monkeypatch):
    samples.write_table(folder / "c.csv", 20_000)
    groups, group_of = [], rounds.group_of

    def noted(board, current):
        groups.append((current, group_of(board, current)))
        return groups[-1][1]

    monkeypatch.setattr(rounds, "group_of", noted)
    options = {"fraction": 0.6, "training": {"localEpochs": 1}, "rounds": 3, "screening": {"enabled": False}}
    async with running(folder, zones=FIVE, encryption=PLAIN, **options) as federation:
        await federation.finished()
    shares = [current.cap / group.examples for current, group in groups if "c" in current.hospitals]
    assert set(shares) == {0.5}
    assert max(group.steps for _, group in groups) <= 3


def test_totals_that_differ_by_more_than_one_hospital_convict_nobody():
    for seed in range(40):
        search, random, names = Search(3, checks=False), np.random.default_rng(seed), list("abcdefghij")
        for _ in range(40):
            members = random.permutation(sorted(set(names) - search.absent(names)))[:5].tolist()
            effect = GARBAGE if "c" in members else Effect(plain=Fall(mean=9))
            assert search.observe(members, effect, None) in (None, "c")
