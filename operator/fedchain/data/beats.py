"""One heartbeat as an example: a window of signal at fixed times, then the gaps to the beats before and after."""

import numpy as np

from fedchain.tensors import Array

_RATE = 360
# From 0.3 s before the beat to 0.49 s after; each point is the mean of the five samples around it.
_OFFSETS = np.arange(-108, 177, 4)
_SMOOTHING = 5
_USUAL_GAP = 0.8
WIDTH = len(_OFFSETS) + 2


def cut(signal: Array, rate: float, samples: Array, wanted: Array) -> Array:
    """The wanted ones of a record's beats. A first or last beat uses its one gap twice."""
    gaps = np.diff(samples) / rate if len(samples) > 1 else np.array([_USUAL_GAP])
    before, after = np.r_[gaps[0], gaps][: len(samples)], np.r_[gaps, gaps[-1]][: len(samples)]
    if rate != _RATE:
        signal = np.interp(np.arange(0, len(signal), rate / _RATE), np.arange(len(signal)), signal)
    kernel = np.full(_SMOOTHING, 1 / _SMOOTHING, np.float32)
    smooth = np.convolve(np.pad(signal, _SMOOTHING // 2, mode="edge"), kernel, mode="valid")
    places = np.rint(samples[wanted, None] * (_RATE / rate)).astype(np.int64) + _OFFSETS
    return np.column_stack([smooth.take(places, mode="clip"), before[wanted], after[wanted]]).astype(np.float32)
