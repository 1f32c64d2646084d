"""An accountant that shares no code with Opacus: the privacy loss on a grid, composed by FFT."""

import numpy as np
from scipy.optimize import brentq
from scipy.stats import norm

_POINTS, _MOST_LOSS = 1 << 18, 24


def independent_epsilon(runs, delta):
    """For runs of (noise multiplier, sample rate, steps)."""
    step = 2 * _MOST_LOSS / _POINTS
    losses = (np.arange(_POINTS) - _POINTS // 2) * step
    spectrum = 1
    for noise, rate, steps in runs:
        # The output at which the loss of adding one record reaches each cell's upper edge.
        with np.errstate(divide="ignore"):
            outputs = noise**2 * np.log(((np.expm1(losses + step / 2) + rate) / rate).clip(min=0)) + 0.5
        below = (1 - rate) * norm.cdf(outputs / noise) + rate * norm.cdf((outputs - 1) / noise)
        spectrum = spectrum * np.fft.rfft(np.fft.ifftshift(np.diff(below, prepend=0))) ** steps
    chances = np.fft.fftshift(np.fft.irfft(spectrum))
    return brentq(lambda epsilon: chances @ (-np.expm1(epsilon - losses)).clip(min=0) - delta, 0, 20)
