"""CSV as people save it: any usual separator, decimal commas, a title above the table, empty rows, gzip."""

import csv
import gzip
import io
import itertools
import re
import warnings
import zlib
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TextIO

import numpy as np
import pandas as pd

from fedchain.errors import DataError, listing
from fedchain.tensors import Array

MAX_COLUMNS = 100_000
_SEPARATORS = ",;\t|"
_TITLE_LINES = 50
_MAX_LINE = 4 << 20
_LARGEST = 1e30
# 1,234 is either a little over one, or over a thousand.
_THOUSANDS = r"[-+]?[1-9]\d{0,2},\d{3}"
# Marks that can only be for thousands: spaces, apostrophes, or one that a different decimal mark follows.
_GROUPED = re.compile(r"^[-+]?\d{1,3}(?:(?:([ '])\d{3})+(?:[.,]\d+)?|(?:([.,])\d{3})+(?!\2)[.,]\d+)$")


@dataclass(frozen=True)
class Row:
    line: int
    separator: str
    cells: list[str]


def find_file(path: Path) -> Path:
    if not path.is_dir():
        return path
    tables = sorted(each for each in path.glob("[!.]*") if each.name.lower().endswith((".csv", ".tsv", ".csv.gz")))
    if len(tables) != 1:
        raise DataError("the path must be a CSV file, or a folder with just one", listing(each.name for each in tables))
    return tables[0]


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
        raise DataError("a row has too many cells, or an unclosed quote", str(error).strip()) from None


def first_row(path: Path, is_first: Callable[[list[str]], bool]) -> Row | None:
    """The row at which the table begins, under whichever separator makes it so."""
    with _opened(path) as text:
        for number, line in enumerate(itertools.islice(iter(lambda: text.readline(_MAX_LINE), ""), _TITLE_LINES), 1):
            splits = [next(csv.reader([line], delimiter=each, skipinitialspace=True)) for each in _SEPARATORS]
            rows = [
                Row(number, each, [cell.strip() for cell in cells])
                for each, cells in zip(_SEPARATORS, splits, strict=True)
            ]
            if len(line) == _MAX_LINE or max(map(len, splits)) > MAX_COLUMNS:
                raise DataError(f"a row may have at most {MAX_COLUMNS:,} columns and {_MAX_LINE >> 20} MiB")
            # Decimal commas make the comma look like a separator, so any other that fits comes first.
            if fitting := [row for row in reversed(rows) if is_first(row.cells)]:
                return fitting[0]
    return None


def read_cells(path: Path, first: Row, is_header: bool, text_columns: Collection[int] = ()) -> pd.DataFrame:
    """The rows that are not empty, indexed by line number, with columns numbered from 0."""
    above = first.line if is_header else first.line - 1
    with _opened(path) as text, warnings.catch_warnings():
        warnings.simplefilter("error", pd.errors.ParserWarning)
        warnings.simplefilter("ignore", pd.errors.DtypeWarning)
        frame = pd.read_csv(
            text,
            sep=first.separator,
            skiprows=above,
            names=range(len(first.cells)),
            index_col=False,
            dtype=dict.fromkeys(text_columns, str),
            keep_default_na=False,
            na_values=[""],
            skipinitialspace=True,
            skip_blank_lines=False,
        )
    frame.index += above + 1
    frame = frame.dropna(how="all")
    if frame.empty:
        raise DataError("the file has no rows of data")
    return frame


def numbers(frame: pd.DataFrame, names: dict[int, str]) -> Array:
    """The named columns as finite float32, or an error that names the first cell that is not."""
    cells = frame[list(names)]
    texts = {column: _tidied(cells[column]) for column in names if cells[column].dtype.kind not in "iuf"}
    if _has_decimal_commas(texts, names):
        for column in sorted(names.keys() - texts.keys()):
            _refuse(cells[column], cells[column] % 1 > 0, names[column], "mixes decimal points with decimal commas")
        for column, text in texts.items():
            _refuse(
                text, text.str.contains(".", regex=False), names[column], "mixes decimal points with decimal commas"
            )
        texts = {column: text.str.replace(",", ".") for column, text in texts.items()}
    values = np.empty(cells.shape, np.float32)
    for place, (column, name) in enumerate(names.items()):
        parsed = pd.to_numeric(texts[column], errors="coerce") if column in texts else cells[column]
        if not (usable := parsed.abs() <= _LARGEST).all():
            _refuse(cells[column], cells[column].isna(), name, "has an empty cell, or a row is cut short")
            _refuse(cells[column], ~usable, name, "holds NaN, infinity or text, where only numbers are read so far")
        values[:, place] = parsed
    return values


def _tidied(cells: "pd.Series") -> "pd.Series[str]":
    text = cells.astype(str).str.normalize("NFKC").str.strip()
    return text.str.replace(_GROUPED, lambda number: number[0].replace(number[1] or number[2], ""), regex=True)


def _has_decimal_commas(texts: dict[int, "pd.Series[str]"], names: dict[int, str]) -> bool:
    with_comma = {column: text[text.str.fullmatch(r"[-+]?\d*,\d+([eE][-+]?\d+)?")] for column, text in texts.items()}
    if any(not cells.str.fullmatch(_THOUSANDS).all() for cells in with_comma.values()):
        return True
    for column, cells in with_comma.items():
        _refuse(
            cells, cells.notna(), names[column], "has commas that could be decimals or thousands; use plain numbers"
        )
    return False


def _refuse(cells: "pd.Series", faulty: "pd.Series", name: str, fault: str) -> None:
    if faulty.any():
        line, cell = next(iter(cells[faulty].items()))
        value = "" if pd.isna(cell) else f": {str(cell)!r:.60}"
        raise DataError(f"column {name} {fault}", f"line {line}{value}")


def words(frame: pd.DataFrame, column: int, name: str) -> "pd.Series[str]":
    """A text column with no gaps."""
    text = frame[column].str.strip()
    _refuse(
        text,
        text.isna() | text.str.casefold().isin(["", "nan", "na", "n/a", "null", "?"]),
        name,
        "has a missing value, or a row is cut short",
    )
    return text
