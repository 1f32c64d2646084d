"""Figures from a confusion matrix."""

from typing import Self

import numpy as np

from fedchain.api.base import Model
from fedchain.tensors import Array
from fedchain_chaincode.records import Score


def confusion(labels: Array, predictions: Array, classes: int, weights: Array | None = None) -> Array:
    return np.bincount(labels * classes + predictions, weights, minlength=classes**2).reshape(classes, classes)


def counts_of(score: Score | None) -> Array:
    """Noise can take a count below zero."""
    return np.array(score.confusion if score else [[0]]).clip(min=0)


def accuracy_of(score: Score | None) -> float | None:
    counts = counts_of(score)
    return float(counts.trace() / counts.sum()) if counts.sum() else None


class Figures(Model):
    accuracy: float
    macro_f1: float
    """Over the classes that have examples."""
    recall: dict[str, float]
    """A class with no examples has no recall."""
    examples: dict[str, int]
    noised: bool

    @classmethod
    def of(cls, score: Score | None, classes: list[str]) -> Self | None:
        counts, accuracy = counts_of(score), accuracy_of(score)
        if not score or accuracy is None:
            return None
        right, actual, predicted = counts.diagonal(), counts.sum(1), counts.sum(0)
        present = np.flatnonzero(actual)
        return cls(
            accuracy=accuracy,
            macro_f1=np.mean(2 * right[present] / (actual + predicted)[present]),
            recall={classes[each]: right[each] / actual[each] for each in present},
            examples=dict(zip(classes, actual.tolist(), strict=True)),
            noised=score.noised,
        )
