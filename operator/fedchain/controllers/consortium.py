"""A Consortium's certificate authority, coordinator, and volume for the ledger and the store."""

from fedchain.api.consortium import Consortium
from fedchain.controllers import children, names
from fedchain.controllers.diagnosis import own_claim_cause, refusal, retention, workload_cause
from fedchain.controllers.plan import Finding, Plan, good, pending, problem, worst
from fedchain.controllers.snapshot import Snapshot
from fedchain.federation.parts import PORT
from fedchain.federation.settings import CoordinatorSettings
from fedchain.identity.authority import Authority
from fedchain.identity.credentials import Role


def authority_cause(snapshot: Snapshot, consortium: str) -> Finding | None:
    if consortium not in snapshot.resources.consortia:
        return problem("ConsortiumMissing", f"there is no Consortium {consortium}")
    if snapshot.authority(consortium):
        return None
    name = names.child("authority", consortium)
    return refusal(snapshot, ("Secret", name)) or pending("Starting", f"the certificate authority {name} is being made")


def coordinator_cause(snapshot: Snapshot, consortium: str) -> Finding | None:
    if cause := authority_cause(snapshot, consortium) or workload_cause(
        snapshot, "Deployment", names.child("coordinator", consortium)
    ):
        return cause
    silence = snapshot.silence.get(consortium)
    return problem("CoordinatorUnreachable", silence) if silence else None


def plan(consortium: Consortium, snapshot: Snapshot) -> Plan:
    name, records, root = (names.child(part, consortium.name) for part in ("coordinator", "records", "authority"))
    ready = worst(own_claim_cause(snapshot, records), coordinator_cause(snapshot, consortium.name))
    result = Plan(
        {
            "Ready": ready or good("Ready", "the coordinator is running"),
            "DataRetained": retention(snapshot, records, "the ledger and the models"),
        },
        [children.claim(records, consortium.spec.storage)],
    )
    if not (authority := snapshot.authority(consortium.name)):
        # Like the ledger that it vouches for, the authority has no owner.
        result.children.append(children.secret(root, None, Authority.create(consortium.name).root))
        return result

    credentials, secret = snapshot.issue(name, consortium, authority, Role.COORDINATOR, serves=True)
    _, publisher = snapshot.issue(names.child("publisher", consortium.name), consortium, authority, Role.PUBLISHER)
    settings = CoordinatorSettings(listen=f"[::]:{PORT}", folder=names.RECORDS)
    pod = children.Pod(
        name,
        "coordinator",
        snapshot.settings.trainer_image,
        [*children.serve_arguments("coordinator", settings), "--authority", str(names.AUTHORITY)],
        [
            children.secret_mount(name, names.CREDENTIALS),
            children.secret_mount(root, names.AUTHORITY),
            children.claim_mount(records, names.RECORDS, read_only=False),
        ],
        consortium.spec,
        snapshot.settings,
        credentials,
    )
    result.children += [secret, publisher, *children.server(pod, consortium)]
    return result
