"""A table's cells, a block of rows at a time, from CSV, a workbook or Parquet."""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import pandas as pd

from fedchain.data import delimited
from fedchain.data.delimited import Row
from fedchain.data.folders import is_stray
from fedchain.errors import DataError, listing

_WORKBOOKS, _PARQUET = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), (".parquet", ".pq")
_SUFFIXES = (".csv", ".tsv", ".csv.gz", ".tsv.gz", *_WORKBOOKS, *_PARQUET)
_CELLS_AT_ONCE = 2 << 20
# A workbook is unpacked whole.
MAX_WORKBOOK = 256 << 20

IsFirst = Callable[[list[str]], bool]


@dataclass(frozen=True)
class Sheet:
    first: Row
    """Where the table begins."""
    _frames: Callable[[bool, Collection[int], int], Iterator[pd.DataFrame]]
    skipped: dict[str, str] = field(default_factory=dict)

    def frames(self, is_header: bool, text_columns: Collection[int] = ()) -> Iterator[pd.DataFrame]:
        """The rows that are not empty, indexed by line number, with columns numbered from 0."""
        is_empty = True
        for frame in self._frames(is_header, text_columns, max(1, _CELLS_AT_ONCE // len(self.first.cells))):
            if not (frame := frame.dropna(how="all")).empty:
                is_empty = False
                yield frame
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


def open_sheet(path: Path, is_first: IsFirst) -> Sheet | None:
    """From the first row that fits."""
    path = _find_file(path)
    if path.suffix.lower() in _WORKBOOKS:
        return _workbook(path, is_first)
    if path.suffix.lower() in _PARQUET:
        return _parquet(path)
    first = delimited.first_row(path, is_first)
    return Sheet(first, partial(delimited.frames, path, first)) if first else None


@contextmanager
def _damaged(kind: type[Exception], what: str) -> Iterator[None]:
    try:
        yield
    except kind as error:
        raise DataError(f"the file is damaged, is locked with a password, or is not {what}", str(error)) from None


def _workbook(path: Path, is_first: IsFirst) -> Sheet | None:
    from python_calamine import CalamineError, CalamineWorkbook

    if path.stat().st_size > MAX_WORKBOOK:
        raise DataError(f"a workbook may be at most {MAX_WORKBOOK >> 20} MiB; save it as CSV or Parquet")
    with _damaged(CalamineError, "a workbook"), CalamineWorkbook.from_path(path) as book:
        pages = {
            name: book.get_sheet_by_name(name, load_merged_cells=False).to_python(skip_empty_area=False)
            for name in book.sheet_names
        }
    firsts = {}
    for name, rows in pages.items():
        tops = [
            [" ".join(str(cell).split()).removesuffix(".0") for cell in row] for row in rows[: delimited.TITLE_LINES]
        ]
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

    def frames(is_header: bool, _: Collection[int], step: int) -> Iterator[pd.DataFrame]:
        for start in range(first.line - (not is_header), len(pages[chosen]), step):
            frame = pd.DataFrame(pages[chosen][start : start + step], dtype=object)
            frame.index += start + 1
            yield frame.mask(frame == "").infer_objects()

    others = {
        f"the sheet {name}": "a wider sheet holds the table" if name in fitting else "it has no such table"
        for name, rows in pages.items()
        if rows and name != chosen
    }
    return Sheet(first, frames, others)


def _parquet(path: Path) -> Sheet:
    from pyarrow import ArrowException, parquet, types

    with _damaged(ArrowException, "Parquet"):
        # pandas saves its row numbers under such names.
        fields = [each for each in parquet.read_schema(path) if not each.name.startswith("__index_level_")]
    if nested := [repr(each.name) for each in fields if types.is_nested(each.type)]:
        raise DataError(f"the column {listing(nested)} holds lists or records, and must be taken out")
    names = [each.name for each in fields]

    def frames(_: bool, __: Collection[int], step: int) -> Iterator[pd.DataFrame]:
        start = 1
        with _damaged(ArrowException, "Parquet"), parquet.ParquetFile(path) as file:
            for batch in file.iter_batches(step, columns=names):
                frame = batch.to_pandas(ignore_metadata=True, integer_object_nulls=True)
                yield frame.set_axis(range(len(names)), axis=1).set_axis(range(start, start := start + len(frame)))

    return Sheet(Row(0, [each.strip() for each in names]), frames)
