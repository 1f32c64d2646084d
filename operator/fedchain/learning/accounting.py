"""How much privacy a run of DP-SGD spends, by Opacus's accountants."""

import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from opacus.accountants import PRVAccountant
from opacus.accountants.analysis import rdp
from scipy.optimize import brentq
from scipy.special import log_ndtr

from fedchain.errors import FedChainError

_ORDERS = np.r_[1.25, 1.5, 2.5, np.unique(np.geomspace(2, 1024, 28).round())]
# The numerical accountant's grid grows with steps and precision; past these, Rényi accounting alone is used.
_MAX_GRID = 4e6
_MAX_TIGHT = 30
_MAX_TRIES = 20
_PRECISION = 0.005
_NOISE_RANGE = (0.2, 1e6)


@dataclass(frozen=True)
class Mechanism:
    """Gaussian noise on a clipped sum over a Poisson sample."""

    noise_multiplier: float
    sample_rate: float

    def divergences(self, orders: Sequence[float] | np.ndarray) -> np.ndarray:
        """One step's, in Rényi's sense."""
        return np.asarray(
            rdp.compute_rdp(q=self.sample_rate, noise_multiplier=self.noise_multiplier, steps=1, orders=orders)
        )

    def signal(self, groups: int, steps: int) -> float:
        """How far so many groups that all agree can move the weights, over how far the noise does."""
        return groups * self.sample_rate * math.sqrt(steps) / self.noise_multiplier

    def quick_epsilon(self, steps: int, delta: float) -> float:
        """A valid bound from Rényi accounting, about a tenth looser than `epsilon`."""
        return _renyi_epsilon(_all_divergences(self) * steps, delta)

    def epsilon(self, steps: int, delta: float) -> float:
        return _tight_epsilon(self, steps, delta)


def _renyi_epsilon(divergences: np.ndarray, delta: float) -> float:
    with warnings.catch_warnings(action="ignore"):
        bound, _ = rdp.get_privacy_spent(orders=_ORDERS, rdp=divergences, delta=delta)
    return max(0.0, float(bound))


@lru_cache(maxsize=1024)
def _all_divergences(mechanism: Mechanism) -> np.ndarray:
    return mechanism.divergences(_ORDERS)


def composed_epsilon(runs: Sequence[tuple[Mechanism, int]], delta: float) -> float:
    """Of these mechanisms, each for so many steps, had they been chosen beforehand."""
    if len(runs) < 2:
        return sum(mechanism.epsilon(steps, delta) for mechanism, steps in runs)
    return _renyi_epsilon(np.sum([_all_divergences(mechanism) * steps for mechanism, steps in runs], axis=0), delta)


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
    except RuntimeError, ValueError, IndexError:
        return bound
    return tight if 0 < tight < bound else bound


def calibrate(epsilon: float, delta: float, sample_rate: float, steps: int) -> Mechanism:
    """Noise with which all the steps together spend at most ε, and at least 99% of it where that can be reached."""
    too_little, enough = _NOISE_RANGE
    noise, safe = min(max(_estimate(epsilon, delta, sample_rate, steps), too_little), enough), None
    # Each try is slow, so aim along the power law that the last two show, and bisect if that overshoots.
    last: tuple[float, float] | None = None
    for attempt in range(_MAX_TRIES):
        mechanism = Mechanism(float(f"{noise:.6g}"), sample_rate)
        spent = mechanism.epsilon(steps, delta)
        if spent <= epsilon:
            safe, enough = mechanism, noise
        else:
            too_little = noise
        if 0.99 * epsilon <= spent <= epsilon or enough < 1.001 * too_little:
            break
        fall = math.log(last[1] / spent) / math.log(noise / last[0]) if last and spent else 1.1 + 1 / noise**2
        last, noise = (noise, spent or epsilon), noise * (spent / (0.995 * epsilon)) ** (1 / max(fall, 0.5))
        if attempt > 6 or not too_little < noise < enough:
            noise = math.sqrt(too_little * enough)
    if not safe:
        raise FedChainError(f"no noise reaches ε = {epsilon:g} at δ = {delta:g}; raise either")
    return safe


def _gaussian_delta(epsilon: float, mu: float) -> float:
    # Opacus has this too, but overflows for a large ε.
    return math.exp(log_ndtr(mu / 2 - epsilon / mu)) - math.exp(epsilon + log_ndtr(-mu / 2 - epsilon / mu))


def gaussian_mu(epsilon: float, delta: float) -> float:
    """The sensitivity, over the noise, of the Gaussian mechanism that has just this guarantee."""
    return float(brentq(lambda mu: _gaussian_delta(epsilon, mu) - delta, 1e-6, 100, xtol=1e-14))


def gaussian_epsilon(mu: float, delta: float) -> float:
    if _gaussian_delta(0, mu) <= delta:
        return 0.0
    return float(brentq(lambda epsilon: _gaussian_delta(epsilon, mu) - delta, 0, mu * (mu / 2 + 10), xtol=1e-12))


def _estimate(epsilon: float, delta: float, sample_rate: float, steps: int) -> float:
    """A first guess, from the central limit theorem of Gaussian differential privacy."""
    mu = gaussian_mu(epsilon, delta)
    if sample_rate == 1:
        return float(math.sqrt(steps) / mu)
    return 1 / math.sqrt(math.log1p((mu / sample_rate) ** 2 / steps))
