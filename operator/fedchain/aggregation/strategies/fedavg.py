"""FedAvg (McMahan et al., 2017): move by the example-weighted mean update."""

from dataclasses import replace

from fedchain.aggregation.checkpoint import Checkpoint
from fedchain.api.task import StrategySpec
from fedchain.tensors import Array


def step(checkpoint: Checkpoint, mean: Array, settings: StrategySpec) -> Checkpoint:
    return replace(checkpoint, weights=checkpoint.weights + mean)
