"""A dataset in memory, as every reader returns it."""

import hashlib
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from fedchain import tensors
from fedchain.data.schema import NO_CLASS, Layout, Schema, name_key
from fedchain.errors import DataError
from fedchain.tensors import Array


@dataclass(frozen=True)
class Examples:
    schema: Schema
    inputs: Array
    """float32, one row an example."""
    labels: Array
    """Indexes into the schema's classes, or NO_CLASS; empty when read without labels."""
    records: Array
    """For each example, the number of its patient or, where none is named, of its row or WFDB record."""
    names_patients: bool = False
    origin: dict[str, Array] = field(default_factory=dict)
    """Columns that tell a reader of predictions which example is which."""

    def __len__(self) -> int:
        return len(self.inputs)

    @property
    def patients(self) -> int:
        return len(np.unique(self.records))

    @property
    def layout(self) -> Layout:
        return Layout(format=self.schema.format, columns=self.schema.columns)

    def digest(self) -> str:
        digest = hashlib.sha256(self.schema.model_dump_json().encode())
        for array in (self.inputs, self.labels, self.records):
            digest.update(np.ascontiguousarray(array).data)
        return digest.hexdigest()

    def with_classes(self, classes: list[str], skip_strangers: bool = False) -> Self:
        """Number the labels as the task does. A class with no example here is normal."""
        renumber = np.array(self.schema.class_numbers(classes, skip_strangers=skip_strangers), np.int64)
        labels = np.where(self.labels == NO_CLASS, NO_CLASS, renumber[self.labels])
        return replace(self, schema=self.schema.model_copy(update={"classes": classes}), labels=labels)

    def conformed(self, schema: Schema) -> Self:
        """Order the columns and number the classes as a model expects."""
        if difference := self.schema.difference(schema):
            raise DataError(f"the data does not fit the model: {difference}")
        inputs = self.inputs
        if self.schema.columns != schema.columns:
            places = {name_key(name): place for place, name in enumerate(self.schema.columns)}
            inputs = inputs[:, [places[name_key(name)] for name in schema.columns]]
        return replace(self.with_classes(schema.classes), schema=schema, inputs=inputs)

    def pack(self) -> bytes:
        """For the publisher's own data only."""
        return tensors.pack({"inputs": self.inputs, "labels": self.labels}, self.schema)

    @classmethod
    def unpack(cls, content: bytes) -> Self:
        arrays, schema = tensors.unpack(content, Schema, "the evaluation set")
        return cls(schema, arrays["inputs"], arrays["labels"], np.arange(len(arrays["labels"])))
