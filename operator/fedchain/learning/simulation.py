"""A task's arithmetic without its network or its ledger, for comparing settings on trial data."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from fedchain.aggregation.checkpoint import Card, Checkpoint
from fedchain.aggregation.strategies import ROBUST, STRATEGIES
from fedchain.aggregation.strategies.robust import Updates
from fedchain.api.task import TaskSpec
from fedchain.learning.accounting import calibrate
from fedchain.learning.network import initial_checkpoint
from fedchain.learning.recipe import Recipe, recipe_for
from fedchain.learning.trainer import Prepared, Sampling, Trainer, groups_of
from fedchain.randomness import secret_generator


def simulate(spec: TaskSpec, card: Card, hospitals: Sequence[Prepared], recipe: Recipe | None = None) -> Checkpoint:
    privacy, recipe = spec.privacy, recipe or recipe_for(spec)
    checkpoint, steps = initial_checkpoint(card, spec.seed), spec.rounds * recipe.local_steps
    samplings = [Sampling.of(groups_of(each.records, privacy), recipe) for each in hospitals]
    trainers = [Trainer(checkpoint.card, *pair, recipe) for pair in zip(hospitals, samplings, strict=True)]
    noises = [
        calibrate(privacy.epsilon, privacy.delta, each.rate, steps).noise_multiplier if privacy.enabled else None
        for each in samplings
    ]
    weights, random = [len(each.labels) for each in hospitals], secret_generator()
    for number in range(1, spec.rounds + 1):
        updates = [
            each.train(checkpoint.weights, number, spec.rounds, noise, random)
            for each, noise in zip(trainers, noises, strict=True)
        ]
        if spec.strategy.name in ROBUST:
            (mean,) = ROBUST[spec.strategy.name](
                Updates(partial(iter, [np.stack(updates)]), np.array(weights)), spec.strategy
            )
        else:
            mean = np.average(updates, axis=0, weights=weights)
        checkpoint = STRATEGIES[spec.strategy.name](checkpoint, mean.astype(np.float32), spec.strategy)
    return checkpoint
