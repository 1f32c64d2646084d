"""The publisher's evaluation data, and what a task's model takes from it."""

from collections import Counter
from dataclasses import dataclass
from typing import Self

from fedchain.api.task import TaskSpec
from fedchain.data.examples import Examples
from fedchain.data.identifiers import FEWEST_PATIENTS, patients_by_value
from fedchain.data.naming import class_numbers, merged
from fedchain.data.schema import Schema, name_key
from fedchain.data.units import require_units
from fedchain.errors import FedChainError
from fedchain.learning.beat_forms import form_for
from fedchain.learning.catalogue import require_fit


@dataclass(frozen=True)
class Outline:
    """What a task needs to know of an evaluation set before it starts."""

    schema: Schema
    patients: Counter[str]
    """Of each class, by its key."""

    @classmethod
    def of(cls, examples: Examples) -> Self:
        counts, classes = patients_by_value(examples.labels, examples.records), examples.schema.classes
        patients = Counter[str]()
        for label, count in counts.items():
            patients[name_key(classes[int(label)])] += count
        return cls(examples.schema, patients)


@dataclass(frozen=True)
class Published:
    cid: str
    outline: Outline | None
    """None for weights."""


def agreed_schema(spec: TaskSpec, outlines: dict[str, Outline], inherited: Schema | None = None) -> Schema:
    """One schema that fits every evaluation set and any earlier task's model, or the reason that there is none."""
    form = form_for(spec.model, spec.privacy, inherited)
    if inherited:
        outlines = {"earlier task's": Outline(inherited, Counter())} | outlines
        spec = spec.model_copy(update={"classes": inherited.classes})
    identifiers = [name for each in outlines.values() for name in each.schema.left_out]
    schemas = {use: each.schema.without(identifiers).with_beat_form(form) for use, each in outlines.items()}
    first = next(iter(schemas.values()))
    require_fit(spec.model, first.format)
    sources = spec.evaluation.sources().values() if spec.evaluation else ()
    renamed = [name for each in sources for name in (each.relabel or {}).values()]
    found = merged((name for each in schemas.values() for name in each.classes), renamed)
    classes = spec.classes or (first.classes if first.is_ecg else list(found))
    if len(classes) < 2:
        raise FedChainError("the evaluation data holds only one class: list them all in the task's classes")
    patients = sum((each.patients for each in outlines.values()), Counter[str]())
    if not (spec.classes or first.is_ecg) and len(classes) > 2 and min(patients.values()) < FEWEST_PATIENTS:
        raise FedChainError(
            f"one of the evaluation data's {len(classes):,} labels has fewer than {FEWEST_PATIENTS} patients, and "
            "would name them in the model: check label, or list the task's classes"
        )
    for use, each in schemas.items():
        if difference := each.difference(first):
            raise FedChainError(f"the {use} set differs from the {next(iter(schemas))} set: {difference}")
        class_numbers(each.classes, classes, f"a label of the {use} set")
        require_units(each.units, first.units)
    if inherited and (difference := first.difference(inherited.with_beat_form(form))):
        raise FedChainError(f"the evaluation data does not fit the earlier task's model: {difference}")
    units = {name: unit for each in reversed(schemas.values()) for name, unit in each.units.items()}
    return first.model_copy(update={"classes": classes, "units": units})
