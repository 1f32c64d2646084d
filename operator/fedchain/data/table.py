"""The Table format: named columns of numbers and categories, and a column of classes."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fedchain.api.source import Reading, Source
from fedchain.data.cells import Values, names_in
from fedchain.data.examples import Examples
from fedchain.data.formats import Needs
from fedchain.data.headers import Header, NoHeader
from fedchain.data.identifiers import may_be_row_number, patient_key
from fedchain.data.naming import Labels, hashed
from fedchain.data.repeats import likely_patients
from fedchain.data.rows import RowSpool, rows_in_a_block, spans
from fedchain.data.schema import Layout, Schema, name_key
from fedchain.errors import DataError
from fedchain.tensors import Array

SUFFIX = ".csv"
_ROUNDED = re.compile(r"\d[.,]\d{1,6}E\+\d\d")
_ROW_NUMBERS = {"column 1": "it has no name, and holds row numbers"}


def _frames(header: Header, text_columns: list[int], skipped: dict[str, str]) -> Iterator[pd.DataFrame]:
    for frame in header.sheet.frames(header.is_in_file, text_columns):
        for place in (place for place, name in enumerate(header.names) if not name and frame[place].notna().any()):
            numbers = pd.to_numeric(frame[place], errors="coerce")
            if place or not numbers.is_unique or not (numbers % 1 == 0).all():
                raise DataError(f"column {place + 1} has no name; remove it, or name it and list it under ignore")
            skipped |= _ROW_NUMBERS
        yield frame


def read_under(
    header: Header, source: Source, label: str, needs: Needs, order: list[str] | None = None
) -> tuple[Examples, Values]:
    others = [label, *([source.patient] if source.patient else []), *(source.ignore or ())]
    apart, skipped = (
        header.having([*others, *(source.categories or ()), *(source.include or ())]).named(others),
        dict(header.sheet.skipped),
    )
    header.having(name for name in source.missing or () if name != "*")
    columns = order or [name for place, name in enumerate(header.names) if name and place not in apart]
    if not columns:
        raise DataError("the table has no input columns")
    layout = Layout(format="Table", columns=columns).without([] if order else needs.identifiers_among(columns, source))
    columns = layout.columns
    values = Values(header, columns, source)
    unused = [] if source.patient else [*layout.left_out, *(source.ignore or ())]
    key, hints = list(header.named(patient_key(unused))), list(header.named(unused if needs.guesses_patients else []))
    inputs, labels, patients, hinted = RowSpool(needs.cache.folder), Labels(source.relabel), [], []
    for frame in _frames(header, [*apart, *header.named(layout.left_out), *values.text_columns], skipped):
        distinct, places = names_in(frame[header.place(label)], label)
        if name_key(label) in map(name_key, distinct):
            raise DataError(f"{label!r} is a value in its own column: the header is missing, or is repeated")
        labels.add(distinct, places)
        if source.patient:
            distinct, places = names_in(frame[header.place(source.patient)], source.patient)
            if rounded := next(filter(_ROUNDED.fullmatch, distinct), None):
                raise DataError(f"a spreadsheet has rounded column {source.patient!r}; save it as text", rounded)
            patients.append(hashed(distinct)[places])
        elif key:
            hashes = pd.util.hash_pandas_object(frame[key].astype(str), index=False).to_numpy().view(np.int64)
            patients.append(np.where(frame[key].isna().all(axis=1), frame.index, hashes))
        if hints:
            hinted.append(frame[hints])
        inputs.add(values.read(frame))
    (numbers, classes), (words, missing) = labels.finish(), values.finish()
    schema = Schema(
        format="Table",
        columns=columns,
        categories=[each for each in columns if each in words],
        left_out=layout.left_out,
        classes=classes,
    )
    examples = Examples(
        schema, inputs.finish(), numbers, np.arange(len(numbers)), False, words, missing, skipped=skipped
    )
    named = examples.of_patients(np.concatenate(patients)) if patients else examples
    if source.patient:
        return named, values
    # A key that never repeats adds nothing, and one that never differs has been blanked.
    if 1 < named.patients < len(named):
        return named if needs.finds_patients else replace(examples, identities=named.identities), values
    is_one_row_each = named.patients == len(named) and not all(may_be_row_number(header.names[each]) for each in key)
    return examples if is_one_row_each or not needs.guesses_patients else _with_likely_patients(
        examples, hinted
    ), values


def _with_likely_patients(examples: Examples, unused: list[pd.DataFrame]) -> Examples:
    """A patient's name is text, or is not an input, or comes first."""
    codes = [pd.factorize(cells)[0] for _, cells in pd.concat(unused).items()] if unused else []
    table = np.column_stack(
        [*(np.where(each < 0, np.nan, each).astype(np.float32) for each in codes), examples.inputs[:]]
    )
    text = (len(codes) + examples.schema.columns.index(name) for name in examples.schema.categories)
    patients = likely_patients(table, [*range(len(codes) + 1), *text])
    return examples if patients is None else examples.of_patients(patients)


def read(path: Path, source: Source, needs: Needs) -> Examples:
    assert source.label
    header = Header.given(path, source.columns) if source.columns else Header.found(path, [source.label])
    return read_under(header, source, source.label, needs)[0]


def _header_for(path: Path, schema: Schema, all_columns: list[str] | None) -> Header:
    """A file with no header has the columns that the model was trained from, or its inputs alone."""
    try:
        return Header.found(path, schema.columns, len(schema.columns))
    except NoHeader:
        if not all_columns:
            raise
    try:
        return Header.given(path, all_columns)
    except DataError:
        return Header.given(path, schema.columns)


def read_inputs(path: Path, schema: Schema) -> Examples:
    reading = schema.reading or Reading(format="Table")
    header, spool = _header_for(path, schema, reading.columns), RowSpool(None)
    values = Values(header, schema.columns, reading)
    for frame in header.sheet.frames(header.is_in_file, values.text_columns):
        spool.add(values.read(frame))
    (words, missing), inputs = values.finish(), spool.finish()
    own = Schema(format="Table", columns=schema.columns, categories=list(words), classes=[])
    found = Examples(own, inputs, np.empty(0, np.int64), np.arange(len(inputs)), False, words, missing)
    return found.conformed(schema)


def write(examples: Examples, rows: Array, source: Source, target: Path) -> dict[str, Any]:
    schema = examples.schema
    patient = source.patient or (
        patient_key([*schema.left_out, *(source.ignore or ())])[0] if examples.names_patients else None
    )
    for span in spans(len(rows), rows_in_a_block(examples.inputs.shape)):
        frame = pd.DataFrame(examples.inputs[rows[span]], columns=schema.columns)
        for name, words in examples.words.items():
            frame[name] = frame[name].astype(float).map({code: word for word, code in words.items()})
        frame[source.label] = np.array(schema.classes)[examples.labels[rows[span]]]
        if patient:
            frame[patient] = examples.records[rows[span]]
        frame.to_csv(target, index=False, mode="a", header=not span.start)
    kept = {"*", *map(name_key, schema.columns)}
    missing = {name: marker for name, marker in (source.missing or {}).items() if name_key(name) in kept}
    return {
        "label": source.label,
        "patient": patient,
        "categories": schema.categories or None,
        "missing": missing or None,
        "include": [name for name in source.include or () if name_key(name) in kept] or None,
    }
