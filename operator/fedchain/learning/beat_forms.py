"""Which form of a WFDB beat a task reads. No torch is needed to tell."""

from dataclasses import replace

from fedchain.api.privacy import Privacy
from fedchain.api.task import ModelSpec
from fedchain.data import beats
from fedchain.data.beats import BeatForm
from fedchain.data.examples import Examples
from fedchain.data.schema import Layout, Schema


def allows_context(privacy: Privacy) -> bool:
    """Context makes each example depend on its whole record, which only clipping by patient can bound."""
    return not privacy.enabled or privacy.unit == "Patient"


def fullest_form(model: ModelSpec) -> BeatForm:
    """The most that the model can use. Evaluation data is public, and is read in this form whatever the privacy."""
    return "InContext" if model.name == "ecg" else "Centred"


def form_for(model: ModelSpec, privacy: Privacy, inherited: Layout | None = None) -> BeatForm:
    """Of a new task. Inherited weights need the inputs that they were trained on, which centring leaves the same."""
    if inherited:
        return "InContext" if inherited.beat_form == "InContext" else "Centred"
    return fullest_form(model) if allows_context(privacy) else "Centred"


def conformed_evaluation(examples: Examples, schema: Schema) -> Examples:
    """An evaluation set as a model of this schema takes it, without any context that the model does not use."""
    if (examples.schema.beat_form, schema.beat_form) == ("InContext", "Centred"):
        inputs = examples.inputs[:][:, : beats.WIDTH]
        examples = replace(examples, schema=examples.schema.with_beat_form("Centred"), inputs=inputs)
    return examples.conformed(schema)
