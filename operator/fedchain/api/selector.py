"""Kubernetes label selectors."""

from collections.abc import Mapping
from typing import Annotated, Literal

from pydantic import Field

from fedchain.api.base import Model, Rule, Text

_LabelValue = Annotated[str, Field(max_length=63)]


class Requirement(Model):
    key: Text
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist"]
    values: Annotated[list[_LabelValue], Field(max_length=1024)] | None = None

    rules = (
        Rule(
            "(self.operator in ['In', 'NotIn']) == (has(self.values) && self.values.size() > 0)",
            "In and NotIn need values; Exists and DoesNotExist take none",
        ),
    )

    def matches(self, labels: Mapping[str, str]) -> bool:
        found = labels.get(self.key) in self.values if self.values else self.key in labels
        return found == (self.operator in ("In", "Exists"))


class Selector(Model):
    match_labels: Annotated[dict[str, _LabelValue], Field(max_length=64)] | None = None
    match_expressions: Annotated[list[Requirement], Field(max_length=64)] | None = None

    def matches(self, labels: Mapping[str, str]) -> bool:
        return (self.match_labels or {}).items() <= labels.items() and all(
            requirement.matches(labels) for requirement in self.match_expressions or ()
        )
