"""The Heartbeats format: 187 samples and a class in each row."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from fedchain.api.source import Reading, Source
from fedchain.data import table
from fedchain.data.blocks import Block, distinct
from fedchain.data.cells import parse
from fedchain.data.examples import Examples
from fedchain.data.formats import Needs
from fedchain.data.headers import Header
from fedchain.data.rows import rows_in_a_block, spans
from fedchain.data.schema import ECG_CLASSES, Schema, name_key
from fedchain.data.schema import HEARTBEAT_SAMPLES as SAMPLES
from fedchain.data.sheets import open_sheet
from fedchain.data.values import Values
from fedchain.errors import DataError, listing
from fedchain.tensors import Array

SUFFIX = ".csv"
_SCHEMA = Schema(format="Heartbeats", classes=ECG_CLASSES)
_CLASS_OF = {key: number for number, name in enumerate(ECG_CLASSES) for key in (str(number), name_key(name))}
# More cells than any title has, and few enough that a first row cut short is not taken for one.
_LEAST_CELLS = 10


def _header(path: Path, reading: Reading) -> Header:
    """Columns that have no names get their numbers."""
    if not (sheet := open_sheet(path, reading, lambda cells: len(list(filter(None, cells))) >= _LEAST_CELLS)):
        raise DataError(f"a row must have {SAMPLES} samples and a class", "the first has too few cells")
    cells = sheet.first.cells
    values = np.array([np.fmax(*each.readings) if each.kind == "plain" else np.nan for each in map(parse, cells)])
    # Names, or the column numbers that pandas writes.
    if np.isnan(values).all() or (np.diff(values) == 1).sum() >= SAMPLES - 1:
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
    header = _header(path, source.reading)
    others = [*filter(None, [source.label, source.patient]), *(source.ignore or ())]
    names = _in_time_order(header.having(others).others(others))
    label = source.label or names.pop()
    _require_samples(len(names))
    examples = table.read_under(header, source, label, needs, names)
    if strange := [repr(name) for name in examples.schema.classes if name_key(name) not in _CLASS_OF]:
        raise DataError(f"a label must be a class from 0 to 4, or one of {listing(ECG_CLASSES)}", listing(strange))
    numbers = np.array([_CLASS_OF[name_key(name)] for name in examples.schema.classes])
    return replace(examples, schema=_SCHEMA, labels=numbers[examples.labels])


def read_inputs(path: Path, schema: Schema, keep: Sequence[str] = ()) -> Examples:
    """One more numbered column must be the class, or nothing says which of them is not a sample."""
    reading = schema.reading or Reading(format="Heartbeats")
    header = _header(path, reading)
    names = _in_time_order(header.others([*keep, *filter(None, [reading.patient])]))
    numbered = [name for name in names[SAMPLES:] if name.startswith("#")]
    _require_samples(min(SAMPLES, len(names)) + len(numbered[1:]))

    def require_classes(block: Block) -> None:
        last = filter(None, distinct(block[header.place(numbered[0])])[0] if numbered else [])
        _require_samples(SAMPLES + any(name_key(each) not in _CLASS_OF for each in last))

    values = Values(header, names[:SAMPLES], reading, are_samples=True)
    return replace(table.read_rows(header, values, reading, keep, require_classes), schema=_SCHEMA)


def write(examples: Examples, rows: Array, source: Source, target: Path) -> dict[str, Any]:
    import pandas as pd

    for span in spans(len(rows), rows_in_a_block(examples.inputs.shape)):
        frame = pd.DataFrame(examples.inputs[rows[span]]).assign(label=examples.labels[rows[span]])
        if source.patient:
            frame[source.patient] = examples.records[rows[span]]
        has_header, encoding = bool(source.patient and not span.start), source.encoding
        frame.to_csv(target, index=False, mode="a", header=has_header, encoding=encoding, decimal=source.decimal or ".")
    return {"patient": source.patient, "encoding": source.encoding, "decimal": source.decimal}
