"""A task's arithmetic without its network or its ledger, for comparing settings on trial data."""

from collections import deque
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from fedchain.aggregation.checkpoint import Checkpoint
from fedchain.aggregation.encoding import Group
from fedchain.aggregation.strategies import strategy_for
from fedchain.aggregation.strategies.base import Pace, Updates
from fedchain.api.task import TaskSpec
from fedchain.learning.accounting import calibrate
from fedchain.learning.recipe import recipe_for
from fedchain.learning.trainer import Prepared, Sampling, Trainer, groups_of
from fedchain.randomness import secret_generator
from fedchain.tensors import Array


class Simulation:
    """Every hospital takes part in every round."""

    def __init__(self, spec: TaskSpec, start: Checkpoint, hospitals: Sequence[Prepared]) -> None:
        privacy, self._recipe, self._rounds = spec.privacy, recipe_for(spec, len(hospitals)), spec.rounds
        self._strategy, self._random = strategy_for(spec.strategy), secret_generator()
        self.checkpoint, self.weights = (
            start,
            np.array([len(each.labels) for each in hospitals]),
        )
        samplings = [Sampling.of(groups_of(each.records, privacy), self._recipe) for each in hospitals]
        self._trainers = [
            Trainer(self.checkpoint.card, *pair, self._recipe) for pair in zip(hospitals, samplings, strict=True)
        ]
        self._noises = [
            calibrate(privacy.epsilon, privacy.delta, sampling.rate, spec.rounds * trainer.steps).noise_multiplier
            if privacy.enabled
            else None
            for sampling, trainer in zip(samplings, self._trainers, strict=True)
        ]
        self._memories: list[Array | None] = [None] * len(hospitals)

    def __iter__(self) -> Iterator[Checkpoint]:
        """After each round."""
        steps = float(np.average([each.steps for each in self._trainers], weights=self.weights))
        group = Group(members=len(self.weights), examples=self.weights.sum(), steps=steps)
        for number in range(1, self._rounds + 1):
            pace = self._recipe.pace(number, self._rounds, group.examples)
            updates = self.updates(pace)
            if self._strategy.needs_single_updates:
                (mean,) = self._strategy.combine(Updates(partial(iter, [updates]), self.weights))
            else:
                mean = np.average(updates, axis=0, weights=self.weights)
            self.checkpoint = self._strategy.step(self.checkpoint, mean.astype(np.float32), group, pace)
            yield self.checkpoint

    def updates(self, pace: Pace) -> Array:
        sides = zip(self._trainers, self._memories, self._noises, strict=True)
        made = [
            trainer.round(self._strategy, self.checkpoint, memory, pace, noise, self._random)
            for trainer, memory, noise in sides
        ]
        self._memories = [memory for _, memory in made]
        return np.stack([update for update, _ in made])


def simulate(spec: TaskSpec, start: Checkpoint, hospitals: Sequence[Prepared]) -> Checkpoint:
    return deque(Simulation(spec, start, hospitals), maxlen=1).pop()
