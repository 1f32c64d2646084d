"""One heartbeat as an example: a window of signal at fixed times, then the gaps to the beats before and after."""

import numpy as np

from fedchain.tensors import Array

OFFSETS = np.arange(-90, 162, 4) / 360
WIDTH = len(OFFSETS) + 2
_USUAL_GAP = 0.8


def cut(signal: Array, rate: float, samples: Array, wanted: Array) -> Array:
    gaps = np.diff(samples) / rate if len(samples) > 1 else np.array([_USUAL_GAP])
    before, after = np.r_[gaps[0], gaps][: len(samples)], np.r_[gaps, gaps[-1]][: len(samples)]
    places = np.rint(samples[wanted, None] + OFFSETS * rate).astype(np.int64)
    return np.column_stack([signal.take(places, mode="clip"), before[wanted], after[wanted]]).astype(np.float32)
