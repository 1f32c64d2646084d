"""Where a column's values lie in public evaluation data, and which of a file's rows are far from there."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

import numpy as np

from fedchain.api.base import Model
from fedchain.data.examples import Examples, Vocabulary
from fedchain.data.identifiers import FEWEST_PATIENTS, common_words, patients_by_value
from fedchain.data.naming import count_patients
from fedchain.data.rows import blocks, selected
from fedchain.data.schema import NO_CLASS, name_key
from fedchain.errors import listing
from fedchain.tensors import Array

# In median deviations. That is 13 standard deviations of a normal variable.
_WILD = 20
# From so many rows, a fault that most of them share is the file's and not the patients'.
ENOUGH_ROWS = 20
# A gap or an unlisted category is worth a flag where the evaluation data had under this share of them.
_UNUSUAL = 0.1


class Range(Model):
    """Rounded, and wider than the data, so that it holds no patient's own value."""

    missing: float
    """The share of the rows with no value."""
    low: float | None = None
    high: float | None = None
    has_zeros: bool = False
    """Apart from the other values, as where zero means none or not measured."""
    pair: list[float] | None = None
    """Its only two values, as in a code for sex."""
    rare: float | None = None
    """Of a column of categories, the share of the values that too few patients have for the model to list them."""


def are_wild(values: Array) -> Array:
    """Such as 99999 among ages. Values at the median do not count, or a column of mostly zeros would have no spread."""
    deviations = np.abs(values - np.median(values)) if len(values) else values
    others = deviations[deviations > 0]
    return np.asarray(deviations > _WILD * (np.quantile(others, 0.5, method="lower") if len(others) else np.inf))


def _rounded(value: float, direction: int, width: float) -> float:
    digits = -math.floor(math.log10(min(width, abs(value) or width))) + 1
    return round(float(direction * math.ceil(direction * value * 10.0**digits) / 10.0**digits), digits)


def _lowest(values: Array, records: Array) -> float:
    """The mean of five patients' least values, after the few that may be typing errors or in another unit."""
    order = np.argsort(values)
    least = np.sort(values[order][np.unique(records[order], return_index=True)[1]])
    passed = min(len(least) // 20, max(FEWEST_PATIENTS - 1, len(least) // 100))
    return float(least[passed : passed + FEWEST_PATIENTS].mean(dtype=np.float64))


def _bounds(values: Array, records: Array) -> dict[str, object]:
    """As far again as the values spread, and for amounts no lower than half of the least."""
    # A long tail is wild too, and is real where several patients are in it.
    if count_patients(records[is_wild := are_wild(values)]) < 2 * FEWEST_PATIENTS:
        values, records = values[~is_wild], records[~is_wild]
    if count_patients(records) < 2 * FEWEST_PATIENTS:
        return {}
    counts = patients_by_value(values, records) if len(np.unique(values)) == 2 else {}
    if counts and min(counts.values()) >= FEWEST_PATIENTS:
        return {"pair": list(counts)}
    is_often_zero = (values == 0).mean() > _UNUSUAL
    zeros, positives = count_patients(records[values == 0]), count_patients(records[values > 0])
    if has_zeros := bool(values.min() == 0 and zeros >= FEWEST_PATIENTS and positives >= 2 * FEWEST_PATIENTS):
        values, records = values[values > 0], records[values > 0]
    least, most = sorted([_lowest(values, records), -_lowest(-values, records)])
    width = most - least or max(abs(most), 1)
    low = max(least - width, least / 2) if least >= 0 else least - width
    if has_zeros and is_often_zero and 2 * least < most:
        # An amount that is often none can also be very little.
        low = 0
    # An amount that spreads so widely has a long tail.
    high = 2 * most if 0 < 4 * least < most else most + width
    return {"low": _rounded(low, -1, width), "high": _rounded(high, 1, width), "has_zeros": has_zeros}


def ranges_of(public: Examples) -> dict[str, Range]:
    words, ranges = {name_key(name): list(each.values()) for name, each in common_words(public).items()}, {}
    categories = set(public.schema.categories)
    for name, column in zip(public.schema.columns, np.ascontiguousarray(public.inputs[:].T), strict=True):
        values, records = column[known := ~np.isnan(column)], public.records[known]
        missing = 1.0 if not len(values) else min(0.95, round(20 * float((~known).mean())) / 20)
        if name in categories:
            rare = float((~np.isin(values, words.get(name_key(name), []))).mean()) if len(values) else 1
            ranges[name] = Range(missing=missing, rare=round(20 * rare) / 20)
        else:
            ranges[name] = Range.model_validate({"missing": missing} | _bounds(values, records))
    return ranges


@dataclass(frozen=True)
class _Check:
    name: str
    range: Range
    codes: list[float] | None

    def is_outside(self, values: Array) -> Array:
        is_listed = self.codes is not None and self.range.rare is not None and self.range.rare < _UNUSUAL
        if (allowed := self.codes if is_listed else self.range.pair) is not None:
            return np.asarray(~np.isin(values, np.float32(allowed)) & ~np.isnan(values))
        if self.range.low is None or self.range.high is None:
            return np.zeros(len(values), bool)
        is_beyond = (values < np.float32(self.range.low)) | (values > np.float32(self.range.high))
        return np.asarray(is_beyond & ~((values == 0) & self.range.has_zeros))

    @property
    def outside(self) -> str:
        if self.range.pair:
            return "neither {:g} nor {:g}".format(*self.range.pair)
        if self.range.low is None:
            return "not among the known categories"
        return f"outside {self.range.low:g} to {self.range.high:g}"

    def fault(self, rows: int, gaps: int, outside: int) -> str | None:
        """A column that was often empty may be all empty by chance."""
        if gaps == rows >= ENOUGH_ROWS and self.range.missing**rows < 0.001:
            return f"column {self.name!r} is empty"
        # Another coding may leave some of the values as they were, and another unit leaves none.
        share, cause = (0.25, "is it coded otherwise?") if self.range.low is None else (0.5, "is it in another unit?")
        if rows >= ENOUGH_ROWS and outside >= max(share * (rows - gaps), ENOUGH_ROWS / 2):
            return f"column {self.name!r} is {self.outside} in {outside:,} of {rows:,} rows: {cause}"
        return None


class Comparison:
    """A table's columns against their ranges."""

    def __init__(self, examples: Examples, ranges: Mapping[str, Range], vocabulary: Vocabulary) -> None:
        known = {name_key(name): each for name, each in ranges.items()}
        codes = {name_key(name): list(words.values()) for name, words in vocabulary.items()}
        checks = [
            _Check(name, known.get(name_key(name), Range(missing=0)), codes.get(name_key(name)))
            for name in examples.schema.columns
        ]
        gaps, outside = np.zeros((2, len(checks)), np.int64)
        for block in blocks(examples.inputs):
            gaps += np.isnan(block).sum(0)
            outside += [np.count_nonzero(check.is_outside(each)) for check, each in zip(checks, block.T, strict=True)]
        self._examples, self._counts = examples, list(zip(checks, gaps.tolist(), outside.tolist(), strict=True))

    def faults(self, accepted: Collection[str] = ()) -> str:
        """The columns that are empty or strange as a whole."""
        allowed, rows = set(map(name_key, accepted)), len(self._examples)
        faults = (check.fault(rows, *found) for check, *found in self._counts if name_key(check.name) not in allowed)
        return listing(filter(None, faults), "; ")

    def flags(self) -> Array:
        """For each row, what in it is strange."""
        flags, start = np.full(rows := len(self._examples), "", object), 0
        for block in blocks(self._examples.inputs):
            own, start = flags[start : start + len(block)], start + len(block)
            for (check, gaps, outside), values in zip(self._counts, block.T, strict=True):
                if gaps and check.range.missing < (1 if gaps == rows else _UNUSUAL):
                    own[np.isnan(values)] += f"; {check.name} is missing"
                if outside:
                    own[check.is_outside(values)] += f"; {check.name} is {check.outside}"
        return np.array([each.removeprefix("; ") for each in flags], object)


def unlikeness(own: Examples, evaluation: Examples, what: str) -> str | None:
    """For a hospital, whose column in another unit would spoil the model."""
    if own.schema.format != "Table":
        return None
    labelled = replace(own, inputs=selected(own.inputs, np.flatnonzero(own.labels != NO_CLASS)))
    faults = Comparison(labelled, ranges_of(evaluation), common_words(evaluation)).faults()
    return f"This hospital's data is unlike {what}: {faults}" if faults else None
