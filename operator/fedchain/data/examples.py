"""A dataset, as every reader returns it."""

import hashlib
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from fedchain import tensors
from fedchain.api.base import Model
from fedchain.data.naming import (
    Labels,
    class_numbers,
    count_patients,
    hashed,
    in_order_met,
    merge_note,
    merged,
    places_among,
)
from fedchain.data.rows import Lazy, Rows, blocks
from fedchain.data.schema import NO_CLASS, Layout, Schema, name_key
from fedchain.data.units import require_units
from fedchain.errors import DataError
from fedchain.tensors import Array

Vocabulary = Mapping[str, Mapping[str, float]]
"""A model's categories by column, with the number that stands for each."""


class _Description(Model):
    data: Schema
    words: dict[str, dict[str, float]]


@dataclass(frozen=True)
class Examples:
    schema: Schema
    inputs: Rows
    """For each example, a row of float32 or a square of RGB bytes."""
    labels: Array
    """Indexes into the schema's classes, or NO_CLASS; empty when read without labels."""
    records: Array
    """For each example, the number of its patient or, where none is named, of its row or file."""
    names_patients: bool = False
    words: dict[str, dict[str, float]] = field(default_factory=dict)
    """In each of a Table's columns of categories, what stands for each."""
    missing: dict[str, int] = field(default_factory=dict)
    """How many cells of a column."""
    origin: dict[str, Array] = field(default_factory=dict)
    """Columns that tell a reader of predictions which example is which."""
    files: Sequence[Path] = ()
    """For each example, where there are many."""
    skipped: dict[str, str] = field(default_factory=dict)
    """What was not read, and why. Like the notes, it never leaves the hospital."""
    notes: Sequence[str] = ()
    identities: Array | None = None
    """For each example, a hash of its patient's name or, where none is named, of its file's or its identifiers."""
    units: dict[str, str] = field(default_factory=dict)
    """Those that a Table writes after a column's numbers. A hospital's stay out of its schema, which the hub sees."""
    limits: dict[str, int] = field(default_factory=dict)
    """How many cells of a column were such as `<5`."""
    unusable: dict[str, str] = field(default_factory=dict)
    """Columns of dates or of free text, and which."""
    unlabelled: Array = field(default_factory=lambda: np.empty(0, np.int64))
    """For each row that was skipped for having no label, its identity, or 0 where the examples have none."""

    @classmethod
    def of(
        cls,
        inputs: Array,
        labels: Sequence[str] = (),
        patients: Sequence[str] | None = None,
        columns: Sequence[str] | None = None,
    ) -> Self:
        """For a reader of your own: rows of numbers, with NaN for a missing one, or pictures as RGB bytes."""
        if inputs.ndim == 2:
            names = list(columns or (f"x{number}" for number in range(inputs.shape[1])))
            layout, inputs = Layout(format="Table", columns=names), inputs.astype(np.float32)
        else:
            layout = Layout(format="Images", side=inputs.shape[1])
        if inputs.shape[1:] != layout.shape or inputs.dtype != (np.uint8 if layout.side else np.float32):
            raise DataError("a reader must give a number for each column, or square pictures of RGB bytes")
        if {len(labels) or len(inputs), len(inputs if patients is None else patients)} != {len(inputs)}:
            raise DataError("a reader must give one label and one patient for each example")
        numbers, classes = Labels.of(labels)
        examples = cls(layout.with_classes(classes), inputs, numbers, np.arange(len(inputs)))
        return examples if patients is None else examples.of_patients(hashed(map(str, patients)))

    def of_patients(self, identities: Array) -> Self:
        """Given each example's patient, as `hashed` gives it."""
        return replace(self, records=in_order_met(identities), names_patients=True, identities=identities)

    def __len__(self) -> int:
        return len(self.inputs)

    @property
    def patients(self) -> int:
        return count_patients(self.records)

    @property
    def layout(self) -> Layout:
        return Layout(**{name: getattr(self.schema, name) for name in Layout.model_fields})

    def digest(self) -> str:
        known = isinstance(self.inputs, Lazy) and self.inputs.fingerprint
        # Whose the rows are is in `records`, whatever their column is called.
        schema = self.schema.model_dump_json(exclude={"reading": {"patient"}})
        digest = hashlib.sha256(schema.encode() + (known or b""))
        for rows in (self.labels, self.records, *([] if known else [self.inputs])):
            for block in blocks(rows):
                digest.update(np.ascontiguousarray(block).data)
        return digest.hexdigest()

    def _with_schema(self, **changes: object) -> Self:
        return replace(
            self, schema=Schema(**{name: getattr(self.schema, name) for name in Schema.model_fields} | changes)
        )

    def with_classes(self, classes: list[str], skip_strangers: bool = False) -> Self:
        """Number the labels as the task does. A class with no example here is normal."""
        numbers = (places_among if skip_strangers else class_numbers)(self.schema.classes, classes)
        return replace(self._with_schema(classes=classes), labels=np.array([*numbers, NO_CLASS], np.int64)[self.labels])

    def with_spellings_merged(self, apart: Collection[str] = ()) -> Self:
        if len(groups := merged(self.schema.classes, apart)) == len(self.schema.classes):
            return self
        note = merge_note(groups.values(), "class")
        notes = [f"{note}; to keep them apart, list them under classes or relabel"] if note else []
        return replace(self.with_classes(list(groups)), notes=[*self.notes, *notes])

    def with_unlabelled_rows(self) -> Self:
        """As rows that teach nothing. A hospital's size is public, and how many of its rows have a label is not."""
        if not (count := len(self.unlabelled)):
            return self
        own = self.inputs

        def take(rows: Array) -> Array:
            values = np.zeros((len(rows), *own.shape[1:]), np.float32)
            values[rows < len(own)] = own[rows[rows < len(own)]]
            return values

        inputs = Lazy((len(own) + count, *own.shape[1:]), take)
        whole = replace(
            self,
            inputs=inputs if isinstance(own, Lazy) else inputs[:],
            labels=np.r_[self.labels, np.full(count, NO_CLASS)],
            records=np.arange(len(own) + count),
            identities=None if self.identities is None else np.r_[self.identities, self.unlabelled],
            missing={name: gaps + count for name, gaps in self.missing.items()},
            origin={},
            unlabelled=self.unlabelled[:0],
        )
        return whole.of_patients(whole.identities) if self.names_patients and whole.identities is not None else whole

    def with_categories(self, categories: Collection[str]) -> Self:
        """Take the task's word for which columns hold categories. A column that is empty here can be either."""
        own, wanted = set(map(name_key, self.schema.categories)), set(map(name_key, categories))
        for name in self.schema.columns:
            if why := self.unusable.get(name):
                advice = "list it under ignore" + " or, to use it as a number, under include" * (why == "dates")
                raise DataError(f"column {name!r} holds {why}; {advice}")
            if (name_key(name) in own) == (name_key(name) in wanted) or self.missing.get(name) == len(self):
                continue
            if name_key(name) in own:
                advice = "recode it as numbers or, to train, list it under ignore, or under categories everywhere"
                raise DataError(f"column {name!r} holds categories, where the task has numbers; {advice}")
            raise DataError(f"column {name!r} holds numbers, where the task has categories: list it under categories")
        return self._with_schema(categories=[name for name in self.schema.columns if name_key(name) in wanted])

    def _in_columns_of(self, schema: Schema) -> Self:
        inputs = own = self.inputs
        if self.schema.columns != schema.columns:
            places = {name_key(name): place for place, name in enumerate(self.schema.columns)}
            order = [places[name_key(name)] for name in schema.columns]
            shape = len(own), len(order)
            inputs = Lazy(shape, lambda rows: own[rows][:, order]) if isinstance(own, Lazy) else own[:, order]
        return replace(self, schema=schema, inputs=inputs)

    def without(self, identifiers: Collection[str]) -> Self:
        if not identifiers:
            return self
        schema = self.schema.without(identifiers)
        kept = set(schema.columns)
        by_column: dict[str, Any] = {
            part: {name: each for name, each in getattr(self, part).items() if name in kept}
            for part in ("words", "missing", "units", "limits", "unusable")
        }
        return replace(self._in_columns_of(schema), **by_column)

    def conformed(self, schema: Schema) -> Self:
        """Order the columns and number the classes as a model expects."""
        kept = self.without(schema.left_out)
        if difference := kept.with_categories(schema.categories).schema.difference(schema):
            raise DataError(f"the data does not fit the model: {difference}")
        require_units(kept.units, schema.units)
        return kept.with_classes(schema.classes)._in_columns_of(schema)

    def pack(self) -> bytes:
        """For the publisher's own data only. It names no file and no patient."""
        arrays = {"inputs": self.inputs[:], "labels": self.labels} | (
            {"records": self.records} if self.names_patients else {}
        )
        return tensors.pack(arrays, _Description(data=self.schema, words=self.words))

    @classmethod
    def unpack(cls, content: bytes) -> Self:
        arrays, about = tensors.unpack(content, _Description, "the evaluation set")
        records = arrays.get("records", np.arange(len(arrays["labels"])))
        return cls(about.data, arrays["inputs"], arrays["labels"], records, "records" in arrays, about.words)
