"""The Table format: a header, numeric input columns and a column of classes."""

import re
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd

from fedchain.api.source import Source
from fedchain.api.task import MAX_CLASSES
from fedchain.data import delimited
from fedchain.data.examples import Examples
from fedchain.data.schema import Schema, name_key
from fedchain.errors import DataError, listing
from fedchain.tensors import Array

SUFFIX = ".csv"
_NUMBER = r"[-+]?[.,]?\d[\d.,' ]*(e[-+]?\d+)?"


class _Header:
    def __init__(self, path: Path, needed: list[str], width: int = 2) -> None:
        keys = set(map(name_key, needed))

        def is_header(cells: list[str]) -> bool:
            # A title may be one of the names too, but stands alone in its row.
            return len(list(filter(None, cells))) >= min(2, width) and bool(keys & set(map(name_key, cells)))

        row = delimited.first_row(path, is_header)
        found = Counter(name_key(cell) for cell in row.cells if cell) if row else Counter[str]()
        # A file with no header has a record there, so only names that the manifest gives are ever repeated.
        if not row or not keys <= found.keys():
            absent = listing(repr(name) for name in needed if name_key(name) not in found)
            raise DataError(f"no header row has the column {absent}", f"found {listing(row.cells)}" if row else "")
        # The hub learns the columns' names, so a record must never pass for them, even if it holds the label's name.
        numbers = [cell for cell in row.cells if name_key(cell) not in keys and re.fullmatch(_NUMBER, name_key(cell))]
        if numbers and (len(numbers) < 3 or numbers != [str(each) for each in range(len(numbers))]):
            raise DataError(
                f"no header row has the column {needed[0]!r} and names, not numbers, for the others", f"line {row.line}"
            )
        if repeated := [repr(key) for key, times in found.items() if times > 1]:
            raise DataError("two columns have the same name", listing(repeated))
        self.row = row
        self._places = {name_key(cell): place for place, cell in enumerate(row.cells)}

    def place(self, name: str) -> int:
        return self._places[name_key(name)]

    def named(self, names: list[str]) -> dict[int, str]:
        return {self.place(name): repr(name) for name in names}


def read(path: Path, source: Source) -> Examples:
    assert source.label
    path = delimited.find_file(path)
    others = [source.label, *([source.patient] if source.patient else []), *(source.ignore or ())]
    header = _Header(path, others)
    skipped = header.named(others)
    frame = delimited.read_cells(path, header.row, is_header=True, text_columns=skipped)
    for place, name in enumerate(header.row.cells):
        if not name and frame[place].notna().any():
            raise DataError(f"column {place + 1} has no name; remove it, or name it and list it under ignore")
    columns = [name for place, name in enumerate(header.row.cells) if name and place not in skipped]
    if not columns:
        raise DataError("the table has no input columns")

    labels, classes = _number(delimited.words(frame, header.place(source.label), repr(source.label)))
    if name_key(source.label) in map(name_key, classes):
        raise DataError(f"{source.label!r} is a value in its own column: the header is missing, or is repeated")
    if len(classes) > MAX_CLASSES:
        raise DataError(f"column {source.label!r} holds more than {MAX_CLASSES:,} classes")
    records = np.arange(len(frame))
    if source.patient:
        records, _ = _number(delimited.words(frame, header.place(source.patient), repr(source.patient)))
    inputs = delimited.numbers(frame, header.named(columns))
    schema = Schema(format="Table", columns=columns, classes=classes)
    return Examples(schema, inputs, labels, records, names_patients=bool(source.patient))


def _number(words: "pd.Series[str]") -> tuple[Array, list[str]]:
    """Number a column's values in the order of their keys, and give each key's commonest spelling."""
    counts = words.value_counts()
    keys = {str(word): name_key(str(word)) for word in counts.index}
    spellings = {key: word for word, key in reversed(keys.items())}
    numbers = {key: number for number, key in enumerate(sorted(spellings))}
    numbered = words.map({word: numbers[key] for word, key in keys.items()})
    return numbered.to_numpy(np.int64), [spellings[key] for key in numbers]


def read_inputs(path: Path, schema: Schema) -> Examples:
    path = delimited.find_file(path)
    header = _Header(path, schema.columns, len(schema.columns))
    frame = delimited.read_cells(path, header.row, is_header=True)
    inputs = delimited.numbers(frame, header.named(schema.columns))
    return Examples(schema, inputs, np.empty(0, np.int64), np.arange(len(inputs)))


def write(examples: Examples, rows: Array, origin: Path, source: Source, target: Path) -> None:
    frame = pd.DataFrame(examples.inputs[rows], columns=examples.schema.columns)
    frame[source.label] = np.array(examples.schema.classes)[examples.labels[rows]]
    if source.patient:
        frame[source.patient] = examples.records[rows]
    frame.to_csv(target, index=False)
