"""How much privacy a run of DP-SGD spends, by Opacus's accountants."""

import math
import warnings
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
from opacus.accountants import PRVAccountant
from opacus.accountants.analysis import rdp
from scipy.optimize import brentq

from fedchain.errors import FedChainError

_ORDERS = np.r_[np.arange(1.25, 8, 0.25), np.unique(np.geomspace(8, 1024, 48).round())]
# The numerical accountant's grid grows with steps and precision; past these, Rényi accounting alone is used.
_MAX_GRID = 4e6
_MAX_TIGHT = 30
_PRECISION = 0.005
_NOISE_RANGE = (0.2, 1e6)


@dataclass(frozen=True)
class Mechanism:
    """Gaussian noise on a clipped sum over a Poisson sample."""

    noise_multiplier: float
    sample_rate: float

    @cached_property
    def _step_divergences(self) -> np.ndarray:
        return np.asarray(
            rdp.compute_rdp(q=self.sample_rate, noise_multiplier=self.noise_multiplier, steps=1, orders=_ORDERS)
        )

    def quick_epsilon(self, steps: int, delta: float) -> float:
        """A valid bound from Rényi accounting, about a tenth looser than `epsilon`."""
        with warnings.catch_warnings(action="ignore"):
            bound, _ = rdp.get_privacy_spent(orders=_ORDERS, rdp=self._step_divergences * steps, delta=delta)
        return max(0.0, float(bound))

    def epsilon(self, steps: int, delta: float) -> float:
        return _tight_epsilon(self, steps, delta)


@lru_cache(maxsize=256)
def _tight_epsilon(mechanism: Mechanism, steps: int, delta: float) -> float:
    bound = mechanism.quick_epsilon(steps, delta)
    error = max(_PRECISION * bound, 1e-4)
    if bound > _MAX_TIGHT or 2 * (2 * bound + 3) * math.sqrt(steps * math.log(12_000 / delta) / 2) / error > _MAX_GRID:
        return bound
    accountant = PRVAccountant()
    accountant.history = [(mechanism.noise_multiplier, mechanism.sample_rate, steps)]
    try:
        with warnings.catch_warnings(action="ignore"):
            tight = float(accountant.get_epsilon(delta, eps_error=error))
    except (RuntimeError, ValueError, IndexError):
        return bound
    return tight if 0 < tight < bound else bound


def calibrate(epsilon: float, delta: float, sample_rate: float, steps: int) -> Mechanism:
    """About the least noise with which all the steps together spend at most ε."""

    def noise_for(quick_target: float) -> Mechanism:
        def excess(log_noise: float) -> float:
            return Mechanism(math.exp(log_noise), sample_rate).quick_epsilon(steps, delta) - quick_target

        low, high = map(math.log, _NOISE_RANGE)
        if excess(high) > 0:
            raise FedChainError(f"no noise reaches ε = {epsilon:g} at δ = {delta:g}; raise either")
        root = low if excess(low) <= 0 else brentq(excess, low, high, xtol=2e-4) + 5e-4
        return Mechanism(float(f"{math.exp(root):.6g}"), sample_rate)

    # The quick bound is always safe. The tight one is slow, so it only says how far to move the quick one's target.
    safe = candidate = noise_for(epsilon)
    target = epsilon
    for _ in range(5):
        spent = candidate.epsilon(steps, delta)
        if spent <= epsilon and candidate.noise_multiplier <= safe.noise_multiplier:
            safe = candidate
        if 0.99 * epsilon <= spent <= epsilon or not spent:
            break
        target *= 0.996 * epsilon / spent
        candidate = noise_for(target)
    return safe
