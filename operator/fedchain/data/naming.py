"""Numbers for classes and patients, however their names are spelt."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from fedchain.api.task import MAX_CLASSES
from fedchain.data.schema import name_key
from fedchain.errors import DataError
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


class Labels:
    """Gathers labels a block at a time."""

    def __init__(self, relabel: Mapping[str, str] | None = None) -> None:
        self._relabel = {name_key(label): name for label, name in (relabel or {}).items()}
        self._met: dict[str, int] = {}
        self._spellings: Counter[str] = Counter()
        self._blocks = [np.empty(0, np.int64)]

    @classmethod
    def of(cls, labels: Sequence[str], relabel: Mapping[str, str] | None = None) -> tuple[Array, list[str]]:
        gathered, (distinct, places) = cls(relabel), np.unique(np.array(labels, str), return_inverse=True)
        gathered.add(distinct.tolist(), places)
        return gathered.finish()

    def add(self, distinct: Sequence[str], places: Array) -> None:
        names = [self._relabel.get(name_key(each), each) for each in distinct]
        for name, count in zip(names, np.bincount(places, minlength=len(names)).tolist(), strict=True):
            self._spellings[name] += count
        numbers = [self._met.setdefault(name_key(name), len(self._met)) for name in names]
        if len(self._met) > MAX_CLASSES:
            raise DataError(f"the labels name more than {MAX_CLASSES:,} classes")
        self._blocks.append(np.array(numbers, np.int64)[places])

    def finish(self) -> tuple[Array, list[str]]:
        """The classes in the order of their keys, each in its commonest spelling."""
        spelt = {name_key(name): name for name, _ in reversed(self._spellings.most_common())}
        ordered = sorted(self._met)
        ranks = np.argsort(np.array([self._met[key] for key in ordered], np.int64))
        return ranks[np.concatenate(self._blocks)], [spelt[key] for key in ordered]
