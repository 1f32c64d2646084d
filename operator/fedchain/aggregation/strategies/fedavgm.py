"""FedAvgM (Hsu, Qi and Brown, 2019): momentum over the rounds' mean updates."""

from dataclasses import replace

import numpy as np

from fedchain.aggregation.checkpoint import Checkpoint
from fedchain.api.task import StrategySpec
from fedchain.tensors import Array

DEFAULT_MOMENTUM = 0.7


def momentum(settings: StrategySpec) -> float:
    return DEFAULT_MOMENTUM if settings.momentum is None else settings.momentum


def step(checkpoint: Checkpoint, mean: Array, settings: StrategySpec) -> Checkpoint:
    velocity = np.float32(momentum(settings)) * checkpoint.state.get("velocity", np.float32(0)) + mean
    return replace(checkpoint, weights=checkpoint.weights + velocity, state={"velocity": velocity})
