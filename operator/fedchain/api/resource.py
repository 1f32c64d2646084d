"""What every resource has."""

from typing import Any, ClassVar

from pydantic import Field

from fedchain.api.base import NAME_PATTERN, Model, Name, Rule
from fedchain.api.status import Column, Status


class Metadata(Model):
    name: Name
    namespace: Name | None = None
    labels: dict[str, str] = Field(default_factory=dict)
    annotations: dict[str, str] = Field(default_factory=dict)

    # The API server's own fields, present in `kubectl get -o yaml`.
    uid: str = ""
    generation: int = 0
    resource_version: str | None = None
    creation_timestamp: str | None = None
    deletion_timestamp: str | None = None
    deletion_grace_period_seconds: int | None = None
    generate_name: str | None = None
    finalizers: list[str] | None = None
    owner_references: list[Any] | None = None
    managed_fields: list[Any] | None = None


class Resource(Model):
    plural: ClassVar[str]
    short_name: ClassVar[str]
    columns: ClassVar[tuple[Column, ...]]

    rules: ClassVar[tuple[Rule, ...]] = (
        Rule(
            f"self.metadata.name.size() <= 63 && self.metadata.name.matches('{NAME_PATTERN}')",
            "metadata.name must be at most 63 lower-case letters, digits and dashes",
        ),
    )

    metadata: Metadata
    spec: Model
    status: Status | None = None

    @property
    def name(self) -> str:
        return self.metadata.name
