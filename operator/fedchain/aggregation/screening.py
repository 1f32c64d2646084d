"""Judging an update, or an encrypted total: by its noise, by its length, and by what it does on the validation set."""

import math
import statistics
from collections.abc import Iterable, Iterator, Sequence
from typing import Self

import numpy as np

from fedchain.aggregation.encoding import BadUpdate
from fedchain.api.base import Model
from fedchain.tensors import Array
from fedchain_chaincode.records import MILLION, Effect, Fall

# Rises in the chance of a wrong answer, for a whole round's weight.
_HARM, _HARM_WHEN_SUSPECTED = 0.01, 0.003
_GROSS_HARM, _LEAST_GAIN = 0.1, 0.05
_TOTAL_HARM = 0.004
_MOST_ITERATIONS = 30
_STANDARD_ERRORS = 3
_MOST_LENGTH = 8
# A smaller validation set cannot tell harm from chance.
FEWEST_TO_JUDGE = 100
# What a total that was too plainly bad to score is taken to have done.
GARBAGE = Effect(plain=Fall(mean=-MILLION), loss=Fall(mean=-100 * MILLION))


class NoiseLimit(Model):
    """Every gradient adds up to zero over the last layer's classes, so that sum of an update is its noise alone.

    It shows scaling and added noise whatever the data, and in a total too.
    """

    spread: float
    """The most that the task's recipe lets one hospital's noise have in each weight."""
    classes: int
    inputs: int

    def watched(self, pieces: Iterable[Array], size: int, scale: float) -> Iterator[Array]:
        """An update's pieces as they are. After the last, raises if it has too much noise."""
        before, kept = size - self.classes * (self.inputs + 1), []
        for piece in pieces:
            if before < len(piece):
                kept.append(piece[max(0, before) :].astype(np.float64))
            before -= len(piece)
            yield piece
        tail = np.concatenate(kept)
        sums = np.append(tail[: -self.classes].reshape(self.classes, -1).sum(0), tail[-self.classes :].sum())
        ratio = math.sqrt(np.square(sums).mean() / self.classes) / (scale * self.spread)
        # Honest noise passes this less than once in a thousand million times.
        if ratio > 1.02 + 6.5 / math.sqrt(len(sums)):
            raise BadUpdate(f"it carries {ratio:.1f} times the noise that the task allows")


class Lengths(Model):
    """The medians of a round's updates."""

    own: float
    weighted: float
    """Of each one's length times its share of the round's weight."""

    @classmethod
    def of(cls, updates: Sequence[tuple[int, float]]) -> Self | None:
        """From each one's length and share. Of fewer than three, the median could be the odd one."""
        if len(updates) < 3:
            return None
        return cls(
            own=statistics.median(each for each, _ in updates), weighted=statistics.median(map(math.prod, updates))
        )

    def fault(self, length: int, share: float) -> str | None:
        """A small hospital's can be long and weigh little."""
        is_past = length > _MOST_LENGTH * self.own and length * share > 2 * self.weighted
        return f"it is {length / self.own:.0f} times as long as a usual update" if is_past else None


def errors_of(scores: Array, labels: Array) -> Array:
    """Each example's chance of a wrong answer: as it is, and once each class's scores are shifted to its frequency.

    An honest hospital that holds mostly one class shifts all answers towards it, which the second does not show.
    The third row is the cross-entropy after that shift.
    """
    classes, labels, counts = np.unique(labels, return_inverse=True, return_counts=True)
    odds = np.nan_to_num(np.ascontiguousarray(scores.T[classes]))
    odds, shifts = np.exp((odds - odds.max(0)).clip(min=-30)), np.zeros((len(classes), 1), np.float32)
    for _ in range(_MOST_ITERATIONS):
        chances = odds * np.exp(shifts)
        chances /= chances.sum(0)
        expected = chances.sum(1)
        # Newton's step for each class alone. They all move at once, so each takes less.
        steps = (0.6 * (counts - expected) / (expected - np.einsum("ij,ij->i", chances, chances) + 1e-3)).clip(-1, 1)
        if np.abs(steps).max() < 0.003:
            break
        shifts[:, 0] += steps
    right = labels, np.arange(len(labels))
    return np.stack([1 - odds[right] / odds.sum(0), 1 - chances[right], -np.log(chances[right] + 1e-20)])


def effect_of(before: Array, after: Array) -> Effect:
    """From two `errors_of`."""
    plain, calibrated, loss = (
        Fall(mean=round(float(each.mean())), standard_error=round(float(each.std()) / len(each) ** 0.5))
        for each in MILLION * (before - after)
    )
    return Effect(plain=plain, calibrated=calibrated, loss=loss)


def _is_rise(fall: Fall, least: float = 0) -> bool:
    return -fall.mean > max(least * MILLION, _STANDARD_ERRORS * fall.standard_error)


def is_suspect(conduct: float) -> bool:
    """`conduct` adds up a hospital's `conduct_in` so far, each over its share of its round."""
    return conduct < -2 * _HARM * MILLION


def conduct_in(effect: Effect, share: float, is_suspected: bool) -> Fall:
    """Favouring a class is excused, except in a suspect, or in an update that does great harm and nothing else."""
    harm = -effect.plain.mean
    is_gross = harm > _GROSS_HARM * share * MILLION and effect.calibrated.mean < _LEAST_GAIN * harm
    return effect.plain if is_gross or is_suspected else effect.calibrated


def effect_fault(effect: Effect, share: float, is_suspected: bool) -> str | None:
    least = (_HARM_WHEN_SUSPECTED if is_suspected else _HARM) * share
    is_harm = _is_rise(effect.plain, least) and _is_rise(conduct_in(effect, share, is_suspected), least)
    return "it harms the model on the validation set" if is_harm else None


def merit(effect: Effect) -> int:
    """Of a total. Flipped labels show most in the errors, and flipped signs in the loss."""
    return effect.plain.mean + effect.loss.mean


def _doubt(*effects: Effect) -> float:
    errors = (each.plain.standard_error + each.loss.standard_error for each in effects)
    return max(_TOTAL_HARM * MILLION, _STANDARD_ERRORS * math.hypot(*errors))


def looks_harmful(effect: Effect) -> bool:
    """Enough to look closer."""
    return -merit(effect) > _doubt(effect)


def is_harmful(effect: Effect) -> bool:
    return looks_harmful(effect) and _is_rise(effect.plain) and _is_rise(effect.loss)


def contrast(one: Effect, other: Effect) -> float:
    """From 1, if the first is clearly better, to -1. Two totals that both help differ anyway while a model learns."""
    gap, lesser = merit(one) - merit(other), min(merit(one), merit(other))
    return max(-1, min(1, gap / (_doubt(one, other) + 4 * max(0, lesser))))
