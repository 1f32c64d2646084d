"""How much of an honest update is random. It follows from the task's terms, and from no claim in a receipt."""

import math
from collections.abc import Sequence
from functools import cache
from typing import Self

import numpy as np

from fedchain.aggregation.encoding import Encoding
from fedchain.aggregation.strategies import strategy_for
from fedchain.aggregation.strategies.base import Pace
from fedchain.api.base import Model
from fedchain.api.privacy import Privacy
from fedchain.api.task import StrategySpec
from fedchain.learning.recipe import Recipe
from fedchain_chaincode.records import Member

_ORDERS = np.geomspace(1.01, 1e5, 400)


@cache
def _mu(epsilon: float, delta: float) -> float:
    """Sensitivity over noise of the Gaussian mechanism that has this guarantee by Rényi accounting."""
    room = epsilon - np.log1p(-1 / _ORDERS) + np.log(delta * _ORDERS) / (_ORDERS - 1)
    return math.sqrt(2 * (room / _ORDERS).max())


def approximate_multiplier(privacy: Privacy, sample_rate: float, steps: int) -> float:
    """About the noise multiplier that a hospital calibrates. Its accountant takes seconds to import and to run."""
    unsampled = math.sqrt(steps) / _mu(privacy.epsilon, privacy.delta)
    # Sampling lowers the noise in proportion only while the multiplier stays above about one.
    return min(unsampled, math.hypot(sample_rate * unsampled, min(1, privacy.epsilon**-0.25)))


def units_of(member: Member, privacy: Privacy) -> int:
    """How many patients, or examples, a hospital samples from."""
    return member.patients if privacy.enabled and privacy.unit == "Patient" else member.examples


class Spread(Model):
    """The standard deviations of the random parts of an update, or of a weighted sum of updates."""

    privacy: float
    """In each weight that is sent."""
    batches: float
    """From sampling them, as a multiple of one example's gradient."""
    clip_norm: float | None
    """The bound on that gradient."""
    is_sparse: bool
    """Whether only some weights are sent."""
    may_overshoot: bool
    """Whether the task sets its own training, so that honest steps may be too long."""

    @classmethod
    def of_sum(cls, parts: Sequence[Self]) -> Self:
        widest = max(parts, key=lambda each: each.clip_norm or 0)
        privacy, batches = math.hypot(*(each.privacy for each in parts)), math.hypot(*(each.batches for each in parts))
        return widest.model_copy(update={"privacy": privacy, "batches": batches})

    def times(self, factor: float) -> Self:
        return self.model_copy(update={"privacy": factor * self.privacy, "batches": factor * self.batches})


class UpdateNoise(Model):
    """The terms that decide each hospital's `Spread` in one round."""

    privacy: Privacy
    recipe: Recipe
    strategy: StrategySpec
    turns: int
    schedule: float
    """The root mean square of the learning rate's scale, over the rounds whose noise an update carries."""
    may_overshoot: bool

    def spread(self, member: Member, encoding: Encoding, pace: Pace) -> Spread:
        privacy, recipe, strategy = self.privacy, self.recipe, strategy_for(self.strategy)
        # A stated size counts only as far as it is believed.
        units, keep = encoding.weight(units_of(member, privacy)), encoding.compression.keep
        rate, steps = recipe.sample_rate(units), recipe.steps_for(units)
        batch = rate * units
        per_clip = approximate_multiplier(privacy, rate, self.turns * steps) / batch if privacy.enabled else 0
        clip_norm = recipe.clip_under(per_clip)
        # A control variate brings an earlier round's noise, and a weight that is seldom sent that of several.
        rounds = (1 if strategy.keeps_noise else 2) / keep
        moved = self.schedule * recipe.rate_under(per_clip * clip_norm) * math.sqrt(steps * rounds)
        sent = float(strategy.outgoing(np.array([moved], np.float32), steps, pace)[0])
        return Spread(
            # A hospital scales down what would pass the public bound.
            privacy=min(sent * per_clip * clip_norm, encoding.reach.norm / keep / math.sqrt(encoding.sent)),
            batches=sent * math.sqrt((1 - rate) / batch),
            clip_norm=clip_norm if privacy.enabled else None,
            is_sparse=keep < 1,
            may_overshoot=self.may_overshoot,
        )
