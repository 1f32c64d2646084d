"""A table's input columns as rows of float32."""

from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

import numpy as np

from fedchain.api.source import Reading
from fedchain.data.blocks import Block
from fedchain.data.columns import Column, Content
from fedchain.data.examples import Examples, Vocabulary
from fedchain.data.headers import Header
from fedchain.data.missing import Markers, missing_codes
from fedchain.data.naming import merge_note
from fedchain.data.rows import RowSpool
from fedchain.data.schema import Schema, name_key
from fedchain.errors import DataError, listing
from fedchain.tensors import Array


def _keys(names: Iterable[str] | None) -> set[str]:
    return set(map(name_key, names or ()))


class Values:
    def __init__(
        self,
        header: Header,
        columns: Sequence[str],
        reading: Reading,
        categories: Collection[str] | None = None,
        folder: Path | None = None,
        are_samples: bool = False,
        vocabulary: Vocabulary | None = None,
    ) -> None:
        """`categories` are a task's or a model's. If they are known, `<5` is a category there, and else a number."""
        self._header, self._folder, self._spool = header, folder, RowSpool(folder)
        self._are_samples = are_samples
        declared, included, worded = _keys(reading.categories), _keys(reading.include), _keys(categories)
        codes = missing_codes(reading)
        everywhere = Markers(common := codes.get("*", []))

        def column(name: str, key: str) -> Column:
            expected: Content | None = None if categories is None else "categories" if key in worded else "numbers"
            words = (vocabulary or {}).get(name, ())
            markers = Markers([*codes.get(key, ()), *common], words) if key in codes or words else everywhere
            return Column(
                name,
                markers,
                expected,
                is_declared=key in declared,
                is_included=key in included,
                decimal=reading.decimal,
            )

        self._columns = {header.place(name): column(name, name_key(name)) for name in columns}
        self._gaps = np.zeros(len(self._columns), np.int64)

    @property
    def places(self) -> list[int]:
        return list(self._columns)

    def is_gap(self, place: int, text: str) -> bool:
        return self._columns[place].is_gap(text)

    def _read(self, block: Block, again: bool) -> Array:
        values = np.empty((len(self._columns), len(block)), np.float32)
        for row, (place, column) in zip(values, self._columns.items() if block else (), strict=False):
            row[:] = column.read(block[place], block.lines, again)
        self._gaps += np.isnan(values).sum(1)
        return values.T

    def add(self, block: Block) -> None:
        self._spool.add(self._read(block, again=False))

    def _require_plain_numbers(self) -> None:
        for column in self._columns.values():
            for trait in ("gap", "placeholder"):
                column.refuse(trait, "has an empty cell")
            for trait in ("word", "date", "suffixed", "measure", "limit"):
                column.refuse(trait, "holds text")

    def finish(self, again: Iterable[Block]) -> Examples:
        """With no labels. `again` gives the same blocks, and is read only if a late cell changed a column's meaning."""
        columns = list(self._columns.values())
        if self._are_samples:
            self._require_plain_numbers()
        has_commas = any(each.has_decimal_commas for each in columns)
        faults = []
        for column in columns:
            try:
                column.require_consistent(self._header.sheet.first.separator, has_commas)
            except DataError as fault:
                faults.append(fault)
        if faults:
            raise DataError(*(listing((getattr(each, part) for each in faults), "; ") for part in ("cause", "detail")))
        if any(each.needs_second_pass for each in columns):
            self._spool, self._gaps[:] = RowSpool(self._folder), 0
            for block in again:
                self._spool.add(self._read(block, again=True))
        unusable = {each.name: why for each in columns if (why := each.unusable)}
        spelt = {
            each.name: {} if each.name in unusable else each.categories()
            for each in columns
            if each.content == "categories" or each.name in unusable
        }
        schema = Schema(format="Table", columns=[each.name for each in columns], categories=list(spelt), classes=[])
        return Examples(
            schema,
            inputs := self._spool.finish(),
            np.empty(0, np.int64),
            np.arange(len(inputs)),
            words={
                name: dict(sorted((each[0], code) for code, each in known.items())) for name, known in spelt.items()
            },
            missing={each.name: gaps for each, gaps in zip(columns, self._gaps.tolist(), strict=True) if gaps},
            units={each.name: unit for each in columns if (unit := each.unit)},
            limits={
                each.name: count for each in columns if each.name not in spelt and (count := each.counts["censored"])
            },
            unusable=unusable,
            notes=[
                f"in the column {name!r}, {note}"
                for name, known in spelt.items()
                if (note := merge_note(known.values(), "category"))
            ],
        )
