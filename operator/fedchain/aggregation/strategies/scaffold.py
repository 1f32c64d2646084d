"""SCAFFOLD (Karimireddy et al., 2020, option II): each hospital's own drift is swapped for everyone's.

The control variates are kept as moves at the first round's rate. A hospital's change in its own then follows from its
update, so nothing more is sent, and the strategy works on the total alone.
"""

from dataclasses import replace

import numpy as np

from fedchain.aggregation.checkpoint import Checkpoint
from fedchain.aggregation.encoding import Group
from fedchain.aggregation.strategies.base import Pace, Strategy
from fedchain.tensors import Array


def _common(checkpoint: Checkpoint, pace: Pace) -> Array:
    # A newcomer's own is zero, so it only dilutes the others'.
    return checkpoint.state.get("drift", np.zeros_like(checkpoint.weights)) / np.float32(pace.population)


class SCAFFOLD(Strategy):
    keeps_noise = False

    def correction(self, checkpoint: Checkpoint, memory: Array | None, pace: Pace) -> Array:
        return np.asarray((_common(checkpoint, pace) - (0 if memory is None else memory)) * np.float32(pace.schedule))

    def remember(self, checkpoint: Checkpoint, memory: Array | None, moved: Array, pace: Pace) -> Array:
        return np.asarray((moved - self.correction(checkpoint, memory, pace)) / np.float32(pace.schedule))

    def step(self, checkpoint: Checkpoint, mean: Array, group: Group, pace: Pace) -> Checkpoint:
        change = np.float32(group.examples) * (mean / np.float32(pace.schedule) - _common(checkpoint, pace))
        drift = checkpoint.state.get("drift", np.float32(0)) + change
        return replace(checkpoint, weights=checkpoint.weights + mean, state={"drift": drift})
