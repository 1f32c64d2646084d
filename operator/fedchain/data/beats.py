"""One heartbeat as an example: a window of signal, the gaps to its two neighbours, and how it differs from them."""

import numpy as np

from fedchain.tensors import Array

_RATE = 360
# From 0.3 s before the beat to 0.49 s after; each point is the mean of the five samples around it.
_OFFSETS = np.arange(-108, 177, 4)
_SMOOTHING = 5
_USUAL_GAP = 0.8
# Within the window: the QRS complex, that and the T wave, and what leads up to them.
_COMPLEX, _BEAT, _LEAD_IN = slice(18, 40), slice(18, 63), slice(4, 21)

SECONDS = _OFFSETS / _RATE
WINDOW = slice(0, len(_OFFSETS))
GAPS = slice(WINDOW.stop, WINDOW.stop + 2)
LIKENESS = slice(GAPS.stop, GAPS.stop + 10)
WIDTH = LIKENESS.stop


def _norm(rows: Array) -> Array:
    return np.asarray(np.linalg.norm(rows, axis=1, keepdims=True))


def breadth(windows: Array) -> Array:
    """Rises with the width of the QRS complex, whatever its height."""
    around = windows[:, 16:42]
    return np.asarray(np.log((_norm(around) + 0.01) / (_norm(np.diff(around)) + 0.01)))


def _likeness(windows: Array) -> Array:
    """Five measures, each against the beat before and then the one after. A first or last beat uses its one twice."""
    places, last = np.arange(len(windows)), len(windows) - 1
    neighbours = np.abs(places - 1).clip(max=last), (last - np.abs(last - places - 1)).clip(min=0)
    columns = []
    for span in (_COMPLEX, _BEAT, _LEAD_IN):
        part = windows[:, span] - windows[:, span].mean(1, keepdims=True)
        size = _norm(part)
        columns += [_norm(part - part[other]) / (size + size[other] + 0.1) for other in neighbours]
    for measure in (2 * breadth(windows), np.log(_norm(windows[:, _BEAT]) + 0.01)):
        columns += [np.tanh(measure - measure[other]) / 2 for other in neighbours]
    return np.hstack(columns)


def cut(signal: Array, rate: float, samples: Array, wanted: Array) -> Array:
    """The wanted ones of a record's beats."""
    gaps = np.diff(samples) / rate if len(samples) > 1 else np.array([_USUAL_GAP])
    before, after = np.r_[gaps[0], gaps][: len(samples)], np.r_[gaps, gaps[-1]][: len(samples)]
    if rate != _RATE:
        signal = np.interp(np.arange(0, len(signal), rate / _RATE), np.arange(len(signal)), signal)
    kernel = np.full(_SMOOTHING, 1 / _SMOOTHING, np.float32)
    smooth = np.convolve(np.pad(signal, _SMOOTHING // 2, mode="edge"), kernel, mode="valid")
    windows = smooth.take(np.rint(samples[:, None] * (_RATE / rate)).astype(np.int64) + _OFFSETS, mode="clip")
    windows -= np.sort(windows)[:, [len(_OFFSETS) // 2 - 1]]
    return np.column_stack([windows, before, after, _likeness(windows)])[wanted].astype(np.float32)
