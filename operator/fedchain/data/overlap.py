"""Rows that come twice: within a dataset, or in both a hospital's data and an evaluation set."""

import hashlib
import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from fedchain.data.examples import Examples
from fedchain.data.naming import count_patients
from fedchain.data.rows import blocks
from fedchain.data.schema import NO_CLASS, name_key
from fedchain.errors import listing
from fedchain.tensors import Array

_SAMPLE_ROWS = 1000


def fingerprints(examples: Examples) -> Array:
    """64 bits for each example's values, whatever the order of its columns."""
    columns, found = examples.schema.columns, [np.empty(0, np.uint64)]
    order = np.argsort(list(map(name_key, columns))) if columns else slice(None)
    factors = np.frombuffer(
        hashlib.shake_128().digest(8 * math.prod(examples.inputs.shape[1:])), np.uint64
    ) | np.uint64(1)
    for block in blocks(examples.inputs):
        rows = np.ascontiguousarray(block[:, order]).reshape(len(block), -1)
        # NaN and zero each have several patterns of bits.
        whole = (
            np.where(np.isnan(rows), np.float32("inf"), rows + 0).view(np.uint32) if rows.dtype == np.float32 else rows
        )
        found.append(whole.astype(np.uint64) @ factors)
    return np.concatenate(found)


def duplicates(examples: Examples) -> int:
    """How many rows repeat an earlier one's values and label."""
    return len(examples) - len(np.unique(fingerprints(examples) + examples.labels.astype(np.uint64)))


def _share_with_twins(rows: Array, records: Array) -> float:
    """A stranger's row equals one of a hospital's about as often as its own patients' rows equal each other's."""
    places, patients = np.unique(rows, return_inverse=True)[1], records.max(initial=0) + 1
    owners = np.bincount(np.unique(places * patients + records) // patients)
    return float((owners[places] > 1).mean()) if len(rows) else 0


def _chance_if_independent(own: Examples) -> float:
    """The same from its columns alone, as a small hospital may have no twins by luck."""
    if len(sample := own.inputs[:_SAMPLE_ROWS] if own.schema.columns else ()) < 2:
        return 0
    counts = (np.unique(column, return_counts=True)[1] for column in np.transpose(sample))
    pair = math.prod(float(each @ (each - 1)) / (len(sample) * (len(sample) - 1)) for each in counts)
    return -math.expm1(-len(own) * pair)


@dataclass(frozen=True)
class Overlap:
    rows: int
    """Of the evaluation set, whose values are also a row of the hospital's. 0 where chance explains them."""
    patients: int
    """Of the evaluation set, who have the name of one of the hospital's patients or, failing any, such a row."""
    lines: list[int]
    """Theirs in the evaluation set's file, if it is a table that is at hand."""

    @classmethod
    def of(cls, own: Examples, evaluation: Examples) -> Self:
        is_example = own.labels != NO_CLASS
        ours, records = fingerprints(own)[is_example], own.records[is_example]
        is_shared = np.isin(fingerprints(evaluation), ours)
        chance = max(_share_with_twins(ours, records), _chance_if_independent(own))
        margin = 4 * math.sqrt(chance * (1 - chance) * len(evaluation) * (1 + 2 * len(evaluation) / max(1, len(ours))))
        if is_shared.sum() <= chance * len(evaluation) + margin:
            is_shared[:] = False
        is_known = is_shared
        if own.names_patients and evaluation.names_patients and evaluation.identities is not None:
            assert own.identities is not None
            is_named = np.isin(evaluation.identities, own.identities)
            is_known = is_named if is_named.any() else is_shared
        lines = evaluation.origin["line"][is_known].tolist() if "line" in evaluation.origin else []
        return cls(int(is_shared.sum()), count_patients(evaluation.records[is_known]), lines)

    def notice(self, what: str) -> str | None:
        if not self.patients:
            return None
        rows = f", {self.rows:,} of its rows with the very same values" * bool(self.rows)
        rows += f" (lines {listing(map(str, self.lines))})" * bool(self.lines)
        return (
            f"{self.patients:,} of the patients in {what} seem to be this hospital's too{rows}. Scores on it will "
            "be too high, and the hub sees its rows: no ε covers them."
        )
