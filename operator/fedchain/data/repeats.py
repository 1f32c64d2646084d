"""Whose the rows of a public table are, where no column's name says."""

from collections.abc import Sequence

import numpy as np

from fedchain.data.identifiers import ENOUGH_TO_TELL
from fedchain.tensors import Array

# A value on more rows than this, on average, is a category and not a patient.
_MOST_VISITS = 100
_MOST_PAIRS = 2000
_NEARLY_ALWAYS, _BY_CHANCE = 0.9, 0.7


def _agreement(first: Array, second: Array) -> Array:
    return np.asarray(((first == second) | (np.isnan(first) & np.isnan(second))).mean(0))


def _evidence(key: Array, table: Array) -> int:
    """A patient's rows lie together, or agree in columns where other rows do not, such as sex and age."""
    order = np.argsort(key, kind="stable")
    repeats = np.flatnonzero(key[order[1:]] == key[order[:-1]])
    values = np.count_nonzero(~np.isnan(key)) - len(repeats)
    if not len(repeats) or values < ENOUGH_TO_TELL or len(repeats) > _MOST_VISITS * values:
        return 0
    generator = np.random.default_rng(0)
    pairs = generator.permutation(repeats)[:_MOST_PAIRS]
    first, second = order[pairs], order[pairs + 1]
    strangers = generator.integers(len(key), size=(2, _MOST_PAIRS))
    follows = (_agreement(table[first], table[second]) >= _NEARLY_ALWAYS) & (
        _agreement(*table[strangers]) <= _BY_CHANCE
    )
    # The key itself is one of the columns that follow it.
    return len(repeats) * (max(0, int(follows.sum()) - 1) + bool((second - first == 1).mean() >= _NEARLY_ALWAYS))


def likely_patients(table: Array, candidates: Sequence[int]) -> Array | None:
    """A number for each row's patient, from the candidate column that acts most like their name. Gaps are NaN."""
    evidence = {place: _evidence(table[:, place], table) for place in candidates}
    if not any(evidence.values()):
        return None
    key = table[:, max(evidence, key=lambda place: evidence[place])]
    return np.asarray(np.unique(key, return_inverse=True, equal_nan=False)[1])
