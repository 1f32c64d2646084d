"""Each strategy against its paper's formula, written the slow way."""

import numpy as np
import pytest
import torch

from fedchain.aggregation.checkpoint import Card, Checkpoint, Stamp
from fedchain.aggregation.encoding import Group
from fedchain.aggregation.strategies import STRATEGIES, strategy_for
from fedchain.aggregation.strategies.base import Pace
from fedchain.api.task import StrategySpec
from fedchain.learning.models import initial_checkpoint
from fedchain.learning.recipe import Recipe
from fedchain.learning.trainer import Groups, Prepared, Sampling, Trainer
from tests.federation import PLAIN, in_a_loop, running

CARD = Card(
    model={"name": "linear"},
    data={"format": "Table", "columns": ["x", "y"], "classes": ["a", "b"]},
    shapes=[],
)
CARD = initial_checkpoint(CARD, 0).card
INPUTS = CARD.size // 2 - 1
RATE, STEPS, SIZES = 0.3, 4, np.array([10, 20, 30])
_random = np.random.default_rng(0)
DATA = [
    (_random.normal(place / 4, 0.5, (size, INPUTS)), _random.integers(2, size=size)) for place, size in enumerate(SIZES)
]
START, EVERYONE = _random.normal(0, 0.1, CARD.size), [[0, 1, 2]] * 4


def gradient(weights, hospital):
    inputs, labels = DATA[hospital]
    odds = np.exp(inputs @ weights[:-2].reshape(2, -1).T + weights[-2:])
    errors = (odds / odds.sum(1, keepdims=True) - np.eye(2)[labels]) / len(labels)
    return np.append(errors.T @ inputs, errors.sum(0))


def descend(start, hospital, steps=STEPS, extra=lambda _: 0):
    weights = start.copy()
    for _ in range(steps):
        weights -= RATE * (gradient(weights, hospital) + extra(weights))
    return weights - start


def ours(rounds=EVERYONE, steps=(STEPS,) * 3, **settings):
    """Whole batches, and the state through a stored checkpoint."""
    strategy, trainers, memories = strategy_for(StrategySpec(**settings)), [], [None] * 3
    for (inputs, labels), count in zip(DATA, steps, strict=True):
        recipe, rows = Recipe(local_steps=count, batch_size=99, learning_rate=RATE), np.arange(len(labels))
        prepared = Prepared(torch.tensor(inputs, dtype=torch.float32), torch.tensor(labels), rows)
        trainers.append(Trainer(CARD, prepared, Sampling.of(Groups(rows), recipe), recipe))
    checkpoint = Checkpoint(CARD, START.astype(np.float32))
    pace = Pace(schedule=1, steps=STEPS, server_rate=0.1, population=SIZES.sum())
    for picked in rounds:
        updates, sizes = [], SIZES[picked]
        for each in picked:
            update, memories[each] = trainers[each].round(strategy, checkpoint, memories[each], pace, None, _random)
            updates.append(update)
        group = Group(
            members=len(picked), examples=sizes.sum(), steps=np.average(np.take(steps, picked), weights=sizes)
        )
        checkpoint = strategy.step(checkpoint, np.average(updates, 0, sizes).astype(np.float32), group, pace)
        checkpoint = Checkpoint.unpack(checkpoint.pack(Stamp(task="t", round=1)))
    return pytest.approx(checkpoint.weights, abs=1e-4)


@pytest.mark.parametrize(
    ("settings", "following"),
    [
        ({"name": "FedOpt", "beta2": 0.9}, lambda second, square: 0.9 * second + 0.1 * square),
        ({"name": "FedOpt", "optimizer": "Adagrad"}, lambda second, square: second + square),
        ({"name": "FedYogi", "beta2": 0.9}, lambda second, square: second - 0.1 * square * np.sign(second - square)),
    ],
    ids=["Adam", "Adagrad", "Yogi"],
)
def test_adaptive_strategies(settings, following):
    weights, first, second = START.copy(), 0, 0.05**2
    for picked in EVERYONE:
        mean = np.average([descend(weights, each) for each in picked], 0, SIZES)
        first, second = 0.5 * first + 0.5 * mean, following(second, mean**2)
        weights += 0.2 * first / (np.sqrt(second) + 0.05)
    assert weights == ours(**settings, serverLearningRate=0.2, beta1=0.5, tau=0.05)


def test_fedprox():
    weights = START.copy()
    for picked in EVERYONE:
        updates = [descend(weights, each, extra=lambda own, start=weights: 0.8 * (own - start)) for each in picked]
        weights = weights + np.average(updates, 0, SIZES)
    assert weights == ours(name="FedProx", mu=0.8)


def test_fednova():
    weights, steps = START.copy(), (1, 3, 9)
    for picked in EVERYONE:
        normalised = [descend(weights, each, steps[each]) / steps[each] for each in picked]
        weights += np.average(steps, weights=SIZES) * np.average(normalised, 0, SIZES)
    assert weights == ours(name="FedNova", steps=steps)


@pytest.mark.parametrize("rounds", [EVERYONE, [[0, 1], [1, 2], [0, 2], [0, 1]]], ids=["everyone", "sampled"])
def test_scaffold(rounds):
    weights, own = START.copy(), np.zeros((3, CARD.size))
    for picked in rounds:
        common = np.average(own, 0, SIZES)
        updates = [descend(weights, each, extra=lambda _, shift=common - own[each]: shift) for each in picked]
        own[picked] -= common + np.array(updates) / (STEPS * RATE)
        weights += np.average(updates, 0, SIZES[picked])
    assert weights == ours(rounds, name="SCAFFOLD")


@pytest.mark.parametrize("name", sorted(STRATEGIES.keys() - {"FedAvgM"}))
@in_a_loop
async def test_each_learns_in_a_private_task_and_is_encrypted_unless_it_needs_single_updates(folder, name):
    options = {"encryption": PLAIN} if STRATEGIES[name].needs_single_updates else {}
    if name == "FedNova":
        options["training"] = {"localEpochs": 4}
    async with running(folder, strategy={"name": name}, privacy={"epsilon": 8}, **options) as federation:
        result, _ = await federation.finished()
    assert [each.verdict for each in result.rounds] == ["Committed"] * 5
    assert result.test.accuracy > 0.8
    assert all(7 < each.epsilon <= 8 for each in result.hospitals.values())
