"""Judging an update, or an encrypted total: by its noise, by its length, and by what it does on the validation set."""

import math
import statistics
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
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
# Multiples of a measure's noise. That is itself estimated, so chance passes this about once in 4,000 times.
_NOISES = 4
# Less will do where one round decides little: a search must still find its proofs, and a suspect has a record.
_NOISES_TO_SEARCH, _NOISES_TO_CONTRAST, _NOISES_WHEN_SUSPECTED = 3, 1.5, 1
_NOISES_EXCUSED = 0.5
_NOISES_TO_PROGRESS = 3
# Of a total: the longest move that its clipped gradients can make, over the privacy noise in one weight.
# Below this, honest totals can stall too.
STRONG_SIGNAL = 15
_MOST_LENGTH = 8
# A usual update counts as at least this share of the first round's, at the same learning rate.
_LEAST_OF_FIRST = 0.5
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

    def at_least(self, first: Self, schedule: float) -> Self:
        """Hospitals that hold one class soon have nothing to learn, and would make any other's update look long."""
        return self.model_copy(update={"own": max(self.own, _LEAST_OF_FIRST * schedule * first.own)})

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


def with_noise(effect: Effect, noises: Array) -> Effect:
    """One for each row of `errors_of`."""
    plain, calibrated, loss = (
        fall.model_copy(update={"noise": round(MILLION * float(noise))})
        for fall, noise in zip((effect.plain, effect.calibrated, effect.loss), noises, strict=True)
    )
    return Effect(plain=plain, calibrated=calibrated, loss=loss)


def median_effect(effects: Sequence[Effect]) -> Effect | None:
    """Each figure's upper median, of at least two: one juror cannot fault a total, nor one of three excuse it."""

    def median(falls: Sequence[Fall]) -> Fall:
        noise = statistics.median_high(-1 if each.noise is None else each.noise for each in falls)
        return Fall(
            mean=statistics.median_high(each.mean for each in falls),
            standard_error=statistics.median_high(each.standard_error for each in falls),
            noise=None if noise < 0 else noise,
        )

    if len(effects) < 2:
        return None
    return Effect(**{name: median([getattr(each, name) for each in effects]) for name in Effect.model_fields})


def _margin(standard_error: float, noise: float | None, noises: float) -> float:
    return math.hypot(_STANDARD_ERRORS * standard_error, noises * (noise or 0))


def _is_rise(fall: Fall, least: float = 0, noises: float = _NOISES) -> bool:
    return -fall.mean > max(least * MILLION, _margin(fall.standard_error, fall.noise, noises))


def may_count_as_harm(effect: Effect, share: float) -> bool:
    """Whether an update's noise is worth measuring."""
    least = _HARM_WHEN_SUSPECTED * share * MILLION
    return any(-each.mean > max(least, each.standard_error) for each in (effect.plain, effect.calibrated))


def is_suspect(conduct: float) -> bool:
    """`conduct` adds up a hospital's `conduct_in` so far, each over its share of its round."""
    return conduct < -2 * _HARM * MILLION


def _judged(effect: Effect, share: float, is_suspected: bool) -> Fall:
    """Favouring a class is excused, except in a suspect, or in an update that does great harm and nothing else."""
    harm = -effect.plain.mean
    is_gross = harm > _GROSS_HARM * share * MILLION and effect.calibrated.mean < _LEAST_GAIN * harm
    return effect.plain if is_gross or is_suspected else effect.calibrated


def conduct_in(effect: Effect, share: float, is_suspected: bool) -> int:
    """Part of the noise is taken off any harm, so that an honest hospital's sum drifts upwards however noisy it is."""
    fall = _judged(effect, share, is_suspected)
    return max(fall.mean, min(0, fall.mean + round(_NOISES_EXCUSED * (fall.noise or 0))))


def effect_fault(effect: Effect, share: float, is_suspected: bool) -> str | None:
    least, noises = (_HARM_WHEN_SUSPECTED, _NOISES_WHEN_SUSPECTED) if is_suspected else (_HARM, _NOISES)
    falls = effect.plain, _judged(effect, share, is_suspected)
    is_harm = all(_is_rise(each, least * share, noises) for each in falls)
    return "it harms the model on the validation set" if is_harm else None


def merit(effect: Effect) -> int:
    """Of a total. Flipped labels show most in the errors, and flipped signs in the loss."""
    return effect.plain.mean + effect.loss.mean


def _noise_of(effect: Effect) -> int:
    """In a total's merit."""
    return (effect.plain.noise or 0) + (effect.loss.noise or 0)


def _doubt(noises: float, *effects: Effect) -> float:
    error = math.hypot(*(each.plain.standard_error + each.loss.standard_error for each in effects))
    return max(_TOTAL_HARM * MILLION, _margin(error, math.hypot(*map(_noise_of, effects)), noises))


@dataclass(frozen=True)
class Decline:
    """The merit that totals have lost since its running sum was highest: a CUSUM."""

    harm: int = 0
    rounds: int = 0
    noise: int = 0
    """The most that any of them was measured to have."""

    def after(self, effect: Effect) -> Decline:
        harm = self.harm - merit(effect)
        return Decline(harm, self.rounds + 1, max(self.noise, _noise_of(effect))) if harm > 0 else Decline()

    @property
    def is_beyond_noise(self) -> bool:
        return self.harm > _NOISES_TO_SEARCH * self.noise * math.sqrt(self.rounds)


@dataclass(frozen=True)
class Progress:
    """The merit of all totals so far. One hospital can cancel the others' updates, and leave totals of pure noise."""

    gain: int = 0
    rounds: int = 0
    is_stalled: bool = False
    """Whether a total has done harm, noise aside, while all of them together had gained no more than noise can."""
    noise: int = 0
    """In the merit of the total that showed the stall. No noise is measured after it."""

    def after(self, effect: Effect) -> Progress:
        gain, rounds, noise = self.gain + merit(effect), self.rounds + 1, _noise_of(effect)
        # Near the optimum honest totals gain nothing either, but there the examples' changes cancel in the mean.
        is_steep = (effect.loss.noise or 0) > _STANDARD_ERRORS * effect.loss.standard_error
        is_noise = is_steep and gain < _NOISES_TO_PROGRESS * noise * math.sqrt(rounds)
        is_harm = is_harmful(with_noise(effect, np.zeros(3)))
        if self.is_stalled:
            return Progress(gain, rounds, True, self.noise)
        return Progress(gain, rounds, True, noise) if is_noise and is_harm else Progress(gain, rounds)


def looks_harmful(effect: Effect) -> bool:
    """Enough to look closer."""
    return -merit(effect) > _doubt(_NOISES_TO_SEARCH, effect)


def is_harmful(effect: Effect) -> bool:
    return looks_harmful(effect) and _is_rise(effect.plain) and _is_rise(effect.loss)


def contrast(one: Effect, other: Effect) -> float:
    """From 1, if the first is clearly better, to -1. Two totals that both help differ anyway while a model learns."""
    gap, lesser = merit(one) - merit(other), min(merit(one), merit(other))
    return max(-1, min(1, gap / (_doubt(_NOISES_TO_CONTRAST, one, other) + 4 * max(0, lesser))))
