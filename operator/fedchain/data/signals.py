"""An ECG lead at any rate: centring its beats, and cutting them out."""

import math

import numpy as np

from fedchain.data.beats import SECONDS, SMOOTHING
from fedchain.tensors import Array

# In seconds: how far a window can reach, and the gaps in a signal that are too short to matter.
REACH, _SHORT_GAP = 0.6, 0.02
# In seconds, for centring a mark: where slopes are measured, how far it may move, and the spread of a QRS complex.
_AROUND, _FURTHEST, _SPREAD = np.arange(-20, 21, dtype=np.float32) / 90, 0.12, 0.04


def bridged(signal: Array) -> Array:
    """The signal with straight lines across its gaps."""
    if not (is_gap := np.isnan(signal)).any() or is_gap.all():
        return signal
    known = np.flatnonzero(~is_gap)
    return np.asarray(np.interp(np.arange(len(signal)), known, signal[known]))


def _bell(seconds: Array) -> Array:
    return np.asarray(np.exp(-0.5 * np.square(seconds / _SPREAD)))


class _Means:
    """A signal's mean over any short span, from its running sum. So the signal may have any rate."""

    def __init__(self, signal: Array, rate: float) -> None:
        self._rate, self._pad = rate, math.ceil(REACH * rate)
        self._sums = np.zeros(len(signal) + 2 * self._pad + 1)
        self._sums[1:] = np.pad(signal, self._pad, mode="edge" if len(signal) else "constant")
        np.cumsum(self._sums, out=self._sums)

    def _sums_to(self, samples: Array, places: Array) -> Array:
        whole = np.floor(samples).astype(np.int64)
        places = places + (samples - whole)[:, None]
        lower = (steps := places.astype(np.int64)) + whole[:, None]
        return np.asarray((first := self._sums.take(lower)) + (self._sums[1:].take(lower) - first) * (places - steps))

    def around(self, samples: Array, seconds: Array, width: float) -> Array:
        """For each of the samples, which need not be whole, the means over `width` seconds at these distances."""
        offsets, half = seconds * self._rate + (self._pad + 0.5), width / 2 * self._rate
        sums = self._sums_to(samples, offsets + half) - self._sums_to(samples, offsets - half)
        return np.asarray(sums / (2 * half), np.float32)


class Trace:
    """A stretch of one lead, in millivolts."""

    def __init__(self, signal: Array, rate: float) -> None:
        self._rate, self._last = rate, len(signal) - 1
        self._means, self._gaps = _Means(bridged(signal), rate), None
        if (is_gap := np.isnan(signal)).any():
            from scipy.ndimage import binary_opening

            self._gaps = _Means(binary_opening(is_gap, np.ones(max(2, round(_SHORT_GAP * rate)))), rate)

    def centred(self, marks: Array) -> Array:
        """Each mark, moved to the middle of the steepest slopes near it. Databases mark different points of a beat.

        A mark's move depends only on the signal within a quarter of a second of it, as privacy for each beat needs.
        """
        energy = np.square(np.gradient(self._means.around(marks, _AROUND, 2 * SMOOTHING), axis=1))
        np.nan_to_num(energy, copy=False)
        if self._gaps:
            # A line across a long gap leads to signal that may be far away.
            energy[self._gaps.around(marks, _AROUND, 2 * SMOOTHING).any(1)] = 0
        choices = _AROUND[np.abs(_AROUND) <= _FURTHEST]
        seconds = choices[(energy @ _bell(_AROUND[:, None] - choices)).argmax(1)]
        # Steps of mean shift take it off the grid, which lies wherever the mark was.
        for _ in range(3):
            weights = energy * _bell(_AROUND - seconds[:, None])
            seconds = weights @ _AROUND / (weights.sum(1) + 1e-20)
        return np.asarray((marks + seconds * self._rate).clip(0, self._last))

    def windows(self, samples: Array) -> Array:
        """Around each of these samples. One that meets a gap in the signal holds NaN."""
        found = self._means.around(samples, SECONDS, SMOOTHING)
        if self._gaps:
            found[self._gaps.around(samples, SECONDS, SMOOTHING).any(1)] = np.nan
        return np.asarray(found - np.sort(found)[:, [len(SECONDS) // 2 - 1]])
