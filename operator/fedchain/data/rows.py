"""A dataset's rows: an array while they are few, and otherwise fetched as they are asked for."""

import math
import tempfile
import weakref
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import numpy as np

from fedchain.tensors import Array

IN_MEMORY = 128 << 20
_BLOCK_VALUES = 1 << 20


@dataclass(frozen=True)
class Lazy:
    shape: tuple[int, ...]
    take: Callable[[Array], Array]
    fingerprint: bytes | None = None
    """Stands for the content, where going through it all is slow."""

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: slice | Array) -> Array:
        return self.take(np.arange(*rows.indices(len(self))) if isinstance(rows, slice) else np.asarray(rows))


Rows = Array | Lazy


def spans(count: int, step: int) -> Iterator[slice]:
    return (slice(start, start + step) for start in range(0, count, step))


def rows_in_a_block(shape: tuple[int, ...]) -> int:
    return max(1, _BLOCK_VALUES // math.prod(shape[1:]))


def blocks(rows: Rows) -> Iterator[Array]:
    return (rows[span] for span in spans(len(rows), rows_in_a_block(rows.shape)))


def selected(rows: Rows, chosen: Array) -> Rows:
    return Lazy((len(chosen), *rows.shape[1:]), lambda places: rows[chosen[places]])


class RowSpool:
    """Gathers rows of float32, in a nameless file in `folder` once they are many."""

    def __init__(self, folder: Path | None) -> None:
        self._folder, self._count = folder, 0
        self._waiting: list[Array] = []
        self._file: IO[bytes] | None = None

    def add(self, block: Array) -> None:
        self._waiting.append(np.ascontiguousarray(block, np.float32))
        self._count, self._row = self._count + len(block), block.shape[1:]
        if 4 * self._count * math.prod(self._row) > IN_MEMORY:
            self._file = self._file or tempfile.TemporaryFile(dir=self._folder)  # noqa: SIM115
            self._file.writelines(each.data for each in self._waiting if len(each))
            self._waiting.clear()

    def finish(self) -> Rows:
        if not (file := self._file):
            return np.concatenate(self._waiting)
        file.flush()
        shape = self._count, *self._row
        # Mapped afresh each time, so that the pages that were read do not stay with the process.
        rows = Lazy(shape, lambda places: np.asarray(np.memmap(file, np.float32, "r", shape=shape)[places]))
        weakref.finalize(rows, file.close)
        return rows
