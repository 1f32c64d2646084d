"""A HospitalClient's enrolment ticket and state volume."""

from collections.abc import Iterable

from fedchain.api.hospital import Dataset, HospitalClient
from fedchain.controllers import children, names
from fedchain.controllers.consortium import authority_cause
from fedchain.controllers.diagnosis import data_claim_cause, own_claim_cause, refusal, retention
from fedchain.controllers.plan import Finding, Plan, good, problem, worst
from fedchain.controllers.pods import Object
from fedchain.controllers.snapshot import Snapshot
from fedchain.identity.credentials import Role


def hospital_cause(snapshot: Snapshot, hospital: HospitalClient, datasets: Iterable[Dataset]) -> Finding | None:
    consortium = snapshot.resources.consortium_of(hospital)
    return worst(
        authority_cause(snapshot, consortium)
        if consortium
        else problem("ZoneMissing", f"there is no MECZone {hospital.spec.zone}"),
        refusal(snapshot, ("Secret", names.child("ticket", hospital.name))),
        own_claim_cause(snapshot, names.child("state", hospital.name)),
        *(data_claim_cause(snapshot, names.dataset_claim(hospital.name, dataset)) for dataset in datasets),
    )


def _budgets(hospital: HospitalClient, snapshot: Snapshot) -> list[Object]:
    budgets = snapshot.budgets.get(hospital.name) or (hospital.status and hospital.status.budgets) or []
    tasks = snapshot.resources.trainingtasks.values()
    if any(each.reserved for each in budgets) and not any(
        not task.has_ended and task.asks([hospital]) for task in tasks
    ):
        # A task that is deleted takes its Pods with it, before they can say so.
        budgets = [each.model_copy(update={"reserved": 0, "left": each.left_once_released}) for each in budgets]
    return [each.plain() for each in budgets]


def plan(hospital: HospitalClient, snapshot: Snapshot) -> Plan:
    state = names.child("state", hospital.name)
    result = Plan(
        {
            "Ready": hospital_cause(snapshot, hospital, hospital.spec.datasets)
            or good("Ready", "the hospital can take tasks"),
            "DataRetained": retention(snapshot, [state], "the record of privacy spend"),
        },
        [children.claim(state, hospital.spec.storage)],
        fields={"budgets": budgets} if (budgets := _budgets(hospital, snapshot)) else {},
    )
    if authority := snapshot.authority(snapshot.resources.consortium_of(hospital) or ""):
        result.children.append(
            snapshot.issue(names.child("ticket", hospital.name), hospital, authority, Role.APPLICANT)[1]
        )
    return result
