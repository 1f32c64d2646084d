"""FedAvgM (Hsu, Qi and Brown, 2019): momentum over the rounds' mean updates."""

from dataclasses import replace

import numpy as np

from fedchain.aggregation.checkpoint import Checkpoint
from fedchain.aggregation.encoding import Group
from fedchain.aggregation.strategies.base import Pace, Strategy
from fedchain.tensors import Array

DEFAULT_MOMENTUM = 0.7


class FedAvgM(Strategy):
    @property
    def momentum(self) -> float:
        return DEFAULT_MOMENTUM if self.settings.momentum is None else self.settings.momentum

    def step(self, checkpoint: Checkpoint, mean: Array, group: Group, pace: Pace) -> Checkpoint:
        velocity = np.float32(self.momentum) * checkpoint.state.get("velocity", np.float32(0)) + mean
        return replace(checkpoint, weights=checkpoint.weights + velocity, state={"velocity": velocity})
