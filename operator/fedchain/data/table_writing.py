"""Some of a Table's rows as CSV, under the same reading rules, so that a model trained on them keeps those."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from fedchain.api.source import MOST_NAMES, Source
from fedchain.data.examples import Examples
from fedchain.data.identifiers import patient_key
from fedchain.data.rows import rows_in_a_block, spans
from fedchain.data.schema import name_key
from fedchain.data.units import DAYS
from fedchain.tensors import Array

if TYPE_CHECKING:
    from pandas import DataFrame


def _frame(examples: Examples, rows: Array, decimal: str) -> DataFrame:
    import pandas as pd

    columns: dict[str, Any] = dict(zip(examples.schema.columns, examples.inputs[rows].T, strict=True))
    for name, words in examples.words.items():
        columns[name] = pd.Series(columns[name], dtype=float).map({code: word for word, code in words.items()})
    for name, unit in examples.units.items():
        numbers = pd.Series(columns[name])
        if unit == DAYS:
            columns[name] = pd.to_datetime((numbers.astype(float) * 86_400).round(), unit="s")
        else:
            columns[name] = (numbers.astype(str).str.replace(".", decimal) + f" {unit}").where(numbers.notna())
    return pd.DataFrame(columns)


def write(examples: Examples, rows: Array, source: Source, target: Path) -> dict[str, Any]:
    schema, decimal = examples.schema, source.decimal or "."
    unused = [*schema.left_out, *(source.ignore or ())]
    patient = source.patient or (patient_key(unused)[0] if examples.names_patients else None)
    assert source.label
    written = {name_key(name): name for name in (*schema.columns, source.label, *filter(None, [patient]))}
    # A model reads a file with no header by `columns`, so the unused ones keep their places, empty.
    order = [written.get(name_key(name), name) for name in source.columns or written.values()]
    with target.open("w", encoding=source.encoding or "utf-8", newline="") as file:
        for span in spans(len(rows), rows_in_a_block(examples.inputs.shape)):
            keys = {source.label: [schema.classes[each] for each in examples.labels[rows[span]].tolist()]}
            keys |= {patient: examples.records[rows[span]].tolist()} if patient else {}
            frame = _frame(examples, rows[span], decimal).assign(**keys).reindex(columns=order)
            frame.to_csv(file, index=False, header=not span.start, decimal=decimal)
    inputs = {"*", *map(name_key, schema.columns)}

    def among_inputs(names: list[str] | None) -> list[str] | None:
        return [name for name in names or () if name_key(name) in inputs] or None

    return source.reading.plain() | {
        "label": source.label,
        "patient": patient,
        "ignore": [name for name in order if name_key(name) not in written] or None,
        # A small part may lack the words that show a column to hold categories.
        "categories": among_inputs(schema.categories if len(schema.categories) <= MOST_NAMES else source.categories),
        "missing": {name: codes for name, codes in (source.missing or {}).items() if name_key(name) in inputs} or None,
        "include": among_inputs(source.include),
    }
