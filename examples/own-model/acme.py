import numpy as np
from torch import nn

from fedchain.aggregation.strategies.base import Strategy
from fedchain.data.examples import Examples


def model(shape, classes):
    """From the shape of one example, to a score for each class."""
    hidden = [nn.Linear(shape[0], 64), nn.BatchNorm1d(64), nn.GELU(), nn.Dropout(0.1)]
    return nn.Sequential(*hidden, nn.Linear(64, classes))


def read(path):
    with np.load(path) as arrays:
        return Examples.of(arrays["inputs"], arrays.get("labels", ()), arrays.get("patients"))


class Cautious(Strategy):
    def step(self, checkpoint, mean, group, pace):
        return super().step(checkpoint, mean.clip(-0.05, 0.05), group, pace)
