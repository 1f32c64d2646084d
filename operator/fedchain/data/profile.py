"""What each of a table's columns is like, for someone at the hospital."""

from collections.abc import Iterator
from typing import Literal

import numpy as np

from fedchain.api.base import Model
from fedchain.data.examples import Examples
from fedchain.data.rows import blocks, spans
from fedchain.data.units import DAYS
from fedchain.tensors import Array

# In a class of fewer patients, a column can look perfect by chance.
_FEWEST_OF_A_CLASS, _MOST_PATIENTS = 10, 20_000
_NEARLY_ALWAYS = 0.9
_VALUES_AT_ONCE = 32 << 20


class ColumnProfile(Model):
    type: Literal["number", "category", "date"]
    missing_share: float
    min: float | None = None
    quartiles: list[float] | None = None
    max: float | None = None
    unit: str | None = None
    at_limit: int = 0
    """Cells such as `<5`, which are read as their limit."""
    gives_label_away: bool = False


def _columns(examples: Examples) -> Iterator[Array]:
    """A few at a time, as the table may not fit in memory."""
    for span in spans(len(examples.schema.columns), max(1, _VALUES_AT_ONCE // len(examples))):
        yield from np.concatenate([block[:, span] for block in blocks(examples.inputs)]).T


def gives_away(values: Array, labels: Array) -> bool:
    """Whether the neighbour in this column nearly always tells one class from the rest. The rows must be shuffled."""
    ordered, sizes = labels[np.argsort(values, kind="stable")], np.bincount(labels)
    guesses = np.r_[ordered[1:2], ordered[:-1]]
    right = np.bincount(ordered[guesses == ordered], minlength=len(sizes))
    false_alarms, others = np.bincount(guesses, minlength=len(sizes)) - right, len(labels) - sizes
    is_told = (right >= _NEARLY_ALWAYS * sizes) & (false_alarms <= (1 - _NEARLY_ALWAYS) * others + 1e-9)
    return bool((is_told & (np.minimum(sizes, others) >= _FEWEST_OF_A_CLASS)).any())


def _shortest(value: float) -> float:
    """Without the digits that float32 never held."""
    return float(str(np.float32(value)))


def profiles(examples: Examples) -> dict[str, ColumnProfile]:
    # One row for each patient, whose other rows would agree with it in any column.
    random = np.random.default_rng(0)
    shuffled = random.permutation(len(examples))
    sample = random.permutation(shuffled[np.unique(examples.records[shuffled], return_index=True)[1]])[:_MOST_PATIENTS]
    found, labels = {}, examples.labels[sample]
    for name, column in zip(examples.schema.columns, _columns(examples), strict=True):
        values, unit = column[~np.isnan(column)], examples.units.get(name)
        facts: dict[str, object] = {
            "type": "category" if name in examples.words else "date" if unit == DAYS else "number",
            "missing_share": round(1 - len(values) / len(column), 6),
            "gives_label_away": gives_away(column[sample], labels),
        }
        if name not in examples.words and len(values):
            least, *quartiles, most = map(_shortest, np.quantile(values, [0, 0.25, 0.5, 0.75, 1]))
            facts |= {"min": least, "quartiles": quartiles, "max": most, "unit": unit}
        found[name] = ColumnProfile.model_validate(facts | {"at_limit": examples.limits.get(name, 0)})
    return found
