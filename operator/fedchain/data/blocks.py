"""Some of a table's rows, and the rows that are no records: empty ones, repeated headers and footers."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fedchain.data.cells import parse
from fedchain.data.schema import name_key
from fedchain.tensors import Array

Cells = Any
"""One column of a block, as an Arrow array."""

EMPTY, NOTE = "empty", "a note or a total, not a record"
_SUMMARY = (
    r"(?i)^ *((grand |sub)?total[es]?|sum|summe|gesamt|count|mean|average|avg|median|mittelwert|moyenne"
    r"|min(imum)?|max(imum)?|sd|std?\.? ?(dev)?|standard deviation|n ?=.*)([ :(.].*)?$"
)
_MOST_FOOTER_ROWS = 50


def text_of(cell: object) -> str:
    """A whole number has no decimals, as a spreadsheet shows it."""
    return "" if cell is None else str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)


def is_summary(word: str) -> bool:
    return bool(re.match(_SUMMARY, word))


def distinct(cells: Cells) -> tuple[list[str], Array]:
    """Their spellings in the order met, and each cell's place among those."""
    coded = cells.dictionary_encode(null_encoding="encode")
    return list(map(text_of, coded.dictionary.to_pylist())), coded.indices.to_numpy()


def where(cells: Cells, holds: Callable[[str], object]) -> Array:
    spellings, places = distinct(cells)
    return np.asarray(np.array([bool(holds(each)) for each in spellings], bool)[places])


@dataclass(frozen=True)
class Block:
    lines: Array
    """Where each row begins in its file, from 1."""
    table: Any

    @classmethod
    def of(cls, lines: Sequence[int] | Array, columns: Iterable[Cells]) -> Block:
        arrays = list(columns)
        return cls(np.asarray(lines, np.int64), pa.table(arrays, names=list(map(str, range(len(arrays))))))

    def __len__(self) -> int:
        return len(self.lines)

    def __getitem__(self, place: int) -> Cells:
        column = self.table.column(place)
        return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()

    def only(self, wanted: Array) -> Block:
        return self if wanted.all() else Block(self.lines[wanted], self.table.filter(pa.array(wanted)))

    def row(self, place: int) -> list[str]:
        return [text_of(each[place].as_py()).strip() for each in self.table.columns]

    def throughout(self, holds: Callable[[int, str], object], places: Sequence[int] | None = None) -> Array:
        """The rows in which every cell passes. Most fail in the first column, and the others are then not looked at."""
        rows = np.arange(len(self))
        for place in range(self.table.num_columns) if places is None else places:
            if len(rows):
                cells = self[place] if len(rows) == len(self) else self[place].take(rows)
                rows = rows[where(cells, lambda text: holds(place, text))]  # noqa: B023
        return np.bincount(rows, minlength=len(self)).astype(bool)


class Skips:
    """The lines that were not read, by reason."""

    def __init__(self) -> None:
        self._lines: dict[str, list[Array]] = {}

    def add(self, why: str, lines: Array) -> None:
        if len(lines):
            self._lines.setdefault(why, []).append(lines)

    def without(self, block: Block, unwanted: Array, why: str) -> Block:
        self.add(why, block.lines[unwanted])
        return block.only(~unwanted)

    def named(self, but: str = "") -> dict[str, str]:
        return {_runs(np.sort(np.concatenate(lines))): why for why, lines in self._lines.items() if why != but}


def _runs(lines: Array) -> str:
    ends = np.flatnonzero(np.diff(lines) > 1)
    runs = zip(lines[np.r_[0, ends + 1]].tolist(), lines[np.r_[ends, -1]].tolist(), strict=True)
    listed = ", ".join(str(first) if first == last else f"{first}-{last}" for first, last in runs)
    return f"1 row, line {listed}" if len(lines) == 1 else f"{len(lines):,} rows, lines {listed}"


def _footer_rows(block: Block, first: int, seen: set[str]) -> int:
    """How many rows at its end are a lone remark, or are headed like a total by a word that no record begins with."""

    def is_footer(cells: list[str]) -> bool:
        place, word = next(((place, each) for place, each in enumerate(cells) if each), (0, ""))
        others = {parse(each).kind for each in cells[place + 1 :] if each}
        is_remark = len(cells) > 2 and place <= first and not others and parse(word).kind != "plain"
        # A total has no category, so a patient called Max is still a record.
        return is_remark or (is_summary(word) and word not in seen and "word" not in others)

    def ending() -> int:
        rows = range(min(len(block), _MOST_FOOTER_ROWS))
        return next((count for count in rows if not is_footer(block.row(len(block) - 1 - count))), len(rows))

    count = ending()
    if pa.types.is_string(block[first].type):
        above = block[first].slice(0, len(block) - count)
        seen |= set(map(str.strip, above.filter(pc.match_substring_regex(above, _SUMMARY)).to_pylist()))
    return ending() if count else 0


def records(blocks: Iterable[Block], names: Sequence[str], skips: Skips) -> Iterator[Block]:
    """Without the rows that are no records. A row that looks like a footer is one only if no record follows it."""
    first, keys = next((place for place, name in enumerate(names) if name), 0), list(map(name_key, names))
    held: list[Block] = []
    seen: set[str] = set()
    for block in blocks:
        block = _without_furniture(block, first, keys, skips)
        is_footer = np.arange(len(block)) >= len(block) - _footer_rows(block, first, seen)
        if not is_footer.all():
            yield from held
            yield block.only(~is_footer)
            held = []
        held += [block.only(is_footer)] if is_footer.any() else []
    for block in held:
        skips.add(NOTE, block.lines)


def _without_furniture(block: Block, first: int, keys: list[str], skips: Skips) -> Block:
    """Empty rows, ruled lines, and the header where it comes again, as in files that were joined."""
    lead = block[first]
    if pa.types.is_string(lead.type):
        is_odd = pc.or_(
            pc.match_substring_regex(lead, r"^[\s\p{Z}=_-]*$"),
            pc.match_substring(lead, keys[first].split(" ")[0], ignore_case=True),
        ).fill_null(True)
    else:
        is_odd = lead.is_null(nan_is_null=True)
    if not (odd := is_odd.to_numpy(zero_copy_only=False)).any():
        return block
    rows, kept = block.only(odd), np.ones(len(block), bool)
    tests: dict[str, Callable[[int, str], object]] = {
        EMPTY: lambda _, text: text.strip() in ("", "nan"),
        NOTE: lambda place, text: not keys[place] or re.fullmatch(r"\s*[-=_]{3,}\s*", text),
        "the header again": lambda place, text: name_key(text.lstrip("\ufeff")) == keys[place],
    }
    for why, holds in tests.items():
        if (found := rows.throughout(holds)).any():
            kept[np.isin(block.lines, rows.lines[found])] = False
            rows = skips.without(rows, found, why)
    return block.only(kept)
