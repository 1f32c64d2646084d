"""One heartbeat as an example: a window of signal, the gaps to its two neighbours, and how it differs from them."""

from typing import Literal

import numpy as np

from fedchain.tensors import Array

BeatForm = Literal["Marked", "Centred", "InContext"]
"""`Marked` is cut where the annotation lies, as in release 0.1, and `Centred` at the middle of the QRS complex.
`InContext` is `Centred`, followed by how the beat differs from its record's rhythm and usual beat."""

_RATE = 360
# From 0.3 s before the beat to 0.49 s after; each point is the mean of the five samples around it.
_OFFSETS = np.arange(-108, 177, 4)
SMOOTHING = 5 / _RATE
_USUAL_GAP = 0.8
# In seconds. A gap beyond these is taken for a double mark, or for beats that were missed.
GAP_RANGE = 0.2, 2.5
# Within the window: the QRS complex, that and the T wave, and what leads up to them.
SPANS = _COMPLEX, _BEAT, _LEAD_IN = slice(18, 40), slice(18, 63), slice(4, 21)

SECONDS = _OFFSETS / _RATE
WINDOW = slice(0, len(_OFFSETS))
GAPS = slice(WINDOW.stop, WINDOW.stop + 2)
LIKENESS = slice(GAPS.stop, GAPS.stop + 10)
BREADTH = slice(LIKENESS.stop, LIKENESS.stop + 1)
WIDTH = BREADTH.stop
CONTEXT = slice(WIDTH, WIDTH + 11)


def _norm(rows: Array) -> Array:
    return np.asarray(np.linalg.norm(rows, axis=1, keepdims=True))


def _breadth(windows: Array) -> Array:
    """Rises with the width of the QRS complex, whatever its height."""
    around = windows[:, 16:42]
    return np.asarray(np.log((_norm(around) + 0.01) / (_norm(np.diff(around)) + 0.01)))


def distance(windows: Array, others: Array, span: slice) -> Array:
    """From 0 to 1, between each window and its other within this span, whatever their levels."""
    ours, theirs = (each[:, span] - each[:, span].mean(1, keepdims=True) for each in (windows, others))
    return np.asarray(_norm(ours - theirs) / (_norm(ours) + _norm(theirs) + 0.1))


def changes(windows: Array, others: Array) -> tuple[Array, Array]:
    """From -0.5 to 0.5: how much wider each window's QRS complex is than its other's, and how much larger its beat."""
    ours, theirs = (np.log(_norm(each[:, _BEAT]) + 0.01) for each in (windows, others))
    return np.tanh(2 * _breadth(windows) - 2 * _breadth(others)) / 2, np.tanh(ours - theirs) / 2


def _likeness(windows: Array) -> Array:
    """Five measures, each against the beat before and then the one after. A first or last beat uses its one twice."""
    places, last = np.arange(len(windows)), len(windows) - 1
    neighbours = np.abs(places - 1).clip(max=last), (last - np.abs(last - places - 1)).clip(min=0)
    sides = [
        [*(distance(windows, others, span) for span in SPANS), *changes(windows, others)]
        for others in (windows[each] for each in neighbours)
    ]
    return np.hstack([column for both in zip(*sides, strict=True) for column in both])


def described(shapes: Array, seconds: Array) -> tuple[Array, Array]:
    """From all of a record's beats and their times: the rows of those that meet no gap, and which those are."""
    gaps = np.diff(seconds) if len(seconds) > 1 else np.array([_USUAL_GAP])
    before, after = np.r_[gaps[0], gaps][: len(seconds)], np.r_[gaps, gaps[-1]][: len(seconds)]
    whole = np.asarray(~np.isnan(shapes).any(1))
    rows = np.column_stack(
        [shapes[whole], before[whole], after[whole], _likeness(shapes[whole]), _breadth(shapes[whole])]
    )
    return rows.astype(np.float32), whole
