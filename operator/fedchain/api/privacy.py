"""What a task asks to spend, and what a hospital allows."""

from typing import Literal

from pydantic import Field

from fedchain.api.base import Model

Unit = Literal["Patient", "Example"]


class Privacy(Model):
    enabled: bool = True
    """Only trial data can be trained on without privacy."""
    epsilon: float = Field(default=1.0, ge=0.01, le=100)
    """For the whole task, at each hospital."""
    delta: float = Field(default=1e-5, ge=1e-12, le=0.01)
    unit: Unit = "Patient"
    """What the guarantee hides: all of one patient's examples, or one example."""


class Budget(Model):
    epsilon: float = Field(gt=0)
    delta: float = Field(gt=0, le=0.01)
    unit: Unit
