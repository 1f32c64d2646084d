"""An ECG lead at any rate: finding its beats, and cutting them out."""

import math

import numpy as np

from fedchain.data.beats import SECONDS, SMOOTHING
from fedchain.tensors import Array

# In seconds: how far a window can reach, and the gaps in a signal that are too short to matter.
REACH, _SHORT_GAP = 0.6, 0.02
_DETECTOR_RATE, _NEAR = 360, 0.06


def windows(signal: Array, rate: float, samples: Array) -> Array:
    """Around each of these samples, at any rate. One that meets a gap in the signal holds NaN."""
    pad, is_gap = math.ceil(REACH * rate), np.isnan(signal)
    if is_gap.all():
        return np.full((len(samples), len(SECONDS)), np.nan, np.float32)
    offsets, half = SECONDS * rate + (pad + 0.5), SMOOTHING / 2 * rate

    def between(sums: Array, places: Array) -> Array:
        lower = samples[:, None] + places.astype(np.int64)
        return np.asarray((first := sums.take(lower)) + (sums[1:].take(lower) - first) * (places % 1))

    def means(values: Array) -> Array:
        sums = np.zeros(len(values) + 2 * pad + 1)
        sums[1:] = np.pad(values, pad, mode="edge")
        np.cumsum(sums, out=sums)
        return np.asarray((between(sums, offsets + half) - between(sums, offsets - half)) / (2 * half), np.float32)

    found = means(_bridged(signal) if is_gap.any() else signal)
    if is_gap.any():
        from scipy.ndimage import binary_opening

        long_gaps = binary_opening(is_gap, np.ones(max(2, round(_SHORT_GAP * rate))))
        found[means(long_gaps).any(1)] = np.nan
    return np.asarray(found - np.sort(found)[:, [len(SECONDS) // 2 - 1]])


def _bridged(signal: Array) -> Array:
    """With straight lines across its gaps."""
    known = np.flatnonzero(~np.isnan(signal))
    return signal if len(known) in (0, len(signal)) else np.interp(np.arange(len(signal)), known, signal[known])


def detect(signal: Array, rate: float) -> Array:
    """By wfdb's gqrs, at one rate. Each is then moved to its highest peak, where annotators mark it."""
    from scipy.signal import resample
    from wfdb.processing import gqrs_detect

    if len(signal) < 2 * rate or np.isnan(signal).all():
        return np.empty(0, np.int64)
    signal = _bridged(signal).astype(np.float64)
    usual = signal if rate == _DETECTOR_RATE else resample(signal, round(len(signal) * _DETECTOR_RATE / rate))
    # It reports a beat only once it has met later ones, so it would lose the last.
    padded = np.pad(usual - np.median(usual), (0, 4 * _DETECTOR_RATE), mode="symmetric")
    found = np.rint(gqrs_detect(padded, _DETECTOR_RATE) * (rate / _DETECTOR_RATE)).astype(np.int64)
    found = found[found < len(signal)]
    near, wide = (np.arange(-round(seconds * rate), round(seconds * rate) + 1) for seconds in (_NEAR, REACH / 2))
    levels = np.median(signal.take(found[:, None] + wide, mode="clip"), axis=1, keepdims=True)
    heights = np.abs(signal.take(found[:, None] + near, mode="clip") - levels)
    return np.unique((found + near[heights.argmax(1)]).clip(0, len(signal) - 1))
