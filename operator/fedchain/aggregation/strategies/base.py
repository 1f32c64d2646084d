"""What a strategy can change in a round. Left alone, each step is FedAvg's."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import ClassVar

from fedchain.aggregation.checkpoint import Checkpoint
from fedchain.aggregation.encoding import Group
from fedchain.api.base import Model
from fedchain.api.task import StrategySpec
from fedchain.tensors import Array


class Pace(Model):
    """A round's public terms, from the task's recipe."""

    schedule: float
    """The share of the first round's learning rate that is left."""
    steps: int
    """A hospital's, unless they follow its size."""
    server_rate: float
    population: int
    """The weight of all the task's members together."""


@dataclass(frozen=True)
class Updates:
    spans: Callable[[], Iterator[Array]]
    """The weights a span at a time, with a row for each hospital. Each call starts again."""
    weights: Array


@dataclass(frozen=True)
class Strategy:
    """What it does at a hospital uses only the checkpoint and that hospital's own noised steps, so it costs no ε."""

    settings: StrategySpec
    needs_single_updates: ClassVar[bool] = False
    keeps_noise: ClassVar[bool] = True
    """Whether an update's noise is at most that of its own round's steps."""

    @property
    def momentum(self) -> float:
        """The share of a move that is made again in the next round."""
        return 0

    @property
    def pull(self) -> float:
        """How strongly each local step is drawn back to the round's start."""
        return 0

    def correction(self, checkpoint: Checkpoint, memory: Array | None, pace: Pace) -> Array | None:
        """A move that is spread over a hospital's steps."""
        return None

    def remember(self, checkpoint: Checkpoint, memory: Array | None, moved: Array, pace: Pace) -> Array | None:
        """What the hospital keeps, if this update is counted."""
        return None

    def outgoing(self, moved: Array, steps: int, pace: Pace) -> Array:
        return moved

    def combine(self, updates: Updates) -> Iterator[Array]:
        """What stands in for the mean, for one that needs single updates."""
        raise NotImplementedError

    def step(self, checkpoint: Checkpoint, mean: Array, group: Group, pace: Pace) -> Checkpoint:
        """Given a piece of the model at a time. Elementwise, so that every hospital gets the same bits."""
        return replace(checkpoint, weights=checkpoint.weights + mean)
