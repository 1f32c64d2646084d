"""CSV as people save it: any usual separator, decimal commas, a title above the table, empty rows, gzip."""

import csv
import gzip
import io
import itertools
import warnings
import zlib
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TextIO

import pandas as pd

from fedchain.errors import DataError

MAX_COLUMNS = 100_000
# Decimal commas make the comma look like a separator, so any other that fits comes first.
_SEPARATORS = "|\t;,"
TITLE_LINES = 50
_MAX_LINE = 4 << 20
# Under the wrong separator, a whole line is one cell.
csv.field_size_limit(_MAX_LINE)
_TOO_WIDE = f"a row may have at most {MAX_COLUMNS:,} columns and {_MAX_LINE >> 20} MiB"
_RAGGED = "a row has too many cells, or an unclosed quote"


@dataclass(frozen=True)
class Row:
    line: int
    cells: list[str]
    separator: str = ""
    above: tuple[list[str], ...] = ()


@contextmanager
def _opened(path: Path) -> Iterator[TextIO]:
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as stream:
            yield io.TextIOWrapper(stream, encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise DataError("the file is not UTF-8 text; save it as CSV UTF-8") from None
    except (EOFError, gzip.BadGzipFile, zlib.error):
        raise DataError("the gzip file is truncated or damaged") from None
    except (csv.Error, pd.errors.ParserError, pd.errors.ParserWarning) as error:
        raise DataError(_RAGGED, str(error).strip()) from None


def _lines(text: TextIO) -> Iterator[str]:
    for line in iter(lambda: text.readline(_MAX_LINE), ""):
        if len(line) == _MAX_LINE:
            raise DataError(_TOO_WIDE)
        yield line


def first_row(path: Path, is_first: Callable[[list[str]], bool]) -> Row | None:
    """The row at which the table begins, under whichever separator makes it so. A quoted cell may span lines."""
    with _opened(path) as text:
        copies = zip(_SEPARATORS, itertools.tee(_lines(text), len(_SEPARATORS)), strict=True)
        readers = {mark: csv.reader(lines, delimiter=mark, skipinitialspace=True) for mark, lines in copies}
        passed: dict[str, list[list[str]]] = {mark: [] for mark in readers}
        for number, mark in itertools.product(range(1, TITLE_LINES + 1), readers):
            cells = [" ".join(cell.split()) for cell in next(readers[mark], [])]
            if len(cells) > MAX_COLUMNS:
                raise DataError(_TOO_WIDE)
            if cells and is_first(cells):
                return Row(number, cells, mark, tuple(passed[mark]))
            passed[mark].append(cells)
    return None


def frames(path: Path, first: Row, is_header: bool, text_columns: Collection[int], step: int) -> Iterator[pd.DataFrame]:
    """So many rows at a time, indexed by line number, with columns numbered from 0."""
    above, width = first.line if is_header else first.line - 1, len(first.cells)
    with _opened(path) as text:
        # pandas lets the first row of a chunk run over in silence, so a column is kept for what does.
        chunks = pd.read_csv(
            text,
            sep=first.separator,
            skiprows=above,
            names=range(width + 1),
            index_col=False,
            # Where semicolons are the custom, a point can mark thousands, which only the text shows.
            dtype=str if first.separator == ";" else dict.fromkeys(text_columns, str),
            keep_default_na=False,
            na_values=[""],
            skipinitialspace=True,
            skip_blank_lines=False,
            chunksize=step,
            low_memory=False,
        )
        while (frame := _next(chunks)) is not None:
            frame.index += above + 1
            if len(ragged := frame.index[frame[width].notna()]):
                raise DataError(_RAGGED, f"line {ragged[0]}")
            yield frame.iloc[:, :width]


def _next(chunks: Iterator[pd.DataFrame]) -> pd.DataFrame | None:
    with warnings.catch_warnings():
        warnings.simplefilter("error", pd.errors.ParserWarning)
        return next(chunks, None)
