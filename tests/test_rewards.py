from fractions import Fraction

from hypothesis import given
from hypothesis import strategies as st

from fedchain_chaincode.merit import MEASURES, next_trust, settle
from fedchain_chaincode.records import FULL_TRUST, Standing, Tally, Weights
from tests.records import CID, task_record


def settled(pool, weights, parts, phase="Succeeded", committed=10):
    task = task_record(uid="t", rounds=10, pool=pool, weights=Weights(**weights))
    tallies = [Tally(task="t", hospital=name, **part) for name, part in parts.items()]
    return settle(task, Standing(task="t", checkpoint=CID, phase=phase, committed=committed), tallies)


weights = st.fixed_dictionaries(dict.fromkeys(MEASURES, st.integers(0, 100)))
part = st.fixed_dictionaries(
    {"examples": st.integers(0, 10**12), "improvement": st.integers(-(10**9), 10**9), "rounds": st.integers(0, 10)}
)
parts = st.dictionaries(st.sampled_from("abcdefgh"), part)


@given(
    st.integers(0, 10**15), weights, parts, st.sampled_from(["Succeeded", "Failed", "Cancelled"]), st.integers(0, 10)
)
def test_payouts_and_refund_are_the_pool_whatever_the_order(pool, weights, parts, phase, committed):
    settlement = settled(pool, weights, parts, phase, committed)
    assert sum(settlement.payouts.values()) + settlement.refunded == pool
    assert settlement == settled(pool, weights, dict(reversed(parts.items())), phase, committed)
    claimed = any(weights[measure] and each[measure] > 0 for each in parts.values() for measure in MEASURES)
    earned = pool if phase == "Succeeded" else pool * committed // 10
    assert sum(settlement.payouts.values()) == (earned if claimed else 0)


@given(st.integers(0, 10**15), weights, parts)
def test_each_payout_is_within_one_of_its_exact_share(pool, weights, parts):
    totals = {measure: sum(max(0, each[measure]) for each in parts.values()) for measure in MEASURES}
    telling = {measure: weight for measure, weight in weights.items() if weight and totals[measure]}
    for name, payout in settled(pool, weights, parts).payouts.items():
        shares = (
            Fraction(weight, sum(telling.values())) * Fraction(max(0, parts[name][measure]), totals[measure])
            for measure, weight in telling.items()
        )
        assert abs(payout - pool * sum(shares)) < 1


def test_a_worked_example():
    shares = {"examples": 40, "improvement": 40, "rounds": 20}
    parts = {
        "a": {"examples": 300, "rounds": 10, "improvement": 1},
        "b": {"examples": 100, "rounds": 10, "improvement": 3},
    }
    assert settled(1200, shares, parts).payouts == {"a": 360 + 120 + 120, "b": 120 + 360 + 120}
    unmeasured = settled(1200, shares, {name: part | {"improvement": 0} for name, part in parts.items()})
    assert (unmeasured.payouts, unmeasured.weights.improvement) == ({"a": 600 + 200, "b": 200 + 200}, 0)


@given(st.integers(1, FULL_TRUST - 1))
def test_trust_falls_on_a_rejection_and_recovers_within_its_range(score):
    assert 0 <= next_trust(score, rejected=True) < score < next_trust(score, rejected=False) <= FULL_TRUST
