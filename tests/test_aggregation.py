from collections import defaultdict
from fractions import Fraction

import numpy as np
import pytest
import safetensors.numpy
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from fedchain.aggregation.checkpoint import Card, Checkpoint, Stamp
from fedchain.aggregation.closing import Discard, close_round
from fedchain.aggregation.encoding import MAX_MOVE, BadUpdate, Plain
from fedchain.api.task import StrategySpec
from fedchain.errors import FedChainError

SIZE = 6
PLAIN, ALL = Plain(SIZE), Fraction(1)
CARD = Card(
    model={"name": "linear"},
    data={"format": "Table", "columns": ["x", "y"], "classes": ["a", "b"]},
    shapes=[("0.weight", [2, 2]), ("0.bias", [2])],
)
updates = arrays(np.float32, SIZE, elements=st.floats(-MAX_MOVE, MAX_MOVE, width=32))
hospitals = st.lists(st.tuples(updates, st.integers(1, 10**7), st.integers(0, 3)), min_size=1, max_size=12)


def added(parts):
    total = PLAIN.new_sum()
    for encoded, share in parts:
        total.add(encoded, share)
    return total.encoded()


@given(hospitals, st.randoms())
def test_two_tiers_give_the_bytes_of_one_and_the_weighted_mean(members, random):
    examples = sum(count for _, count, _ in members)
    zones = defaultdict(list)
    for update, count, zone in members:
        zones[zone].append((PLAIN.encode(update, Fraction(count, examples)), Fraction(count, examples)))
    flat = [part for parts in zones.values() for part in parts]
    random.shuffle(flat)
    tiered = added((added(parts), sum(share for _, share in parts)) for parts in zones.values())
    assert tiered == added(flat)
    mean = np.average(
        [update.astype(float) for update, _, _ in members], axis=0, weights=[count for _, count, _ in members]
    )
    largest = max(np.abs(update).max() for update, _, _ in members)
    np.testing.assert_allclose(PLAIN.decode(tiered, ALL), mean, atol=1e-6 + 3e-7 * largest)


def test_a_total_that_lacks_a_hospital_is_the_mean_of_the_rest():
    part = PLAIN.encode(np.full(SIZE, 2, np.float32), Fraction(1, 4))
    assert PLAIN.decode(part, Fraction(1, 4)).tolist() == [2] * SIZE


@pytest.mark.parametrize("value", [np.nan, np.inf, MAX_MOVE + 1])
def test_a_diverged_update_is_not_encoded(value):
    with pytest.raises(BadUpdate, match="diverged"):
        PLAIN.encode(np.full(SIZE, value, np.float32), ALL)


@pytest.mark.parametrize(
    "encoded",
    [
        b"junk",
        Plain(SIZE + 1).encode(np.ones(SIZE + 1, np.float32), Fraction(1, 100)),
        safetensors.numpy.save({"plain-v1": np.ones(SIZE, np.float32)}),
        safetensors.numpy.save({"plain-v1": np.full(SIZE, -(2**31), np.int32)}),
        PLAIN.encode(np.full(SIZE, 60, np.float32), ALL),
    ],
    ids=["junk", "shape", "type", "least integer", "beyond its share"],
)
def test_a_bad_update_leaves_the_sum_alone(encoded):
    total = PLAIN.new_sum()
    with pytest.raises(BadUpdate):
        total.add(encoded, Fraction(1, 2))
    assert total.encoded() == PLAIN.new_sum().encoded()


@pytest.mark.parametrize(
    ("strategy", "expected"), [({"name": "FedAvg"}, [1, 3, 7]), ({"name": "FedAvgM", "momentum": 0.5}, [1, 3.5, 8.75])]
)
def test_strategies_follow_their_formulas_through_stored_checkpoints(strategy, expected):
    checkpoint, seen = Checkpoint(CARD, np.zeros(SIZE, np.float32)), []
    for mean in (1, 2, 4):
        total = PLAIN.encode(np.full(SIZE, mean, np.float32), ALL)
        checkpoint = Checkpoint.unpack(
            close_round(checkpoint, total, ALL, PLAIN, StrategySpec(**strategy)).pack(Stamp(task="t", round=1))
        )
        seen.append(checkpoint.weights[0])
    assert seen == expected


def test_weights_that_are_not_finite_are_discarded():
    broken = Checkpoint(CARD, np.full(SIZE, np.inf, np.float32))
    assert isinstance(close_round(broken, PLAIN.new_sum().encoded(), ALL, PLAIN, StrategySpec()), Discard)


def test_the_exported_model_is_a_state_dict_that_opens_again():
    exported = Checkpoint(CARD, np.arange(SIZE, dtype=np.float32), {"velocity": np.ones(SIZE, np.float32)}).export()
    assert {name: each.tolist() for name, each in safetensors.numpy.load(exported).items()} == {
        "0.weight": [[0, 1], [2, 3]],
        "0.bias": [4, 5],
    }
    assert Checkpoint.from_export(exported, "it").weights.tolist() == list(range(SIZE))
    with pytest.raises(FedChainError, match="damaged"):
        Checkpoint.from_export(exported[:-1], "it")
    with pytest.raises(FedChainError, match="format version 7"):
        Checkpoint.from_export(exported.replace(b'version\\": 1', b'version\\": 7'), "it")
