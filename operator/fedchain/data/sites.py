"""The columns of a public table that say where a row is from, and which part of a published split it is in."""

import re
import unicodedata
from collections import Counter
from dataclasses import dataclass
from typing import Self

import numpy as np

from fedchain.data.schema import name_key
from fedchain.errors import FedChainError, listing
from fedchain.tensors import Array

MAX_HOSPITALS = 10_000
# Room for the prefixes and suffixes of the objects that are named after a hospital.
_LONGEST_NAME = 40


def _hospital_name(site: str, taken: set[str]) -> str:
    plain = unicodedata.normalize("NFKD", site).encode("ascii", "ignore").decode()
    stem = "-".join(re.findall("[a-z0-9]+", plain))[:_LONGEST_NAME].strip("-")
    # The evaluation sets' files lie beside the hospitals'.
    name = stem = stem if stem[:1].isalpha() and stem not in ("validation", "test") else f"site-{stem}".strip("-")
    number = 1
    while name in taken:
        name = f"{stem}-{(number := number + 1)}"
    taken.add(name)
    return name


def _keys(cells: Array) -> list[str]:
    keys = {each: name_key(each) for each in set(cells)}
    return [keys[each] for each in cells]


@dataclass(frozen=True)
class Sites:
    names: list[str]
    """As hospitals' names."""
    numbers: Array
    """Each example's, or -1 where it has no site, or one that was not taken."""

    @classmethod
    def of(cls, cells: Array, most: int | None) -> Self:
        counts = Counter(filter(None, keys := _keys(cells)))
        if not counts or (len(counts) > MAX_HOSPITALS and not most):
            raise FedChainError(f"--by needs from 1 to {MAX_HOSPITALS:,} sites, and that column has {len(counts):,}")
        if most and most > len(counts):
            raise FedChainError(f"--hospitals asks for {most} sites, and that column has {len(counts)}")
        numbers, taken = {key: number for number, (key, _) in enumerate(counts.most_common(most))}, set[str]()
        return cls([_hospital_name(key, taken) for key in numbers], np.array([numbers.get(each, -1) for each in keys]))


def having(cells: Array, column: str, values: list[str]) -> Array:
    keys = _keys(cells)
    if absent := [repr(each) for each in values if name_key(each) not in keys]:
        raise FedChainError(
            f"no example has {listing(absent)} in the column {column!r}; it has {listing(sorted(set(cells)))}"
        )
    return np.isin(keys, list(map(name_key, values)))
