"""A table's cells, a block of rows at a time, from text, a workbook, Parquet, or a file of SPSS, SAS or Stata."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from fedchain.api.source import Reading
from fedchain.data import delimited
from fedchain.data.blocks import Block, Cells, Skips, records, text_of
from fedchain.data.delimited import Row
from fedchain.data.folders import is_stray
from fedchain.data.missing import missing_codes
from fedchain.data.rows import spans
from fedchain.data.schema import name_key
from fedchain.errors import DataError, listing

_WORKBOOKS, _PARQUET = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), (".parquet", ".pq")
_STATISTICAL = {".sav": "sav", ".zsav": "sav", ".por": "por", ".dta": "dta", ".sas7bdat": "sas7bdat", ".xpt": "xport"}
_SUFFIXES = (".csv", ".tsv", ".csv.gz", ".tsv.gz", *_WORKBOOKS, *_PARQUET, *_STATISTICAL)
_CELLS_AT_ONCE = 2 << 20
# Each block costs some time for each column, so a wide table's blocks are larger.
_LEAST_ROWS = 256
# These kinds are unpacked whole.
MAX_WORKBOOK, MAX_STATISTICAL = 256 << 20, 1 << 30

IsFirst = Callable[[list[str]], bool]
# From whether the first row is a header, how many columns have names, and about how many rows are wanted at once.
_Blocks = Callable[[bool, int, int, Skips], Iterator[Block]]


@dataclass(frozen=True)
class Sheet:
    first: Row
    """Where the table begins."""
    _blocks: _Blocks
    skipped: dict[str, str] = field(default_factory=dict)
    notes: Sequence[str] = ()

    def blocks(self, names: Sequence[str], is_header: bool, skips: Skips) -> Iterator[Block]:
        named = max(place for place, name in enumerate(names, 1) if name)
        blocks, is_empty = self._blocks(is_header, named, max(_LEAST_ROWS, _CELLS_AT_ONCE // len(names)), skips), True
        # A file whose header is no row of its own holds nothing but records.
        for block in records(blocks, self.first.cells if is_header else names, skips) if self.first.line else blocks:
            is_empty = is_empty and not block
            yield block
        if is_empty:
            raise DataError("the file has no rows of data")


def _find_file(path: Path) -> Path:
    if not path.is_dir():
        return path
    tables = sorted(
        each for each in path.iterdir() if each.name.lower().endswith(_SUFFIXES) and not is_stray(each.name)
    )
    if len(tables) != 1:
        raise DataError("the path must be a table, or a folder with just one", listing(each.name for each in tables))
    return tables[0]


def open_sheet(path: Path, reading: Reading, is_first: IsFirst) -> Sheet | None:
    """From the first row that fits."""
    path, encoding = _find_file(path), reading.encoding
    if path.suffix.lower() in _WORKBOOKS:
        return _workbook(path, is_first)
    if path.suffix.lower() in _PARQUET:
        return _parquet(path)
    if path.suffix.lower() in _STATISTICAL:
        return _statistical(path, reading)
    if not (first := delimited.first_row(path, encoding, is_first)):
        return None

    def blocks(is_header: bool, named: int, rows: int, skips: Skips) -> Iterator[Block]:
        return delimited.blocks(path, encoding, first, is_header, named, 6 * rows * len(first.cells), skips)

    return Sheet(first, blocks)


@contextmanager
def _damaged(what: str, *kinds: type[Exception]) -> Iterator[None]:
    try:
        yield
    except kinds as error:
        raise DataError(f"the file is damaged, is locked with a password, or is not {what}", str(error)) from None


def _require_small(path: Path, most: int, what: str) -> None:
    if path.stat().st_size > most:
        raise DataError(f"{what} may be at most {most >> 20:,} MiB; save it as CSV or Parquet")


def _typed(values: Sequence[object]) -> Cells:
    """Numbers if all are, and otherwise text."""
    if set(map(type, cells := [None if each == "" else each for each in values])) <= {float, int, type(None)}:
        return pa.array(np.array(cells, np.float64), from_pandas=True)
    return pa.array([text_of(each) or None for each in cells], pa.string())


def _workbook(path: Path, is_first: IsFirst) -> Sheet | None:
    from python_calamine import CalamineError, CalamineWorkbook

    _require_small(path, MAX_WORKBOOK, "a workbook")
    with _damaged("a workbook", CalamineError), CalamineWorkbook.from_path(path) as book:
        pages = {
            name: book.get_sheet_by_name(name, load_merged_cells=False).to_python(skip_empty_area=False)
            for name in book.sheet_names
        }
    firsts = {}
    for name, rows in pages.items():
        tops = [[" ".join(text_of(cell).split()) for cell in row] for row in rows[: delimited.TITLE_LINES]]
        if line := next((line for line, cells in enumerate(tops, 1) if is_first(cells)), None):
            firsts[name] = Row(line, tops[line - 1], above=tuple(tops[: line - 1]))
    # A sheet that explains the columns names them too, but is narrower.
    fitting, widest = set(firsts), max((len(each.cells) for each in firsts.values()), default=0)
    firsts = {name: each for name, each in firsts.items() if len(each.cells) == widest}
    if len(firsts) > 1:
        raise DataError("several sheets hold such a table; keep one, or join them", listing(firsts))
    if not firsts:
        return None
    ((chosen, first),) = firsts.items()

    def blocks(is_header: bool, _: int, step: int, __: Skips) -> Iterator[Block]:
        for start in range(first.line - (not is_header), len(pages[chosen]), step):
            rows = pages[chosen][start : start + step]
            yield Block.of(start + 1 + np.arange(len(rows)), map(_typed, zip(*rows, strict=True)))

    others = {
        f"the sheet {name}": "a wider sheet holds the table" if name in fitting else "it has no such table"
        for name, rows in pages.items()
        if rows and name != chosen
    }
    return Sheet(first, blocks, others)


def _decoded(cells: Cells) -> Cells:
    if pa.types.is_dictionary(cells.type):
        return cells.dictionary_decode()
    if isinstance(cells.type, pa.BaseExtensionType):
        return _typed(cells.to_pylist())
    return cells.cast(pa.string()) if pa.types.is_null(cells.type) else cells


def _parquet(path: Path) -> Sheet:
    from pyarrow import parquet

    with _damaged("Parquet", pa.ArrowException):
        # pandas saves its row numbers under such names.
        fields = [each for each in parquet.read_schema(path) if not each.name.startswith("__index_level_")]
    if nested := [repr(each.name) for each in fields if pa.types.is_nested(each.type)]:
        raise DataError(f"the column {listing(nested)} holds lists or records, and must be taken out")
    names = [each.name for each in fields]

    def blocks(_: bool, __: int, step: int, ___: Skips) -> Iterator[Block]:
        start = 1
        with _damaged("Parquet", pa.ArrowException), parquet.ParquetFile(path) as file:
            for batch in file.iter_batches(step, columns=names):
                yield Block.of(np.arange(start, start := start + len(batch)), map(_decoded, batch.columns))

    return Sheet(Row(0, [each.strip() for each in names]), blocks)


def _with_value_labels(values: Any, labels: dict[Any, str], missing: set[str]) -> Cells:
    """A scale that has words only for its ends, or for its missing codes, stays numbers."""
    codes = (
        {each for each in values.dropna().unique().tolist() if name_key(text_of(each)) not in missing}
        if labels
        else set()
    )
    named, bare = codes & labels.keys(), codes - labels.keys()
    if len(named) <= len(bare) or any(min(named) < each < max(named) for each in bare):
        return _decoded(pa.array(values, from_pandas=True))
    # A code that is declared missing stays a code, so that it is found.
    words = values.map(lambda code: labels[code] if code in named else text_of(code), na_action="ignore")
    return pa.array(words, pa.string(), from_pandas=True)


def _statistical(path: Path, reading: Reading) -> Sheet:
    """The values that the file itself declares missing are gaps."""
    import pyreadstat

    _require_small(path, MAX_STATISTICAL, "a file of SPSS, SAS or Stata")
    kind = _STATISTICAL[path.suffix.lower()]
    try:
        with _damaged("of SPSS, SAS or Stata", pyreadstat.ReadstatError, pyreadstat.PyreadstatError, OverflowError):
            options = {"encoding": reading.encoding} if reading.encoding and kind != "por" else {}
            frame, about = getattr(pyreadstat, f"read_{kind}")(str(path), **options)
    except UnicodeError:
        raise DataError("the file's text is not in the encoding that it states: set encoding, such as cp1252") from None
    labels, codes = about.variable_value_labels, missing_codes(reading)

    columns, notes = [], []
    for name in frame:
        missing = {name_key(each) for key in ("*", name_key(name)) for each in codes.get(key, ())}
        own = {code: word for code, word in labels.get(name, {}).items() if name_key(text_of(code)) not in missing}
        columns.append(_with_value_labels(frame[name], own, missing))
        is_numbers = pa.types.is_floating(columns[-1].type) or pa.types.is_integer(columns[-1].type)
        if worded := [
            f"{text_of(code)} ({word})" for code, word in own.items() if is_numbers and (frame[name] == code).any()
        ]:
            notes.append(f"in the column {name!r}, {listing(worded)} is read as a number, unless missing lists it")
    whole = Block.of(1 + np.arange(len(frame)), columns)

    def blocks(_: bool, __: int, step: int, ___: Skips) -> Iterator[Block]:
        return (Block(whole.lines[span], whole.table[span]) for span in spans(len(whole), step))

    return Sheet(Row(0, list(frame.columns)), blocks, notes=notes)
