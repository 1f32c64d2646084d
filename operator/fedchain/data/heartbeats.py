"""The Heartbeats format: 187 samples and a class in each row."""

import re
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fedchain.api.source import Reading, Source
from fedchain.data import table
from fedchain.data.cells import Values
from fedchain.data.examples import Examples
from fedchain.data.formats import Needs
from fedchain.data.headers import Header
from fedchain.data.rows import RowSpool, rows_in_a_block, spans
from fedchain.data.schema import ECG_CLASSES, Schema, name_key
from fedchain.data.schema import HEARTBEAT_SAMPLES as SAMPLES
from fedchain.data.sheets import open_sheet
from fedchain.errors import DataError, listing
from fedchain.tensors import Array

SUFFIX = ".csv"
_SCHEMA = Schema(format="Heartbeats", classes=ECG_CLASSES)
_CLASS_OF = {key: number for number, name in enumerate(ECG_CLASSES) for key in (str(number), name_key(name))}
# More cells than any title has, and few enough that a first row cut short is not taken for one.
_LEAST_CELLS = 10


def _header(path: Path) -> Header:
    """Columns that have no names get their numbers."""
    if not (sheet := open_sheet(path, lambda cells: len(list(filter(None, cells))) >= _LEAST_CELLS)):
        raise DataError(f"a row must have {SAMPLES} samples and a class", "the first has too few cells")
    cells = sheet.first.cells
    values = pd.to_numeric(pd.Series(cells).str.replace(",", "."), errors="coerce")
    # Names, or the column numbers that pandas writes.
    if values.isna().all() or (values.diff() == 1).sum() >= SAMPLES - 1:
        return Header(sheet, [f"#{cell}" if cell.isdigit() else cell for cell in cells])
    width = max(place for place, cell in enumerate(cells, 1) if cell)
    return Header(sheet, [f"#{place + 1}" if place < width else "" for place in range(len(cells))], False)


def _in_time_order(names: list[str]) -> list[str]:
    """Where they differ only in a number, those first and in its order; and then the others."""
    stems = [re.sub(r"\d+", "0", name, count=1) for name in names]
    ((stem, count),) = Counter(stems).most_common(1)
    if count < SAMPLES:
        return names
    alike = [name for name, each in zip(names, stems, strict=True) if each == stem]
    return sorted(alike, key=lambda name: int(re.findall(r"\d+", name)[0])) + [
        name for name in names if name not in alike
    ]


def _require_samples(count: int) -> None:
    if count != SAMPLES:
        advice = "; name any other column in patient or ignore" * (count > SAMPLES)
        raise DataError(f"a row must have {SAMPLES} samples and a class{advice}", f"the first has {count} samples")


def read(path: Path, source: Source, needs: Needs) -> Examples:
    header, others = _header(path), [*filter(None, [source.label, source.patient]), *(source.ignore or ())]
    apart = header.having(others).named(others)
    names = _in_time_order([name for place, name in enumerate(header.names) if name and place not in apart])
    label = source.label or names.pop()
    _require_samples(len(names))
    examples, values = table.read_under(header, source, label, needs, names)
    values.require_numbers()
    if strange := [repr(name) for name in examples.schema.classes if name_key(name) not in _CLASS_OF]:
        raise DataError(f"a label must be a class from 0 to 4, or one of {listing(ECG_CLASSES)}", listing(strange))
    numbers = np.array([_CLASS_OF[name_key(name)] for name in examples.schema.classes])
    return replace(examples, schema=_SCHEMA, labels=numbers[examples.labels])


def read_inputs(path: Path, schema: Schema) -> Examples:
    """One more numbered column must be the class, or nothing says which of them is not a sample."""
    header, spool = _header(path), RowSpool(None)
    names = _in_time_order(list(filter(None, header.having(()).names)))
    numbered = [name for name in names[SAMPLES:] if name.startswith("#")]
    _require_samples(min(SAMPLES, len(names)) + len(numbered[1:]))
    values = Values(header, names[:SAMPLES], Reading(format="Heartbeats"))
    for frame in header.sheet.frames(header.is_in_file):
        last = frame[header.place(numbered[0])].dropna().unique() if numbered else []
        _require_samples(SAMPLES + any(name_key(str(each)) not in _CLASS_OF for each in last))
        spool.add(values.read(frame))
    values.require_numbers()
    values.finish()
    return Examples(_SCHEMA, inputs := spool.finish(), np.empty(0, np.int64), np.arange(len(inputs)))


def write(examples: Examples, rows: Array, source: Source, target: Path) -> dict[str, Any]:
    for span in spans(len(rows), rows_in_a_block(examples.inputs.shape)):
        frame = pd.DataFrame(examples.inputs[rows[span]]).assign(label=examples.labels[rows[span]])
        if source.patient:
            frame["patient"] = examples.records[rows[span]]
        frame.to_csv(target, index=False, mode="a", header=bool(source.patient and not span.start))
    return {"patient": "patient" if source.patient else None}
