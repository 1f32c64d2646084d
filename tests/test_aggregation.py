from collections import defaultdict

import numpy as np
import pytest
import safetensors.numpy
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from fedchain.aggregation.checkpoint import PIECE, Card, Checkpoint, Stamp
from fedchain.aggregation.closing import Closer, Discard
from fedchain.aggregation.encoding import Group
from fedchain.aggregation.gathering import Sum, gathering_for
from fedchain.aggregation.quantising import MAX_MOVE, Quantiser
from fedchain.aggregation.strategies import strategy_for
from fedchain.aggregation.strategies.base import Pace
from fedchain.api.task import StrategySpec
from fedchain.blob import Blob, framed
from fedchain.errors import FedChainError, Withdrawal
from tests.rounds import SCHEMES, carrier, sent, total_of

SIZE = 6
CARD = Card(
    model={"name": "linear"},
    data={"format": "Table", "columns": ["x", "y"], "classes": ["a", "b"]},
    shapes=[("0.weight", [2, 2]), ("0.bias", [2])],
)
START, ALONE = Checkpoint(CARD, np.zeros(SIZE, np.float32)), Group(members=1, examples=1)
updates = arrays(np.float32, SIZE, elements=st.floats(-MAX_MOVE, MAX_MOVE, width=32))
hospitals = st.lists(st.tuples(updates, st.integers(1, 10**7), st.integers(0, 3)), min_size=1, max_size=12)


def close(checkpoint, total, group, way, settings):
    pace, stamp = Pace(schedule=1, steps=1, server_rate=1, population=1), Stamp(task="t", round=1)
    closer = Closer(total, group, way, strategy_for(settings), pace)
    closed, stored = closer.in_memory(checkpoint), closer.stored(checkpoint.pack(stamp), stamp)
    if isinstance(closed, Discard):
        assert stored == closed
        return closed
    assert stored.digest == closed.checkpoint.pack(stamp).digest
    return closed.checkpoint


def of_size(weights, **state):
    return Checkpoint(CARD.model_copy(update={"shapes": [("w", [len(weights)])]}), weights, state)


def full(value, size=SIZE):
    return np.full(size, value, np.float32)


@pytest.mark.parametrize("scheme", SCHEMES)
@settings(max_examples=20)
@given(members=hospitals, random=st.randoms())
def test_two_tiers_give_the_bytes_of_one_and_the_weighted_mean(scheme, members, random):
    sizes = [count for _, count, _ in members]
    way = carrier(scheme, SIZE, hospitals=len(members), largest=max(sizes))
    zones = defaultdict(list)
    for number, (update, count, zone) in enumerate(members):
        zones[zone].append((sent(way, update, count), {number: count}))
    flat = [part for parts in zones.values() for part in parts]
    random.shuffle(flat)
    sums = [(total_of(way, parts), {k: v for _, each in parts for k, v in each.items()}) for parts in zones.values()]
    tiered = total_of(way, sums)
    assert tiered.read() == total_of(way, flat).read()
    mean = Quantiser(way.encoding).mean(way.decode(tiered, len(members)), len(members), sum(sizes))
    expected = np.average([update.astype(float) for update, _, _ in members], axis=0, weights=sizes)
    np.testing.assert_allclose(mean.whole(), expected, atol=1e-3)


@pytest.mark.parametrize("scheme", SCHEMES)
@pytest.mark.parametrize("size", [PIECE, 2 * PIECE + 5])
def test_a_model_of_many_pieces_closes_as_one(scheme, size):
    way, random = carrier(scheme, size, reach={"move": 8, "norm": 1e6}), np.random.default_rng(0)
    weights, velocity, update = random.random((3, size), np.float32)
    start = of_size(weights, velocity=velocity)
    total = total_of(way, [(sent(way, update), {"one": 1})])
    closed = close(start, total, ALONE, way, StrategySpec(name="FedAvgM", momentum=0.5))
    packed = closed.pack(Stamp(task="t", round=1))
    np.testing.assert_allclose(Checkpoint.unpack(packed).state["velocity"], 0.5 * velocity + update, atol=1e-4)
    np.testing.assert_allclose(Checkpoint.unpack(packed).weights, weights + 0.5 * velocity + update, atol=1e-4)
    frames = list(packed.frames(1 << 30))
    for damaged in (frames[:-1], [*frames, frames[-1]], frames[1:]):
        with pytest.raises(FedChainError, match="damaged"):
            Checkpoint.unpack(Blob.of(framed(damaged)))


@pytest.mark.parametrize("value", [np.nan, np.inf, MAX_MOVE + 1])
def test_a_diverged_update_is_not_encoded(value):
    with pytest.raises(Withdrawal, match="diverged"):
        sent(carrier("None", SIZE), full(value))


@pytest.mark.parametrize("scheme", SCHEMES)
def test_an_honest_total_is_never_discarded_and_garbage_is(scheme):
    way = carrier(scheme, SIZE, reach={"move": 8, "norm": 10})

    def closed(content):
        return close(START, total_of(way, [(content, {"a": 1})]), ALONE, way, StrategySpec())

    assert np.linalg.norm(closed(sent(way, full(60))).weights) == pytest.approx(10, rel=1e-3)
    garbage = sent(way, codes=np.full(SIZE, way.encoding.limit, np.int32))
    assert "passes the public bound" in closed(garbage).reason


@pytest.mark.parametrize(
    ("strategy", "expected"), [({"name": "FedAvg"}, [1, 3, 7]), ({"name": "FedAvgM", "momentum": 0.5}, [1, 3.5, 8.75])]
)
def test_strategies_follow_their_formulas_through_stored_checkpoints(strategy, expected):
    checkpoint, seen, way = START, [], carrier("BFV", SIZE)
    for mean in (1, 2, 4):
        closed = close(checkpoint, sent(way, full(mean)), ALONE, way, StrategySpec(**strategy))
        checkpoint = Checkpoint.unpack(closed.pack(Stamp(task="t", round=1)))
        seen.append(checkpoint.weights[0])
    assert seen == pytest.approx(expected, abs=1e-4)


def krum_choice(rows, faulty):
    def score(row):
        return sum(sorted(float(np.sum((row - other) ** 2)) for other in rows)[1 : len(rows) - faulty - 1])

    return sorted(range(len(rows)), key=lambda place: score(rows[place]))[: len(rows) - faulty]


@pytest.mark.parametrize(
    ("strategy", "formula"),
    [
        ({"name": "Median"}, lambda rows, _: np.median(rows, 0)),
        ({"name": "TrimmedMean", "trim": 0.3}, lambda rows, _: np.sort(rows, 0)[2:5].mean(0)),
        (
            {"name": "MultiKrum"},
            lambda rows, sizes: np.average(rows[krum_choice(rows, 2)], 0, sizes[krum_choice(rows, 2)]),
        ),
    ],
    ids=["median", "trimmed mean", "krum"],
)
def test_robust_strategies_follow_their_formulas_with_all_outliers_in_one_zone(strategy, formula):
    random, size, spec = np.random.default_rng(0), 300_000, StrategySpec(**strategy)
    rows, sizes = random.normal(0, 0.1, (7, size)).astype(np.float32), random.integers(50, 100, 7)
    rows[:2] += 3
    way = carrier("None", size, hospitals=7, largest=sizes.max())
    centre = gathering_for(way, keeps_each=True)
    for zone in ([1, 0], [6, 2, 3], [4, 5]):
        edge = gathering_for(way, keeps_each=True)
        for place in zone:
            edge.add(sent(way, rows[place], sizes[place]), {f"h{place}": sizes[place]})
        centre.add(edge.encoded(), {f"h{place}": sizes[place] for place in zone})
    group = Group(members=7, examples=sizes.sum())
    closed = close(of_size(full(0, size)), centre.total(strategy_for(spec)), group, way, spec)
    np.testing.assert_allclose(closed.weights, formula(rows, sizes), atol=1e-4)


def test_weights_that_are_not_finite_are_discarded():
    way = carrier("None", SIZE)
    assert isinstance(close(Checkpoint(CARD, full(np.inf)), sent(way, full(0)), ALONE, way, StrategySpec()), Discard)


@pytest.mark.parametrize("compression", [{"bits": 8}, {"bits": 4}, {"keep": 0.1}, {"bits": 4, "keep": 0.25}])
@pytest.mark.parametrize("spread", [1e-4, 0.1])
def test_compression_finds_its_scale_and_loses_nothing_for_good(compression, spread):
    """What has been applied and what the hospitals still hold add up to what they trained."""
    random, size, sizes = np.random.default_rng(0), 3000, {"a": 100, "b": 60, "c": 10}
    checkpoint, residuals, trained = of_size(full(0, size)), dict.fromkeys(sizes), full(0, size)
    for number in range(1, 41):
        way = carrier("None", size, round=number, hospitals=3, largest=100, compression=compression)
        total = Sum(way)
        for name, count in sizes.items():
            update = random.normal(spread, spread, size).astype(np.float32)
            trained += update * count / 170
            codes, residuals[name] = Quantiser(way.encoding, checkpoint.scales).codes(update, count, residuals[name])
            total.add(sent(way, codes=codes), {name: count})
        closed = close(checkpoint, total.encoded(), Group(members=3, examples=170), way, StrategySpec(name="FedAvg"))
        checkpoint = Checkpoint.unpack(closed.pack(Stamp(task="t", round=number)))
    held = sum(residuals[name] * count / 170 for name, count in sizes.items())
    np.testing.assert_allclose(checkpoint.weights + held, trained, atol=1e-3 * spread)
    behind = (
        {None: 0, 8: 0.03, 4: 0.4}[compression.get("bits")] / compression.get("keep", 1)
        + 1 / compression.get("keep", 1)
        - 1
    )
    assert np.sqrt(np.mean(held**2)) < behind * spread


@given(st.integers(1, 2000), st.floats(0.01, 0.99), st.integers(1, 10**5))
def test_sparse_rounds_take_turns_over_every_weight(size, keep, first):
    seen = set()
    for number in range(first, first + int(np.ceil(1 / keep))):
        encoding = carrier("None", size, round=number, compression={"keep": keep}).encoding
        chosen = np.flatnonzero(Quantiser(encoding).mean([np.ones(encoding.codes, np.int32)], 1, 1).whole())
        assert len(chosen) == encoding.sent
        seen.update(chosen)
    assert len(seen) == size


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
