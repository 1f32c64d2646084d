"""FedOpt (Reddi et al., 2021, algorithm 2): Adam or Adagrad on the mean update, with no bias correction."""

from dataclasses import replace

import numpy as np

from fedchain.aggregation.checkpoint import Checkpoint
from fedchain.aggregation.encoding import Group
from fedchain.aggregation.strategies.base import Pace, Strategy
from fedchain.aggregation.strategies.fedavgm import DEFAULT_MOMENTUM
from fedchain.tensors import Array


class FedOpt(Strategy):
    def _second_moment(self, earlier: Array, squares: Array) -> Array:
        if self.settings.optimizer == "Adagrad":
            return np.asarray(earlier + squares)
        return np.asarray(earlier + self._forgetting * (squares - earlier))

    @property
    def momentum(self) -> float:
        """Whatever `beta1` is, the server's rate sets the length of a move, and the local rates stay the default's."""
        return DEFAULT_MOMENTUM

    @property
    def _forgetting(self) -> np.float32:
        return np.float32(1 - (self.settings.beta2 or 0.99))

    def step(self, checkpoint: Checkpoint, mean: Array, group: Group, pace: Pace) -> Checkpoint:
        settings, rate = self.settings, self.settings.server_learning_rate or pace.server_rate
        # With this tau, small updates move the model as far as FedAvgM would.
        tau = np.float32(settings.tau or rate * (1 - DEFAULT_MOMENTUM))
        beta1 = np.float32(DEFAULT_MOMENTUM if settings.beta1 is None else settings.beta1)
        first = beta1 * checkpoint.state.get("first", np.float32(0)) + (1 - beta1) * mean
        earlier = checkpoint.state["second"] if "second" in checkpoint.state else np.full_like(mean, tau * tau)
        second = self._second_moment(earlier, mean * mean)
        weights = checkpoint.weights + np.float32(rate) * first / (np.sqrt(second) + tau)
        return replace(checkpoint, weights=weights, state={"first": first, "second": second})
