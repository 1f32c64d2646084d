"""Finding a table's header, and its columns by name."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

from fedchain.api.source import Reading
from fedchain.data.blocks import Block, Skips
from fedchain.data.schema import name_key
from fedchain.data.sheets import Sheet, open_sheet
from fedchain.errors import DataError, listing

_NUMBER = r"[-+]?[.,]?\d[\d.,' ]*(e[-+]?\d+)?"


class NoHeader(DataError):
    pass


def _is_number(cell: str) -> bool:
    return bool(re.fullmatch(_NUMBER, name_key(cell)))


def _filled(cells: Sequence[str]) -> int:
    return len(list(filter(None, cells)))


@dataclass(frozen=True)
class Header:
    sheet: Sheet
    names: list[str]
    is_in_file: bool = True

    @classmethod
    def found(cls, path: Path, reading: Reading, needed: list[str], width: int = 2) -> Self:
        keys = set(map(name_key, needed))
        # A title may be one of the names too, but stands alone in its row.
        sheet = open_sheet(
            path, reading, lambda cells: _filled(cells) >= min(2, width) and bool(keys & set(map(name_key, cells)))
        )
        # A file with no header has a record there, so only names that the manifest gives are ever repeated.
        if not sheet:
            raise NoHeader(f"no header row has the column {listing(map(repr, needed))}; without one, set columns")
        cells = sheet.first.cells
        # The hub learns the columns' names, so a row of values must not pass for them if it holds the label's name.
        numbers = [cell for cell in cells if name_key(cell) not in keys and _is_number(cell)]
        if numbers and (len(numbers) < 3 or numbers != [str(each) for each in range(len(numbers))]):
            raise DataError(
                f"no header row has the column {needed[0]!r} and names, not numbers, for the others; "
                "with no header, set columns",
                f"line {sheet.first.line}",
            )
        return cls(sheet, cells).having(needed)

    @classmethod
    def given(cls, path: Path, reading: Reading, names: list[str]) -> Self:
        """For a file that has none, or has the same."""

        def is_first(cells: list[str]) -> bool:
            fits = len(cells) >= len(names) and not any(cells[len(names) :])
            return fits and (_filled(cells) >= min(2, len(names)) or any(map(_is_number, cells)))

        if not (sheet := open_sheet(path, reading, is_first)):
            raise DataError(f"columns names {len(names)} columns, and the file's rows do not have so many")
        for line, cells in enumerate(sheet.first.above, 1):
            if any(map(_is_number, cells)):
                raise DataError(f"a row does not have the {len(names)} cells that columns names", f"line {line}")
        keys, first = list(map(name_key, names)), list(map(name_key, sheet.first.cells[: len(names)]))
        if first != keys and set(first) & set(keys):
            raise DataError("the file has a header of its own, which differs from columns", f"line {sheet.first.line}")
        return cls(sheet, [*names, *sheet.first.cells[len(names) :]], first == keys)

    @cached_property
    def _places(self) -> dict[str, list[int]]:
        places: dict[str, list[int]] = {}
        for place, name in enumerate(self.names):
            places.setdefault(name_key(name), []).append(place)
        return places

    def has(self, name: str) -> bool:
        return name_key(name) in self._places

    def having(self, needed: Iterable[str]) -> Self:
        if absent := [repr(name) for name in needed if not self.has(name)]:
            raise DataError(f"no header row has the column {listing(absent)}", f"found {listing(self.names)}")
        return self

    def place(self, name: str) -> int:
        """Of a column that is read. Others may share a name, as a form's `Complete?` does."""
        place, *others = self._places[name_key(name)]
        if others:
            raise DataError("two columns have the same name; rename one, or list it under ignore", repr(name_key(name)))
        return place

    def places(self, names: Iterable[str]) -> list[int]:
        return [place for key in dict.fromkeys(map(name_key, names)) for place in self._places[key]]

    def others(self, names: Iterable[str]) -> list[str]:
        """The columns that have a name, and none of these."""
        keys = set(map(name_key, names))
        return [name for name in self.names if name and name_key(name) not in keys]

    def blocks(self, skips: Skips) -> Iterator[Block]:
        return self.sheet.blocks(self.names, self.is_in_file, skips)
