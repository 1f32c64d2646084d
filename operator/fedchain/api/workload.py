"""Where and how a resource's Pods and volumes are placed."""

from typing import Annotated, Literal

from pydantic import Field, WithJsonSchema

from fedchain.api.base import Model, ObjectName, Rule, Text

_QUANTITY = r"^([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$"
Quantity = Annotated[
    Annotated[int, Field(ge=0)] | Annotated[str, Field(pattern=_QUANTITY)],
    WithJsonSchema({"x-kubernetes-int-or-string": True, "pattern": _QUANTITY, "minimum": 0}),
]


class Resources(Model):
    requests: dict[str, Quantity] | None = None
    """As in a container. Write a fraction as a string: `500m`."""
    limits: dict[str, Quantity] | None = None
    """As in a container; GPUs go here, as `nvidia.com/gpu: 1`."""


class Toleration(Model):
    key: Text | None = None
    operator: Literal["Equal", "Exists"] | None = None
    value: str | None = None
    effect: Literal["NoSchedule", "PreferNoSchedule", "NoExecute"] | None = None
    toleration_seconds: int | None = None

    rules = (
        Rule(
            "has(self.operator) && self.operator == 'Exists' ? !has(self.value) || self.value == '' : has(self.key)",
            "a toleration takes a key, or the operator Exists and no value",
        ),
    )


class SecretReference(Model):
    name: ObjectName


_Id = Annotated[int, Field(ge=1, le=2**31 - 1)]


class SecurityContext(Model):
    run_as_user: _Id = 65532
    run_as_group: _Id = 65532
    fs_group: _Id = 65532
    supplemental_groups: list[_Id] | None = None
    """For data that only a group may read."""


class Workload(Model):
    image: Text | None = None
    """Replaces the image that the chart sets."""
    image_pull_secrets: list[SecretReference] | None = None
    """Added to those that the chart sets."""
    resources: Resources | None = None
    node_selector: dict[str, str] | None = None
    tolerations: Annotated[list[Toleration], Field(max_length=64)] | None = None
    priority_class_name: ObjectName | None = None
    runtime_class_name: ObjectName | None = None
    security_context: SecurityContext | None = None


class Storage(Model):
    size: Quantity = "5Gi"
    storage_class_name: ObjectName | None = None
    """Default: the cluster's default class."""


class StoringWorkload(Workload):
    """Pods with a volume of their own."""

    storage: Storage = Storage()
