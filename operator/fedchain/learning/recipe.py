"""Each built-in model's training defaults."""

import math

from pydantic import Field

from fedchain.aggregation.encoding import Reach
from fedchain.aggregation.strategies import strategy_for
from fedchain.aggregation.strategies.base import Pace
from fedchain.aggregation.strategies.fedavgm import DEFAULT_MOMENTUM
from fedchain.api.base import Model
from fedchain.api.task import BatchSize, ClipNorm, Epochs, Rate, Steps, TaskSpec
from fedchain.learning.catalogue import Family, family_of

_MOST_GRADIENT = 16
_TUNED_FOR = 5


class Recipe(Model):
    """It reaches a hospital from the hub, and the privacy of the arithmetic rests on these bounds."""

    local_steps: Steps
    local_epochs: Epochs | None = None
    batch_size: BatchSize
    learning_rate: Rate
    last_rate: float = Field(default=0, ge=0, le=1)
    """The share of the learning rate that is left at the end."""
    server_rate: Rate = 0.3
    """For the adaptive strategies."""
    clip_norm: ClipNorm = 1.0
    clip_room: float = Field(default=1, ge=1, le=10)
    """How many times the clip norm a hospital may use, if its noise then still fits. Clipping biases a rare class."""
    max_noise: Rate | None = None
    """The most spread that one step's noise may have in each weight. A small hospital lowers its rate to fit."""

    def sample_rate(self, groups: int) -> float:
        return min(1.0, self.batch_size / groups)

    def steps_for(self, groups: int) -> int:
        """In one round, at a hospital with so many patients or examples."""
        return math.ceil(self.local_epochs / self.sample_rate(groups)) if self.local_epochs else self.local_steps

    def rate_under(self, gradient_noise: float) -> float:
        ceiling = self.max_noise / gradient_noise if self.max_noise and gradient_noise else math.inf
        return min(self.learning_rate, ceiling)

    def clip_under(self, noise_per_clip: float) -> float:
        """From public settings and counts alone."""
        fitting = self.max_noise / (self.learning_rate * noise_per_clip) if self.max_noise and noise_per_clip else 0
        return min(max(self.clip_norm, fitting), self.clip_room * self.clip_norm)

    def pace(self, number: int, rounds: int, population: int) -> Pace:
        """The rate falls in a straight line, so that the last rounds add little noise."""
        schedule = 1 - (1 - self.last_rate) * (number - 1) / rounds
        return Pace(schedule=schedule, steps=self.local_steps, server_rate=self.server_rate, population=population)

    def reach(self, schedule: float, is_private: bool, size: int, steps: int) -> Reach:
        """Well beyond what a round of sound training does. A hospital scales down an update that goes further."""
        rate = self.learning_rate * schedule
        if not is_private:
            return Reach(move=_MOST_GRADIENT * rate * steps, norm=_MOST_GRADIENT * rate * steps)
        drift = 2 * rate * steps * self.clip_norm
        noise = (self.max_noise * schedule if self.max_noise else rate * self.clip_norm) * math.sqrt(steps)
        return Reach(move=drift + 6 * noise, norm=drift + 1.2 * noise * math.sqrt(size))


_PRIVATE: dict[Family, Recipe] = {
    "ecg": Recipe(local_steps=5, batch_size=512, learning_rate=10.0, last_rate=0.4, clip_norm=1.0, max_noise=0.03),
    "cnn": Recipe(local_steps=5, batch_size=512, learning_rate=1.0, clip_norm=1.0, max_noise=0.015),
    "linear": Recipe(local_steps=5, batch_size=256, learning_rate=0.03, clip_norm=4.0, clip_room=3, max_noise=0.015),
    "mlp": Recipe(local_steps=5, batch_size=256, learning_rate=0.03, clip_norm=2.0, clip_room=3, max_noise=0.015),
    "own": Recipe(local_steps=5, batch_size=256, learning_rate=0.1, clip_norm=1.0, max_noise=0.005),
    "head": Recipe(local_steps=5, batch_size=256, learning_rate=0.5, clip_norm=0.5, max_noise=0.015),
    "backbone": Recipe(local_steps=1, batch_size=256, learning_rate=0.05, clip_norm=1.0, max_noise=0.001),
}
_NOT_PRIVATE: dict[Family, Recipe] = {
    "ecg": Recipe(local_steps=20, batch_size=128, learning_rate=2.0),
    "cnn": Recipe(local_steps=20, batch_size=128, learning_rate=0.2),
    "linear": Recipe(local_steps=5, batch_size=256, learning_rate=0.1),
    "mlp": Recipe(local_steps=5, batch_size=256, learning_rate=0.1),
    "own": Recipe(local_steps=10, batch_size=64, learning_rate=0.03),
    "head": Recipe(local_steps=20, batch_size=128, learning_rate=0.2),
    "backbone": Recipe(local_steps=5, batch_size=32, learning_rate=0.01),
}


def recipe_for(spec: TaskSpec, hospitals: int = 1) -> Recipe:
    """For rounds of so many hospitals."""
    default = (_PRIVATE if spec.privacy.enabled else _NOT_PRIVATE)[family_of(spec.model)]
    # Momentum m lengthens each move by 1 / (1 - m), and the defaults are for the default momentum.
    factor = (1 - strategy_for(spec.strategy).momentum) / (1 - DEFAULT_MOMENTUM)
    # The mean of more updates has less noise, so each may carry more.
    room = min(2, max(1, math.sqrt(hospitals / _TUNED_FOR)))
    max_noise = default.max_noise * factor * room if default.max_noise and spec.training.learning_rate is None else None
    scaled = {"learning_rate": default.learning_rate * factor, "max_noise": max_noise}
    scaled |= {"clip_room": 1} if spec.training.clip_norm else {}
    return default.model_copy(update=scaled | spec.training.model_dump(by_alias=False, exclude_none=True))
