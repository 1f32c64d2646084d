"""One heartbeat as an example: a window of signal, the gaps to its two neighbours, and how it differs from them."""

import numpy as np

from fedchain.tensors import Array

_RATE = 360
# From 0.3 s before the beat to 0.49 s after; each point is the mean of the five samples around it.
_OFFSETS = np.arange(-108, 177, 4)
SMOOTHING = 5 / _RATE
_USUAL_GAP = 0.8
# Within the window: the QRS complex, that and the T wave, and what leads up to them.
_COMPLEX, _BEAT, _LEAD_IN = slice(18, 40), slice(18, 63), slice(4, 21)

SECONDS = _OFFSETS / _RATE
WINDOW = slice(0, len(_OFFSETS))
GAPS = slice(WINDOW.stop, WINDOW.stop + 2)
LIKENESS = slice(GAPS.stop, GAPS.stop + 10)
BREADTH = slice(LIKENESS.stop, LIKENESS.stop + 1)
WIDTH = BREADTH.stop


def _norm(rows: Array) -> Array:
    return np.asarray(np.linalg.norm(rows, axis=1, keepdims=True))


def _breadth(windows: Array) -> Array:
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
    for measure in (2 * _breadth(windows), np.log(_norm(windows[:, _BEAT]) + 0.01)):
        columns += [np.tanh(measure - measure[other]) / 2 for other in neighbours]
    return np.hstack(columns)


def described(shapes: Array, seconds: Array) -> tuple[Array, Array]:
    """From all of a record's beats and their times: the rows of those that meet no gap, and which those are."""
    gaps = np.diff(seconds) if len(seconds) > 1 else np.array([_USUAL_GAP])
    before, after = np.r_[gaps[0], gaps][: len(seconds)], np.r_[gaps, gaps[-1]][: len(seconds)]
    whole = np.asarray(~np.isnan(shapes).any(1))
    rows = np.column_stack(
        [shapes[whole], before[whole], after[whole], _likeness(shapes[whole]), _breadth(shapes[whole])]
    )
    return rows.astype(np.float32), whole
