"""What a task asks to spend, and what a hospital allows."""

from typing import Literal

from pydantic import Field

from fedchain.api.base import Model

Unit = Literal["Patient", "Example"]


class Privacy(Model):
    enabled: bool = True
    """Without it, a private dataset needs `allowances.withoutPrivacy`."""
    epsilon: float = Field(default=1.0, ge=0.01, le=100)
    """For the whole task, at each hospital."""
    delta: float = Field(default=1e-5, ge=1e-12, le=0.01)
    unit: Unit = "Patient"
    """What the guarantee hides: all of one patient's examples, or one example."""
    even_with_few_patients: bool = False
    """Has a hospital take part although its noise would drown what its patients can teach."""


class Limit(Model):
    epsilon: float = Field(ge=0.01, le=1000)
    delta: float = Field(ge=1e-12, le=0.01)


class Budget(Limit):
    unit: Unit


class Allowances(Model):
    """Tasks that the budget does not allow. What they release is outside its guarantee."""

    per_example: Limit | None = None
    """For all tasks with `unit: Example` together, where the budget is per patient."""
    without_privacy: bool = False
