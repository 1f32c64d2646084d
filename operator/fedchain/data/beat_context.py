"""How each beat differs from its own record's rhythm and usual beat. No label is used.

Every example then depends on its whole record, which privacy for each example does not cover.
"""

import numpy as np

from fedchain.data import beats
from fedchain.tensors import Array

# In beats. A day's record has a usual beat for each half hour or so, as posture changes it.
_SECTION = 2400


def _running(values: Array, count: int, percentile: int | None = None) -> Array:
    """The mean, or that percentile, of so many values around each."""
    from scipy.ndimage import percentile_filter, uniform_filter1d

    count = min(count, len(values))
    return np.asarray(percentile_filter(values, percentile, count) if percentile else uniform_filter1d(values, count))


def _rhythm(before: Array, after: Array) -> list[Array]:
    """From the RR intervals: how early a beat is by two measures, the pause after it, and two of irregularity."""
    # An upper percentile is still the sinus interval where most beats are premature, and a mean or a median is not.
    sinus = _running(before, 601, 85)
    # In atrial fibrillation a short interval means nothing. Bigeminy and trigeminy are uneven too, but they repeat.
    unrepeated = np.min([np.abs(np.log(before / np.roll(before, lag))) for lag in (1, 2, 3)], axis=0)
    return [
        np.log(before / sinus).clip(-0.7, 0.35),
        np.log(before / _running(before, 17)).clip(-0.7, 0.35),
        np.log(after / sinus).clip(-0.6, 0.6),
        np.log(_running(np.abs(np.log(after / before)), 129, 25) + 0.02).clip(max=-2),
        np.log(_running(unrepeated, 33, 50) + 0.015),
    ]


def _morphology(windows: Array, before: Array) -> Array:
    """Against the usual beat: two distances, two in units of the record's own variation, widening and growth."""
    # Ectopic beats come early, so those after the longest intervals are the patient's own even where they are fewer.
    is_late = before >= np.quantile(before, 0.75)
    usual = np.median(windows[is_late], axis=0, keepdims=True)
    in_complex, in_beat, in_lead_in = (beats.distance(windows, usual, span) for span in beats.SPANS)
    unusual = [np.log((each + 0.03) / (np.median(each[is_late]) + 0.03)) for each in (in_complex, in_lead_in)]
    return np.hstack([in_complex, in_beat, *np.clip(unusual, -0.5, 2), *beats.changes(windows, usual)])


def added(rows: Array) -> Array:
    """All of one record's beats, in order, each followed by its context."""
    if not len(rows):
        return np.empty((0, beats.CONTEXT.stop), np.float32)
    before, after = rows[:, beats.GAPS].clip(*beats.GAP_RANGE).T
    sections = np.array_split(np.arange(len(rows)), max(1, round(len(rows) / _SECTION)))
    morphology = np.concatenate([_morphology(rows[each, beats.WINDOW], before[each]) for each in sections])
    return np.column_stack([rows, *_rhythm(before, after), morphology]).astype(np.float32)
