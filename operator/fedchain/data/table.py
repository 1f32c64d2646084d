"""The Table format: named columns of numbers and categories, and a column of classes."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from fedchain.api.source import Reading, Source
from fedchain.data import keys, rows
from fedchain.data.blocks import EMPTY, Block, Skips, distinct, where
from fedchain.data.examples import Examples, Vocabulary
from fedchain.data.headers import Header, NoHeader
from fedchain.data.identifiers import may_be_row_number, patient_key, patient_numbers
from fedchain.data.missing import Markers, missing_codes
from fedchain.data.naming import Labels
from fedchain.data.needs import Needs
from fedchain.data.repeats import likely_patients
from fedchain.data.schema import Layout, Schema, name_key
from fedchain.data.table_writing import write as write
from fedchain.data.values import Values
from fedchain.errors import DataError
from fedchain.tensors import Array

SUFFIX = ".csv"
LINE = "line"
_ROW_NUMBERS = {"column 1": "it has no name, and holds row numbers"}


def _unnamed_columns(header: Header, block: Block) -> dict[str, str]:
    """Only the first may hold anything, and only the row numbers that pandas and R write."""
    skipped: dict[str, str] = {}
    for place in (place for place, name in enumerate(header.names) if not name):
        if where(block[place], str.strip).any():
            spellings = distinct(block[place])[0]
            if place or len(spellings) < len(block) or not all(each.strip().isdigit() for each in spellings):
                raise DataError(f"column {place + 1} has no name; remove it, or name it and list it under ignore")
            skipped = _ROW_NUMBERS
    return skipped


def _labelled(header: Header, source: Source, label: str, skips: Skips) -> Iterator[tuple[Block, Block]]:
    """Each block's rows with a label, and those with none."""
    labels, markers = Labels(source.relabel), Markers(missing_codes(source.reading).get(name_key(label), ()))
    for block in header.blocks(skips):
        has_label = keys.has_label(block[header.place(label)], labels, markers)
        yield skips.without(block, ~has_label, "no label"), block.only(~has_label)


def read_under(header: Header, source: Source, label: str, needs: Needs, samples: list[str] | None = None) -> Examples:
    others = [label, *([source.patient] if source.patient else []), *(source.ignore or ())]
    header.having([*others, *(source.categories or ()), *(source.include or ())])
    header.having(name for name in source.missing or () if name != "*")
    if not (columns := samples or header.others(others)):
        raise DataError("the table has no input columns")
    layout = Layout(format="Table", columns=columns).without(
        [] if samples else needs.identifiers_among(columns, source)
    )
    values = Values(header, layout.columns, source.reading, needs.categories, needs.cache.folder, bool(samples))
    unused = [] if source.patient else [*layout.left_out, *(source.ignore or ())]
    key, hints = header.places(patient_key(unused)), header.places(unused if needs.guesses_patients else [])

    def identities(block: Block) -> Array:
        if source.patient:
            return keys.patients_in(block, header.place(source.patient), source.patient)
        return keys.identities_in(block, key) if key else np.zeros(len(block), np.int64)

    skipped, skips, labels = dict(header.sheet.skipped), Skips(), Labels(source.relabel)
    lines, patients, unlabelled, hinted = [], [], [], []
    for block, rest in _labelled(header, source, label, skips):
        skipped |= _unnamed_columns(header, block)
        spellings, places = distinct(block[header.place(label)])
        if name_key(label) in map(name_key, spellings):
            raise DataError(f"{label!r} is a value in its own column: the header is missing, or differs further down")
        labels.add(spellings, places)
        values.add(block)
        lines.append(block.lines)
        patients.append(identities(block))
        unlabelled.append(
            identities(rest.only(keys.has_name(rest[header.place(source.patient)])) if source.patient else rest)
        )
        hinted.append(
            [np.where(keys.has_name(block[each]), keys.identities_in(block, [each]) % 2**24, np.nan) for each in hints]
        )
    found, (numbers, classes) = (
        values.finish(each for each, _ in _labelled(header, source, label, Skips())),
        labels.finish(),
    )
    examples = replace(
        found,
        schema=found.schema.model_copy(update={"left_out": layout.left_out, "classes": classes}),
        labels=numbers,
        origin={LINE: np.concatenate(lines)},
        skipped=skipped | skips.named(but=EMPTY),
        notes=[*found.notes, *header.sheet.notes],
        unlabelled=np.concatenate(unlabelled),
    )
    _require_inputs(examples)
    named = examples.of_patients(np.concatenate(patients)) if source.patient or key else examples
    if source.patient:
        return named
    # A key that never repeats adds nothing, and one that never differs has been blanked.
    if 1 < named.patients < len(named):
        return named if needs.finds_patients else replace(examples, identities=named.identities)
    is_one_row_each = named.patients == len(named) and not all(may_be_row_number(header.names[each]) for each in key)
    if is_one_row_each or not needs.guesses_patients:
        return examples
    return _with_likely_patients(examples, [np.concatenate(each) for each in zip(*hinted, strict=True)])


def _require_inputs(examples: Examples) -> None:
    """A longitudinal export may have the outcome on one row, and all that predicts it on another."""
    if len(examples) > 1 and len(examples.unlabelled) and len(examples) in examples.missing.values():
        first = examples.inputs[:1]
        if all(np.array_equal(each, np.broadcast_to(first, each.shape), True) for each in rows.blocks(examples.inputs)):
            raise DataError(
                "every input is empty or constant in the rows with a label; merge each patient's rows into one"
            )


def _with_likely_patients(examples: Examples, unused: list[Array]) -> Examples:
    """A patient's name is text, or is not an input, or comes first."""
    table = np.column_stack([*(each.astype(np.float32) for each in unused), examples.inputs[:]])
    categories = set(examples.schema.categories)
    text = (place for place, name in enumerate(examples.schema.columns, len(unused)) if name in categories)
    patients = likely_patients(table, [*range(len(unused) + 1), *text])
    return examples if patients is None else examples.of_patients(patients)


def _header_of(path: Path, source: Source) -> Header:
    assert source.label
    if source.columns:
        return Header.given(path, source.reading, source.columns)
    return Header.found(path, source.reading, [source.label])


def read(path: Path, source: Source, needs: Needs) -> Examples:
    assert source.label
    return read_under(_header_of(path, source), source, source.label, needs)


def texts_at(path: Path, source: Source, name: str, lines: Array) -> Array:
    """One column's cells on these lines, and nothing for a gap."""
    place, parts = (header := _header_of(path, source)).having([name]).place(name), []
    for block in header.blocks(Skips()):
        cells = block.only(np.isin(block.lines, lines))[place]
        parts.append(np.where(keys.has_name(cells), keys.texts_in(cells), ""))
    return np.concatenate(parts)


def _header_for(path: Path, schema: Schema, reading: Reading) -> Header:
    """A file with no header has the columns that the model was trained from, or its inputs alone."""
    try:
        return Header.found(path, reading, schema.columns, len(schema.columns))
    except NoHeader:
        if not reading.columns:
            raise
    try:
        return Header.given(path, reading, reading.columns).having(schema.columns)
    except DataError:
        return Header.given(path, reading, schema.columns)


def read_rows(
    header: Header,
    values: Values,
    reading: Reading,
    keep: Sequence[str],
    check: Callable[[Block], None] = lambda _: None,
) -> Examples:
    """With no labels. Every row below the header is read, or is named as skipped."""
    is_named = reading.patient and header.has(reading.patient)
    patient = [reading.patient] if reading.patient and is_named else patient_numbers(header.others(()))
    places, skips = dict.fromkeys([*header.places(patient), *map(header.having(keep).place, keep)]), Skips()

    def blocks(skips: Skips) -> Iterator[Block]:
        for block in header.blocks(skips):
            yield skips.without(block, block.throughout(values.is_gap, values.places), "no value that the model uses")

    carried = []
    for block in blocks(skips):
        check(block)
        values.add(block)
        carried.append([block.lines, *(keys.texts_in(block[place]) for place in places)])
    found, (lines, *texts) = values.finish(blocks(Skips())), map(np.concatenate, zip(*carried, strict=True))
    if not len(lines):
        raise DataError("no row has a value in any of the model's columns")
    names = (header.names[place] for place in places)
    origin = {LINE: lines} | {
        f"{name} (input)" if name == LINE else name: each for name, each in zip(names, texts, strict=True)
    }
    return replace(found, origin=origin, skipped=header.sheet.skipped | skips.named())


def read_inputs(path: Path, schema: Schema, keep: Sequence[str] = (), vocabulary: Vocabulary | None = None) -> Examples:
    reading = schema.reading or Reading(format="Table")
    header = _header_for(path, schema, reading)
    values = Values(header, schema.columns, reading, schema.categories, vocabulary=vocabulary)
    return read_rows(header, values, reading, keep).conformed(schema)
