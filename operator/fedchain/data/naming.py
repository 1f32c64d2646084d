"""Numbers for classes and patients, however their names are spelt."""

import hashlib
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence

import numpy as np

from fedchain.api.task import MAX_CLASSES
from fedchain.data.schema import NO_CLASS, name_key
from fedchain.errors import DataError, listing
from fedchain.tensors import Array


def hashed(names: Iterable[str]) -> Array:
    """64 bits for each, which its other spellings share."""
    digests = (hashlib.blake2b(name_key(each).encode(errors="replace"), digest_size=8).digest() for each in names)
    return np.frombuffer(b"".join(digests), "<i8")


def in_order_met(values: Array) -> Array:
    _, firsts, places = np.unique(values, return_index=True, return_inverse=True)
    return np.asarray(np.argsort(np.argsort(firsts))[places])


def count_patients(records: Array) -> int:
    return int(np.count_nonzero(np.bincount(records)))


def _with_case(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).split())


def places_among(names: Iterable[str], known: Sequence[str]) -> list[int]:
    """Case does not matter, except between known names that differ in nothing else, as the genotypes AA and Aa do."""
    exact, loose = {_with_case(name): place for place, name in enumerate(known)}, dict[str, int]()
    for place, key in enumerate(map(name_key, known)):
        loose[key] = NO_CLASS if key in loose else place
    return [exact.get(_with_case(name), loose.get(name_key(name), NO_CLASS)) for name in names]


def class_numbers(labels: Sequence[str], classes: Sequence[str], what: str = "a label") -> list[int]:
    numbers = places_among(labels, classes)
    if strangers := [repr(name) for name, number in zip(labels, numbers, strict=True) if number == NO_CLASS]:
        raise DataError(f"{what} is not among the task's classes, {listing(classes)}", listing(strangers))
    return numbers


def merged(spellings: Iterable[str], apart: Collection[str] = ()) -> dict[str, list[str]]:
    """Each class, in its first spelling, with all of them. Those of `apart` that differ only in case stay apart."""
    keys = Counter(name_key(each) for each in set(map(_with_case, apart)))
    groups: dict[tuple[str, str], list[str]] = {}
    for name in spellings:
        groups.setdefault((key := name_key(name), _with_case(name) if keys[key] > 1 else ""), []).append(name)
    return {each[0]: each for _, each in sorted(groups.items())}


def merge_note(groups: Iterable[Sequence[str]], noun: str) -> str | None:
    """Letter case can be all that tells two values apart, so a merge over it is reported."""
    cased = ([*dict.fromkeys(_with_case(name).removesuffix(".") for name in each)] for each in groups if len(each) > 1)
    alike = [" = ".join(map(repr, each)) for each in cased if len(each) > len(set(map(str.casefold, each)))]
    return f"spellings that differ in case are read as one {noun}: {listing(alike, '; ')}" if alike else None


class Labels:
    """Gathers labels a block at a time."""

    def __init__(self, relabel: Mapping[str, str] | None = None) -> None:
        self._olds, self._news = list(relabel or ()), list((relabel or {}).values())
        self._met: dict[str, int] = {}
        self._blocks = [np.empty(0, np.int64)]

    @classmethod
    def of(cls, labels: Sequence[str], relabel: Mapping[str, str] | None = None) -> tuple[Array, list[str]]:
        gathered, (distinct, places) = cls(relabel), np.unique(np.array(labels, str), return_inverse=True)
        gathered.add(distinct.tolist(), places)
        return gathered.finish()

    def renames(self, label: str) -> bool:
        return bool(self._olds) and places_among([label], self._olds) != [NO_CLASS]

    def add(self, distinct: Sequence[str], places: Array) -> None:
        found = zip(distinct, places_among(distinct, self._olds), strict=True)
        names = (_with_case(name) if place == NO_CLASS else self._news[place] for name, place in found)
        numbers = [self._met.setdefault(name, len(self._met)) for name in names]
        if len(self._met) > MAX_CLASSES:
            raise DataError(f"the labels name more than {MAX_CLASSES:,} classes")
        self._blocks.append(np.array(numbers, np.int64)[places])

    def finish(self) -> tuple[Array, list[str]]:
        """Every spelling, in the order of their keys and with the commonest first. `merged` makes classes of them."""
        counts = np.bincount(numbers := np.concatenate(self._blocks), minlength=len(self._met))
        ordered = sorted(self._met, key=lambda name: (name_key(name), -counts[self._met[name]]))
        return np.argsort(np.array([self._met[name] for name in ordered], np.int64))[numbers], ordered
