"""What tasks cost against a lifetime budget.

The budget fixes one Rényi order, and the divergences of all steps at that order may add up to no more than a fixed
room. That stays valid when each task, and when it stops, is chosen after seeing everything so far (Feldman and
Zrnic, 2021). Users see room as ε: a share of the room is the ε of the Gaussian mechanism that would take that share.
"""

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
from scipy.optimize import brentq

from fedchain.api.privacy import Limit
from fedchain.learning.accounting import Mechanism, gaussian_epsilon, gaussian_mu

_ORDERS = np.arange(2, 4096)


@lru_cache(maxsize=4096)
def _divergence(mechanism: Mechanism, order: int) -> float:
    return float(mechanism.divergences([order])[0])


@dataclass(frozen=True)
class Meter:
    limit: Limit

    @cached_property
    def _best(self) -> tuple[int, float]:
        # The conversion of Balle et al. (2020), solved for the divergence. A Gaussian step's grows as the order does.
        rooms = self.limit.epsilon - np.log1p(-1 / _ORDERS) + np.log(self.limit.delta * _ORDERS) / (_ORDERS - 1)
        best = int(np.argmax(rooms / _ORDERS))
        return int(_ORDERS[best]), float(rooms[best])

    @property
    def room(self) -> float:
        return self._best[1]

    @cached_property
    def _mu(self) -> float:
        return gaussian_mu(self.limit.epsilon, self.limit.delta)

    def _terms(self, replaced: bool) -> list[tuple[float, int]]:
        """Changing one of a patient's examples takes one patient away and adds another (Mironov, 2017)."""
        order = self._best[0]
        return [((order - 0.5) / (order - 1), 2 * order), (1, 2 * order - 1)] if replaced else [(1, order)]

    def cost(self, mechanism: Mechanism, steps: int, replaced: bool) -> float:
        return (
            steps * sum(factor * _divergence(mechanism, order) for factor, order in self._terms(replaced))
            if steps
            else 0
        )

    def price(self, epsilon: float, delta: float, replaced: bool) -> float:
        """The room that a task of this ε must find. One with the budget's own ε and δ needs all of it."""
        factor = sum(factor * order for factor, order in self._terms(replaced)) / self._best[0]
        return factor * self.room * (gaussian_mu(epsilon, delta) / self._mu) ** 2

    def epsilon(self, room: float, delta: float | None = None, replaced: bool = False) -> float:
        """Whose price this is."""
        if not 0 < room < math.inf:
            return max(room, 0)
        mu = self._mu * math.sqrt(room / self.price(self.limit.epsilon, self.limit.delta, replaced))
        return gaussian_epsilon(mu, delta or self.limit.delta)

    def within(self, mechanism: Mechanism, steps: int, replaced: bool, room: float) -> Mechanism:
        """With as much more noise as it takes to cost no more than this."""

        def excess(noise: float) -> float:
            return min(self.cost(Mechanism(noise, mechanism.sample_rate), steps, replaced) / room, 1e9) - 1

        if excess(low := mechanism.noise_multiplier) <= 0:
            return mechanism
        while excess(2 * low) > 0:
            low *= 2
        return Mechanism(float(f"{brentq(excess, low, 2 * low, rtol=1e-6) * (1 + 2e-5):.6g}"), mechanism.sample_rate)
