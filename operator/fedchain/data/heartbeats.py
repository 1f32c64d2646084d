"""The Heartbeats format: 187 samples and a class from 0 to 4 in each row."""

from pathlib import Path

import numpy as np
import pandas as pd

from fedchain.api.source import Source
from fedchain.data import delimited
from fedchain.data.examples import Examples
from fedchain.data.schema import ECG_CLASSES, Schema
from fedchain.data.schema import HEARTBEAT_SAMPLES as SAMPLES
from fedchain.errors import DataError
from fedchain.tensors import Array

SUFFIX = ".csv"
_SCHEMA = Schema(format="Heartbeats", classes=ECG_CLASSES)
# More cells than any title has, and few enough that a first row cut short is not taken for one.
_LEAST_CELLS = 10


def _rows(path: Path, least: int) -> tuple[pd.DataFrame, Array]:
    path = delimited.find_file(path)
    first = delimited.first_row(path, lambda cells: len(list(filter(None, cells))) >= _LEAST_CELLS)
    width = max(place for place, cell in enumerate(first.cells, 1) if cell) if first else 0
    if not first or not least <= width <= SAMPLES + 1:
        raise DataError(f"a row must have {SAMPLES} samples and a class", f"the first has {width or 'too few'} cells")
    frame = delimited.read_cells(path, first, _is_header(first.cells[:SAMPLES]))
    return frame, delimited.numbers(frame, {place: str(place + 1) for place in range(SAMPLES)})


def _is_header(cells: list[str]) -> bool:
    """Names, or the column numbers that pandas writes."""
    values = pd.to_numeric(pd.Series(cells).str.replace(",", "."), errors="coerce")
    return bool(values.isna().all() or (values.diff()[1:] == 1).all())


def read(path: Path, source: Source) -> Examples:
    frame, inputs = _rows(path, SAMPLES + 1)
    labels = delimited.numbers(frame, {SAMPLES: str(SAMPLES + 1)})[:, 0]
    if (strange := ~np.isin(labels, range(len(ECG_CLASSES)))).any():
        raise DataError("the last column must be a class from 0 to 4", f"line {frame.index[strange][0]}")
    return Examples(_SCHEMA, inputs, labels.astype(np.int64), np.arange(len(inputs)))


def read_inputs(path: Path, schema: Schema) -> Examples:
    _, inputs = _rows(path, SAMPLES)
    return Examples(_SCHEMA, inputs, np.empty(0, np.int64), np.arange(len(inputs)))


def write(examples: Examples, rows: Array, origin: Path, source: Source, target: Path) -> None:
    table = np.column_stack([examples.inputs[rows], examples.labels[rows]])
    np.savetxt(target, table, fmt="%.9g", delimiter=",")
