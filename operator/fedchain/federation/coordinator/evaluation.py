"""The publisher's evaluation data, and what a task's model takes from it."""

from dataclasses import dataclass

import numpy as np

from fedchain.aggregation.checkpoint import Card, Scaling
from fedchain.api.task import ModelSpec, TaskSpec
from fedchain.data.examples import Examples
from fedchain.data.schema import Schema, name_key
from fedchain.errors import FedChainError
from fedchain.learning.recipe import ECG_MODELS, require_fit


@dataclass(frozen=True)
class Published:
    cid: str
    schema: Schema


def agreed_schema(spec: TaskSpec, schemas: dict[str, Schema]) -> Schema:
    """One schema that fits every evaluation set, or the reason that there is none."""
    first = next(iter(schemas.values()))
    require_fit(spec.model, first.format)
    found = {name_key(name): name for each in reversed(schemas.values()) for name in each.classes}
    classes = spec.classes or ([found[key] for key in sorted(found)] if first.format == "Table" else first.classes)
    if len(classes) < 2:
        raise FedChainError("the evaluation data holds only one class: list them all in the task's classes")
    for use, each in schemas.items():
        if difference := each.difference(first):
            raise FedChainError(f"the {use} set differs from the validation set: {difference}")
        each.class_numbers(classes, f"a label of the {use} set")
    return first.model_copy(update={"classes": classes})


def card_for(model: ModelSpec, schema: Schema, validation: Examples | None) -> Card:
    if not validation or model.name in ECG_MODELS:
        return Card(model=model, data=schema)
    inputs = validation.conformed(schema).inputs.astype(np.float64)
    spread = inputs.std(0)
    scaling = Scaling(mean=inputs.mean(0).tolist(), spread=np.where(spread > 1e-30, spread, 1).tolist())
    return Card(model=model, data=schema, scaling=scaling)
