"""The policy file of a hospital on its own premises."""

from typing import Annotated

from pydantic import Field

from fedchain.api.base import Model, PlugInName
from fedchain.api.hospital import DISTINCT_DATASETS, Dataset
from fedchain.api.task import MAX_HOSPITALS, TaskSpec

_Fingerprint = Annotated[str, Field(pattern="^sha256:[0-9a-f]{64}$")]


class Terms(Model):
    models: list[PlugInName] | None = None
    """The models that a task may train. Default: any that is installed."""
    require_encryption: bool = True
    min_group: int = Field(default=3, ge=2, le=MAX_HOSPITALS)
    """The least `encryption.minGroup` of an encrypted task."""
    members: dict[str, _Fingerprint] | None = None
    """The only hospitals to train with, each with the fingerprint that it gave you. Default: any that the hub names."""
    approve_each_task: bool = False
    """A task waits until a person has run `fedchain hospital approve`."""

    def objection(self, spec: TaskSpec) -> str | None:
        if self.models is not None and spec.model.name.lower() not in map(str.lower, self.models):
            return f"its policy does not allow the model {spec.model.name}"
        if not spec.encryption.is_on:
            return "its policy requires encryption" if self.require_encryption else None
        if spec.encryption.min_group < self.min_group:
            return f"its policy requires an encryption.minGroup of at least {self.min_group}"
        return None


class Policy(Terms):
    """What a hospital on its own premises offers, and on what terms."""

    datasets: list[Dataset] = Field(min_length=1, max_length=64)
    """As in a HospitalClient. A `path` is relative to this file."""

    rules = (DISTINCT_DATASETS,)

    @property
    def terms(self) -> Terms:
        return Terms(**{name: getattr(self, name) for name in Terms.model_fields})
