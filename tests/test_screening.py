"""Hospitals that send well-formed harm."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fedchain.aggregation.screening import NoiseLimit
from fedchain.aggregation.weights import weight_cap
from fedchain.federation.coordinator.search import Search
from fedchain_chaincode.records import Effect, Fall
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
    assert not limit.fault(update + noise, 1)
    assert "times the noise" in limit.fault(update + 5 * noise, 1)


def searched(names, harms, rounds):
    search = Search(3, checks=True)
    for _ in range(rounds):
        members = sorted(set(names) - search.absent(names))
        assert len(members) >= 3
        fall = Fall(mean=-50_000 if harms(members) else 2000, standard_error=500)
        if cause := search.observe(members, Effect(plain=fall, loss=fall), None):
            return cause
    return None


@given(st.integers(4, 40), st.data())
def test_the_search_finds_the_one_cause_and_blames_nobody_for_harm_that_all_totals_do(count, data):
    names = [f"h{number}" for number in range(count)]
    bad = data.draw(st.sampled_from(names))
    assert searched(names, lambda members: bad in members, 24) == bad
    assert searched(names, lambda _: True, 40) is None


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
    options = {"rounds": 20, "privacy": {"epsilon": epsilon}, "rewards": {"pool": 1000}}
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


@pytest.mark.parametrize("encryption", [PLAIN, {}], ids=["plain", "encrypted"])
@in_a_loop
async def test_honest_hospitals_whose_updates_are_mostly_noise_finish_their_task(folder, encryption):
    async with running(folder, zones=FIVE, encryption=encryption, rounds=15, privacy={"epsilon": 0.05}) as federation:
        result, _ = await federation.finished()
    assert (result.phase, result.left_out) == ("Succeeded", {})
