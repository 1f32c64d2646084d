"""A HospitalClient's enrolment ticket and state volume."""

from collections.abc import Iterable

from fedchain.api.hospital import Dataset, HospitalClient
from fedchain.controllers import children, names
from fedchain.controllers.consortium import authority_cause
from fedchain.controllers.diagnosis import data_claim_cause, own_claim_cause, refusal, retention
from fedchain.controllers.plan import Finding, Plan, good, problem, worst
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


def plan(hospital: HospitalClient, snapshot: Snapshot) -> Plan:
    state = names.child("state", hospital.name)
    result = Plan(
        {
            "Ready": hospital_cause(snapshot, hospital, hospital.spec.datasets)
            or good("Ready", "the hospital can take tasks"),
            "DataRetained": retention(snapshot, [state], "the record of privacy spend"),
        },
        [children.claim(state, hospital.spec.storage)],
    )
    if authority := snapshot.authority(snapshot.resources.consortium_of(hospital) or ""):
        result.children.append(
            snapshot.issue(names.child("ticket", hospital.name), hospital, authority, Role.APPLICANT)[1]
        )
    return result
