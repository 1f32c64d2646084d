"""FedNova (Wang et al., 2020): a hospital that takes more steps gets no more say for it."""

from dataclasses import replace

import numpy as np

from fedchain.aggregation.checkpoint import Checkpoint
from fedchain.aggregation.encoding import Group
from fedchain.aggregation.strategies.base import Pace, Strategy
from fedchain.tensors import Array


class FedNova(Strategy):
    def outgoing(self, moved: Array, steps: int, pace: Pace) -> Array:
        return moved * np.float32(pace.steps / steps)

    def step(self, checkpoint: Checkpoint, mean: Array, group: Group, pace: Pace) -> Checkpoint:
        return replace(checkpoint, weights=checkpoint.weights + mean * np.float32(group.steps / pace.steps))
