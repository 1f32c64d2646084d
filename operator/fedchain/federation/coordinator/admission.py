"""Who can take part in a task now, and why the others cannot."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace

from fedchain.data.schema import Layout
from fedchain.errors import listing
from fedchain.federation.messages import Acceptance, Decline, Heard
from fedchain_chaincode.records import Member


@dataclass(frozen=True)
class Wait:
    reason: str
    message: str
    stuck: bool = False


@dataclass
class Admission:
    layout: Layout | None
    accepted: dict[str, Member] = field(default_factory=dict)
    declined: dict[str, Decline] = field(default_factory=dict)
    silent: list[str] = field(default_factory=list)
    warnings: dict[str, str] = field(default_factory=dict)
    barred: frozenset[str] = frozenset()
    """Those of the declined that did not choose to be."""

    def bar(self, hospital: str, reason: str) -> None:
        if self.accepted.pop(hospital, None) or hospital in self.silent:
            self.silent = [name for name in self.silent if name != hospital]
            self.declined[hospital], self.barred = Decline(reason=reason, final=True), self.barred | {hospital}

    def without(self, lost: Collection[str]) -> Admission:
        """As if these had fallen silent."""
        accepted = {name: member for name, member in self.accepted.items() if name not in lost}
        return replace(
            self, accepted=accepted, silent=[*self.silent, *(name for name in self.accepted if name in lost)]
        )

    def shortfall(self, needed: int) -> Wait | None:
        asked = len(self.accepted) + len(self.declined) + len(self.silent)
        if len(self.accepted) >= needed:
            return None
        if asked < needed:
            return Wait(
                "TooFewHospitals", f"{asked} hospitals offer the dataset and match; the task needs {needed}", True
            )
        if asked - len(self.declined) < needed:
            return Wait("Declined", self.reasons(), stuck=not self.silent)
        count = f"{len(self.accepted)} of the {needed} hospitals needed are ready"
        return Wait("WaitingForHospitals", f"{count}; waiting for {listing(self.silent)}")

    def reasons(self) -> str:
        by_reason: dict[str, list[str]] = {}
        for hospital, decline in self.declined.items():
            by_reason.setdefault(
                f"{'left out' if hospital in self.barred else 'declined'}: {decline.reason}", []
            ).append(hospital)
        return listing((f"{listing(names)} {reason}" for reason, names in by_reason.items()), "; ")


def _commonest(layouts: list[Layout]) -> Layout | None:
    counts = Counter(layout.signature for layout in layouts)
    return max(layouts, key=lambda layout: counts[layout.signature], default=None)


def admit(
    asked: Iterable[str], heard: Mapping[str, Heard], members: Mapping[str, Member], layout: Layout | None
) -> Admission:
    """Until the evaluation data or a first checkpoint fixes the layout, it is the one that most hospitals have."""
    answers = {hospital: heard[hospital].report.answer if hospital in heard else None for hospital in asked}
    admission = Admission(
        layout or _commonest([each.layout for each in answers.values() if isinstance(each, Acceptance)])
    )
    for hospital, answer in answers.items():
        if isinstance(answer, Decline):
            admission.declined[hospital] = answer
        elif answer is None and hospital in members:
            admission.accepted[hospital] = members[hospital]
        elif answer is None:
            admission.silent.append(hospital)
        else:
            assert admission.layout
            member = heard[hospital].member
            if difference := answer.layout.difference(admission.layout):
                admission.declined[hospital] = Decline(reason=f"its data differs from the task's: {difference}")
            elif (known := members.get(hospital, member)) is not member and known != member:
                admission.declined[hospital] = Decline(reason="its key or its data is not what it began the task with")
            else:
                admission.accepted[hospital] = member
                if answer.warning:
                    admission.warnings[hospital] = answer.warning
    return admission
