"""The publisher's evaluation data, and what a task's model takes from it."""

from dataclasses import dataclass

from fedchain.api.task import TaskSpec
from fedchain.data.schema import Schema, name_key
from fedchain.errors import FedChainError
from fedchain.learning.catalogue import require_fit


@dataclass(frozen=True)
class Published:
    cid: str
    schema: Schema | None
    """None for weights."""


def agreed_schema(spec: TaskSpec, schemas: dict[str, Schema]) -> Schema:
    """One schema that fits every evaluation set, or the reason that there is none."""
    first = next(iter(schemas.values()))
    require_fit(spec.model, first.format)
    found = {name_key(name): name for each in reversed(schemas.values()) for name in each.classes}
    classes = spec.classes or (first.classes if first.is_ecg else [found[key] for key in sorted(found)])
    if len(classes) < 2:
        raise FedChainError("the evaluation data holds only one class: list them all in the task's classes")
    for use, each in schemas.items():
        if difference := each.difference(first):
            raise FedChainError(f"the {use} set differs from the {next(iter(schemas))} set: {difference}")
        each.class_numbers(classes, f"a label of the {use} set")
    return first.model_copy(update={"classes": classes})
