"""The publisher's evaluation data, and what a task's model takes from it."""

from dataclasses import dataclass

import numpy as np

from fedchain.aggregation.checkpoint import Scaling
from fedchain.api.task import TaskSpec
from fedchain.data.examples import Examples
from fedchain.data.schema import Schema, name_key
from fedchain.errors import FedChainError
from fedchain.learning.recipe import require_fit


@dataclass(frozen=True)
class Published:
    cid: str
    schema: Schema


def agreed_schema(spec: TaskSpec, published: dict[str, Published]) -> Schema:
    """One schema that fits every evaluation set, or the reason that there is none."""
    first = next(iter(published.values())).schema
    require_fit(spec.model, first.format)
    found = {name_key(name): name for each in reversed(published.values()) for name in each.schema.classes}
    classes = spec.classes or ([found[key] for key in sorted(found)] if first.format == "Table" else first.classes)
    if len(classes) < 2:
        raise FedChainError("the evaluation data holds only one class: list them all in the task's classes")
    for use, each in published.items():
        if difference := each.schema.difference(first):
            raise FedChainError(f"the {use} set differs from the validation set: {difference}")
        each.schema.class_numbers(classes, f"a label of the {use} set")
    return first.model_copy(update={"classes": classes})


def scaling_from(validation: Examples) -> Scaling:
    inputs = validation.inputs.astype(np.float64)
    spread = inputs.std(0)
    return Scaling(mean=inputs.mean(0).tolist(), spread=np.where(spread > 1e-30, spread, 1).tolist())
