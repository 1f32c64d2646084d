"""What an honest update's randomness alone does on the validation set, from seeded draws of it."""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice, repeat

import numpy as np

from fedchain.aggregation.screening import effect_of, with_noise
from fedchain.data.rows import selected
from fedchain.learning.network import Scorer
from fedchain.learning.recipe import Recipe
from fedchain.learning.trainer import Groups, Prepared, Sampling, Trainer
from fedchain.learning.update_noise import Spread
from fedchain.tensors import Array
from fedchain_chaincode.records import Effect

_DRAWS = 24
_MOST_EXAMPLES, _BATCH = 512, 32
# Spreads within a step of this grid share their draws.
_STEPS_IN_AN_OCTAVE = 4


def _on_grid(value: float) -> float:
    return value and 2 ** (round(_STEPS_IN_AN_OCTAVE * math.log2(value)) / _STEPS_IN_AN_OCTAVE)


class Baseline:
    """The weights that a round starts from, which its updates are measured against."""

    def __init__(self, scorer: Scorer, weights: Array) -> None:
        self._scorer, self._weights, self._errors = scorer, weights, scorer.errors(weights)
        self._noises: dict[tuple[float, float, float], Array] = {}

    def effect(self, move: Array) -> Effect:
        return effect_of(self._errors, self._scorer.errors(self._weights + move))

    def calibrated(self, effect: Effect, move: Array, spread: Spread, seed: int) -> Effect:
        """The move's effect, with how far chance moves each measure. Each draw is a pass over the validation set."""
        key = _on_grid(spread.privacy), _on_grid(spread.batches), _on_grid(spread.clip_norm or 0)
        if spread.is_sparse:
            noise = self._noise(*key, seed, move != 0)
        elif key in self._noises:
            noise = self._noises[key]
        else:
            noise = self._noises[key] = self._noise(*key, seed, True)
        if spread.may_overshoot:
            # A step that is downhill but too long does less harm than the same step backwards.
            forwards, backwards = self._falls(move), self._falls(-move)
            noise = np.hypot(noise, np.where(backwards < forwards, forwards.clip(max=0), 0))
        return with_noise(effect, noise)

    def _falls(self, move: Array) -> Array:
        return np.asarray((self._errors - self._scorer.errors(self._weights + move)).mean(1))

    def _noise(self, privacy: float, batches: float, clip_norm: float, seed: int, is_sent: Array | bool) -> Array:
        """The root mean square, and not the standard deviation: noise also does harm on average."""
        if not (privacy or batches):
            return np.zeros(len(self._errors))
        random, size = np.random.default_rng(seed), len(self._weights)
        gradients = self._gradient_noise(clip_norm, random) if batches else repeat(np.zeros(1, np.float32))
        moves = (privacy * random.standard_normal(size, np.float32) + batches * each for each in gradients)
        return np.asarray(np.sqrt(np.mean([self._falls(each * is_sent) ** 2 for each in islice(moves, _DRAWS)], 0)))

    def _gradient_noise(self, clip_norm: float, random: np.random.Generator) -> Iterator[Array]:
        """Draws that vary as one example's gradient does. The validation set stands in for a hospital's examples."""
        scorer, examples = self._scorer, self._scorer.examples
        rows = np.sort(random.permutation(len(examples))[:_MOST_EXAMPLES])
        some = replace(examples, inputs=selected(examples.inputs, rows), labels=examples.labels[rows], records=rows)
        recipe = Recipe(local_steps=1, batch_size=_BATCH, learning_rate=1).model_copy(update={"clip_norm": clip_norm})
        sampling = Sampling.of(Groups(rows), recipe)
        trainer = Trainer(scorer.card, Prepared.of(scorer.card, some, scorer.frozen), sampling, recipe)
        while True:
            one, other = (trainer.train(self._weights, 1, 0 if clip_norm else None, random) for _ in range(2))
            yield (one - other) * math.sqrt(_BATCH / (2 * (1 - sampling.rate)))
