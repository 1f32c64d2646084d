"""Conditions, as every resource reports them."""

from dataclasses import dataclass
from typing import Literal

from pydantic import Field

from fedchain.api.base import Model


class Condition(Model):
    type: str
    status: Literal["True", "False", "Unknown"]
    reason: str
    message: str
    observed_generation: int
    last_transition_time: str


class Status(Model):
    observed_generation: int | None = None
    conditions: list[Condition] = Field(
        default_factory=list,
        json_schema_extra={"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["type"]},
    )


@dataclass(frozen=True)
class Column:
    """A column of `kubectl get`."""

    name: str
    path: str
    type: str = "string"
    wide: bool = False


def condition_column(name: str, condition: str, field: str, wide: bool = False) -> Column:
    return Column(name, f'.status.conditions[?(@.type=="{condition}")].{field}', wide=wide)


READY_COLUMNS = (
    condition_column("Ready", "Ready", "status"),
    condition_column("Reason", "Ready", "reason"),
    condition_column("Message", "Ready", "message", wide=True),
)
