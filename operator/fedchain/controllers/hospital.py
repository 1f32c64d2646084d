"""A HospitalClient's enrolment ticket and state volume or, for a remote one, how it is in touch."""

from collections.abc import Iterable
from datetime import UTC, datetime

from fedchain.api.hospital import Dataset, HospitalClient
from fedchain.controllers import children, names
from fedchain.controllers.consortium import authority_cause
from fedchain.controllers.diagnosis import data_claim_cause, own_claim_cause, refusal, retention
from fedchain.controllers.plan import Finding, Plan, as_before, good, pending, problem, timestamp, worst
from fedchain.controllers.pods import Object
from fedchain.controllers.snapshot import Snapshot
from fedchain.errors import misfit
from fedchain.identity.channel import RELEASE
from fedchain.identity.credentials import Role


def _certified_until(snapshot: Snapshot, hospital: HospitalClient) -> str | None:
    """An edge forgets when it restarts, and the status does not."""
    contact = snapshot.contacts.get(hospital.name)
    if contact and contact.certified_until:
        return timestamp(datetime.fromtimestamp(contact.certified_until, UTC))
    return hospital.status.certified_until if hospital.status else None


def _contact_cause(snapshot: Snapshot, hospital: HospitalClient) -> Finding | None:
    name, zone = hospital.name, snapshot.resources.meczones[hospital.spec.zone]
    if not zone.spec.endpoint:
        return problem("NoEndpoint", f"the MECZone {zone.name} needs spec.endpoint for a remote hospital")
    if name not in snapshot.contacts:
        before = as_before(hospital, "Ready") or pending("Starting", "the coordinator has not been heard yet")
        return None if before.holds == "True" else before
    if not (contact := snapshot.contacts[name]):
        return problem("NotJoined", f"it has not joined: send it what kubectl fedchain invite {name} prints")
    if contact.connected:
        return None
    if contact.release is not None and (words := misfit(name, contact.release, RELEASE)):
        return problem("VersionDiffers", words)
    if (ends := _certified_until(snapshot, hospital)) and datetime.fromisoformat(ends) < snapshot.now:
        return problem(
            "CertificateExpired", f"it was away past {ends}: send it what kubectl fedchain invite {name} prints"
        )
    return problem("Offline", "it is not connected: fedchain hospital serve must run there, and reach the endpoint")


def hospital_cause(snapshot: Snapshot, hospital: HospitalClient, datasets: Iterable[Dataset]) -> Finding | None:
    if not (consortium := snapshot.resources.consortium_of(hospital)):
        return problem("ZoneMissing", f"there is no MECZone {hospital.spec.zone}")
    if hospital.spec.remote:
        return authority_cause(snapshot, consortium) or _contact_cause(snapshot, hospital)
    return worst(
        authority_cause(snapshot, consortium),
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
    ready = hospital_cause(snapshot, hospital, hospital.spec.datasets) or good("Ready", "the hospital can take tasks")
    fields = {"budgets": _budgets(hospital, snapshot), "certifiedUntil": _certified_until(snapshot, hospital)}
    result = Plan({"Ready": ready}, fields={name: value for name, value in fields.items() if value})
    if hospital.spec.remote:
        return result
    state = names.child("state", hospital.name)
    result.findings["DataRetained"] = retention(snapshot, [state], "the record of privacy spend")
    result.children.append(children.claim(state, hospital.spec.storage))
    if authority := snapshot.authority(snapshot.resources.consortium_of(hospital) or ""):
        result.children.append(
            snapshot.issue(names.child("ticket", hospital.name), hospital, authority, Role.APPLICANT)
        )
    return result
