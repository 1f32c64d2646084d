"""Text tables as people save them: any usual separator, a title above the table, quoted line breaks, gzip."""

import codecs
import csv
import gzip
import io
import itertools
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TextIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from fedchain.data.blocks import EMPTY, NOTE, Block, Skips, is_summary
from fedchain.data.cells import parse
from fedchain.errors import DataError

MAX_COLUMNS = 100_000
TITLE_LINES = 50
# Decimal commas make the comma look like a separator, so any other that fits comes first.
_SEPARATORS = "|\t;,"
_MAX_LINE = 4 << 20
# Under the wrong separator, a whole line is one cell.
csv.field_size_limit(_MAX_LINE)
_TOO_WIDE = f"a row may have at most {MAX_COLUMNS:,} columns and {_MAX_LINE >> 20} MiB"
_STRAY_QUOTE = "a stray or unclosed quote runs on into the rows below it"
_ENCODINGS = "set encoding (--encoding), such as cp1252 for Excel's CSV on Windows, or utf-16 for its Unicode Text"


@dataclass(frozen=True)
class Row:
    line: int
    cells: list[str]
    separator: str = ""
    above: tuple[list[str], ...] = ()
    length: int = 1
    """In lines, as a quoted cell may span several."""


@contextmanager
def _opened(path: Path, encoding: str | None) -> Iterator[TextIO]:
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as stream:
            is_utf8 = codecs.lookup(encoding or "utf-8").name == "utf-8"
            yield io.TextIOWrapper(stream, encoding="utf-8-sig" if is_utf8 else encoding)
    except UnicodeError:
        raise DataError(f"the file is not {encoding or 'UTF-8'} text: {_ENCODINGS}") from None
    except EOFError, gzip.BadGzipFile, zlib.error:
        raise DataError("the gzip file is truncated or damaged") from None
    except LookupError as error:
        if type(error) is not LookupError:
            raise
        raise DataError(f"{encoding!r} is not a text encoding: {_ENCODINGS}") from None


def _lines(text: TextIO) -> Iterator[str]:
    for line in iter(lambda: text.readline(_MAX_LINE), ""):
        if len(line) == _MAX_LINE:
            raise DataError(_TOO_WIDE)
        if "\0" in line.strip("\0\n"):
            raise UnicodeError
        yield line


def _rows(lines: Iterable[str], separator: str, line: int = 1) -> Iterator[Row]:
    """A row whose quote is never closed has a length of 0."""
    has_ended = False

    def source() -> Iterator[str]:
        nonlocal has_ended
        yield from (f"{each.strip()}\n" for each in lines) if separator == " " else lines
        has_ended = True

    reader, before = csv.reader(source(), delimiter=separator, skipinitialspace=True), 0
    try:
        for cells in reader:
            yield Row(line + before, cells, separator, length=0 if has_ended else reader.line_num - before)
            before = reader.line_num
    except csv.Error:
        yield Row(line + before, [], separator, length=0)


def _first_row(path: Path, encoding: str | None, separators: str, is_first: Callable[[list[str]], bool]) -> Row | None:
    with _opened(path, encoding) as text:
        readers = list(map(_rows, itertools.tee(_lines(text), len(separators)), separators, strict=True))
        passed: dict[str, list[list[str]]] = {mark: [] for mark in separators}
        for row in filter(None, (next(each, None) for _ in range(TITLE_LINES) for each in readers)):
            if len(cells := [" ".join(cell.split()) for cell in row.cells]) > MAX_COLUMNS:
                raise DataError(_TOO_WIDE)
            if cells and is_first(cells):
                if not row.length:
                    raise DataError(_STRAY_QUOTE, f"line {row.line}")
                return Row(row.line, cells, row.separator, tuple(passed[row.separator]), row.length)
            passed[row.separator].append(cells)
    return None


def first_row(path: Path, encoding: str | None, is_first: Callable[[list[str]], bool]) -> Row | None:
    """The row at which the table begins, under whichever separator makes it so. Spaces are tried last."""

    def is_spaced(cells: list[str]) -> bool:
        return not any(mark in cell for cell in cells for mark in "|;") and is_first(cells)

    return _first_row(path, encoding, _SEPARATORS, is_first) or _first_row(path, encoding, " ", is_spaced)


def _are_alike(one: list[str], other: list[str]) -> bool:
    """Rows agree in where their numbers are, and the pieces of a sentence do not."""
    kinds = [(parse(ours).kind, parse(theirs).kind) for ours, theirs in zip(one, other, strict=True)]
    return kinds.count(("plain", "plain")) >= max(1, sum({*each} == {"plain", "word"} for each in kinds))


def _has_swallowed_rows(cells: list[str], separator: str) -> bool:
    """Whether a cell of several lines is really the end of one row, any whole ones, and the start of another."""
    for place, cell in ((place, cell) for place, cell in enumerate(cells) if "\n" in cell):
        first, *middle, last = (each.split(separator.strip(" ") or None) for each in cell.split("\n"))
        # The two cells that hold the quotes may hold separators too, so the others are counted from the ends.
        after = len(cells) - place - 1
        if len(first) <= after or len(last) <= place:
            continue
        top, bottom = [*cells[:place], *first[len(first) - after :]], [*last[:place], *cells[place + 1 :]]
        has_rows = (
            bool(middle) and all(len(each) >= len(cells) or not any(each) for each in middle) and any(map(any, middle))
        )
        # A quote that was meant to open a cell has closed this one, and its partner is left.
        if (
            has_rows
            or _are_alike(top, bottom)
            or (cell.count('"') == 1 and cell.endswith('"') and len(last) == place + 1)
        ):
            return True
    return False


class _Body:
    """The rows below a header. All must have as many cells as the first, or one of them has slipped."""

    def __init__(self, first: Row, named: int, skips: Skips) -> None:
        self._first, self._named, self._skips = first, named, skips
        self._width: int | None = None

    def by_arrow(self, chunk: str, line: int) -> Block | None:
        """Ten times as quick, for text in which every row is whole and sound."""
        separator, width, content = self._first.separator, len(self._first.cells), chunk.encode()
        if separator == " " or ' "' in chunk or self._width not in (None, width):
            return None
        names = list(map(str, range(width)))
        try:
            table = pyarrow.csv.read_csv(
                pa.BufferReader(content),
                pyarrow.csv.ReadOptions(use_threads=False, block_size=len(content) + 1, column_names=names),
                pyarrow.csv.ParseOptions(delimiter=separator, newlines_in_values=True, ignore_empty_lines=False),
                pyarrow.csv.ConvertOptions(
                    column_types=dict.fromkeys(names, pa.string()), null_values=[""], strings_can_be_null=True
                ),
            )
        except pa.ArrowInvalid:
            return None
        lengths, lines = np.ones(len(table), np.int64), content.count(b"\n")
        if len(table) < lines or "\n" in (table[-1][-1].as_py() or ""):
            lengths += sum(pc.count_substring(each, "\n").fill_null(0).to_numpy() for each in table.columns)
            long = zip(*(each.to_pylist() for each in table.filter(lengths > 1).columns), strict=True)
            if lengths.sum() != lines or any(
                _has_swallowed_rows([each or "" for each in row], separator) for row in long
            ):
                return None
        self._width = width if chunk.strip() else self._width
        return Block(line + lengths.cumsum() - lengths, table)

    def by_rows(self, rows: list[Row]) -> Block:
        kept, width = [row for row in rows if self._is_record(row)], len(self._first.cells)
        padded = (row.cells if len(row.cells) == width else (row.cells + [""] * width)[:width] for row in kept)
        columns = list(zip(*padded, strict=True)) or [()] * width
        return Block.of(
            [row.line for row in kept], (pa.array([cell or None for cell in each], pa.string()) for each in columns)
        )

    def _is_record(self, row: Row) -> bool:
        count, width = len(row.cells), len(self._first.cells)
        if count == self._width and count <= width and row.length == 1:
            return True
        fits = count >= self._named and not "".join(row.cells[width:]).strip() and self._width in (None, count)
        if not row.length or (row.length > 1 and (not fits or _has_swallowed_rows(row.cells, row.separator))):
            raise DataError(_STRAY_QUOTE, f"line {row.line}")
        filled = [each for each in row.cells if each.strip()]
        if fits and filled:
            self._width = count
        elif not filled or self._is_remark(filled, count):
            self._skips.add(NOTE if filled else EMPTY, np.array([row.line]))
            return False
        elif [" ".join(each.lstrip("\ufeff").split()) for each in row.cells] != self._first.cells:
            expected = self._width or width
            fault = "is cut short" if count < expected else "has too many cells; quote any that holds the separator"
            raise DataError(f"a row {fault}", f"line {row.line} has {count} cells, not {expected}")
        return True

    def _is_remark(self, filled: list[str], count: int) -> bool:
        """Such as `(2 rows)`, or `Total,412`."""
        if self._first.separator == " ":
            return filled[0].startswith(("(", "#"))
        is_alone = len(filled) == 1 and parse(filled[0]).kind != "plain"
        is_sentence = filled[0].count(" ") > 1 and 2 * count <= self._named + 1
        return count < self._named and (is_alone or is_sentence or is_summary(filled[0]))


def _through_a_quote(lines: Iterable[str]) -> Iterator[str]:
    for line in itertools.islice(lines, 100):
        yield line.removesuffix("\n") + "\n"
        if line.count('"') % 2:
            return


def blocks(
    path: Path, encoding: str | None, first: Row, is_header: bool, named: int, size: int, skips: Skips
) -> Iterator[Block]:
    """Of about `size` characters. A row needs a cell for each of the `named` columns."""
    body, line = _Body(first, named, skips), first.line + is_header * first.length
    with _opened(path, encoding) as text:
        for _ in itertools.islice(_lines(text), line - 1):
            pass
        while chunk := text.read(size):
            chunk = (chunk + next(_lines(text), "")).removesuffix("\n") + "\n"
            if chunk.count('"') % 2:
                chunk += "".join(_through_a_quote(_lines(text)))
            rows, end = [], line + chunk.count("\n")
            if block := body.by_arrow(chunk, line):
                line = end
                yield block
                continue
            # A quoted cell may still run on past the chunk's end.
            for row in _rows(itertools.chain(io.StringIO(chunk), _lines(text)), first.separator, line):
                rows.append(row)
                if (line := row.line + row.length) >= end:
                    break
            yield body.by_rows(rows)
