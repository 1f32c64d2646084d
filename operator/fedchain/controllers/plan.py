"""What a controller decides for one resource."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal

from fedchain.api.resource import Resource
from fedchain.api.status import Condition
from fedchain.controllers.pods import Object

_MAX_MESSAGE = 2000


@dataclass(frozen=True)
class Finding:
    """A condition's content. One that is not a warning clears by itself."""

    holds: Literal["True", "False", "Unknown"]
    reason: str
    message: str
    warning: bool = False


def good(reason: str, message: str) -> Finding:
    return Finding("True", reason, message)


def pending(reason: str, message: str) -> Finding:
    return Finding("False", reason, message)


def problem(reason: str, message: str) -> Finding:
    return Finding("False", reason, message, warning=True)


def as_before(resource: Resource, condition: str) -> Finding | None:
    """Until the operator has looked for itself, as after its restart, what was last found for this spec stands."""
    for each in resource.status.conditions if resource.status else ():
        if each.type == condition and each.observed_generation == resource.metadata.generation:
            return Finding(each.status, each.reason, each.message)
    return None


def worst(*findings: Finding | None) -> Finding | None:
    """The first warning, or else the first finding."""
    return max(filter(None, findings), key=lambda finding: finding.warning, default=None)


@dataclass
class Plan:
    findings: dict[str, Finding]
    """By condition type."""
    children: list[Object] = field(default_factory=list)
    unwanted: list[Object] = field(default_factory=list)
    fields: dict[str, Any] = field(default_factory=dict)
    """Of the status, besides the conditions."""

    def status(self, resource: Resource, earlier: list[Condition], now: datetime) -> dict[str, Any]:
        since = {(each.type, each.status): each.last_transition_time for each in earlier}
        conditions = [
            Condition(
                type=kind,
                status=finding.holds,
                reason=finding.reason,
                message=finding.message[:_MAX_MESSAGE],
                observed_generation=resource.metadata.generation,
                last_transition_time=since.get((kind, finding.holds), timestamp(now)),
            ).plain()
            for kind, finding in self.findings.items()
        ]
        return {**self.fields, "observedGeneration": resource.metadata.generation, "conditions": conditions}

    def news(self, earlier: list[Condition]) -> list[Finding]:
        """What deserves an event: a new warning, or a new reason in the resource's first condition."""
        said = {(each.reason, each.message) for each in earlier}
        first, *_ = findings = list(self.findings.values())
        fresh = [each for each in findings if each.warning and (each.reason, each.message[:_MAX_MESSAGE]) not in said]
        if not first.warning and (not earlier or earlier[0].reason != first.reason):
            fresh.append(first)
        return list(dict.fromkeys(fresh))


def timestamp(moment: datetime) -> str:
    return moment.strftime("%Y-%m-%dT%H:%M:%SZ")
