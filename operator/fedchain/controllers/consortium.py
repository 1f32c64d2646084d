"""A Consortium's certificate authority and coordinator, and which ledger and store it has."""

from pathlib import Path

from fedchain.api.consortium import REPLACE_AUTHORITY, Consortium
from fedchain.api.workload import StoringWorkload
from fedchain.controllers import children, fabric, ipfs, isolation, names, pods
from fedchain.controllers.authority import UNKNOWN, may_replace, sound_fingerprint, stamped
from fedchain.controllers.diagnosis import own_claim_cause, refusal, retention, workload_cause
from fedchain.controllers.plan import Finding, Plan, as_before, good, pending, problem, worst
from fedchain.controllers.pods import Object
from fedchain.controllers.snapshot import Snapshot
from fedchain.federation.parts import AUDIT_PORT, AUTHORITY, CREDENTIALS, PORT
from fedchain.federation.settings import CoordinatorSettings
from fedchain.identity.authority import Authority, fingerprint
from fedchain.identity.credentials import Role
from fedchain.ledger.fabric.settings import FabricSettings
from fedchain.metrics import METRICS_PORT
from fedchain.store.settings import IpfsSettings


def claims(consortium: Consortium) -> dict[str, StoringWorkload]:
    """With the settings of the Pods that use each."""
    spec = consortium.spec
    return {
        **dict.fromkeys(_own_claims(consortium), spec),
        **fabric.claims(consortium),
        **dict.fromkeys(ipfs.claims(consortium), spec.store),
    }


def _own_claims(consortium: Consortium) -> list[str]:
    spec = consortium.spec
    return (
        [names.child("records", consortium.name)]
        if spec.ledger.type == "Embedded" or spec.store.type == "Folder"
        else []
    )


def _earlier_authority(snapshot: Snapshot, consortium: Consortium) -> str | None:
    """None for a new consortium. Claims and Fabric's keys are made only after the authority, so they prove one."""
    remains = (
        *(snapshot.get("PersistentVolumeClaim", name) for name in claims(consortium)),
        *(snapshot.get("Secret", name) for name in fabric.key_secrets(consortium)),
    )
    return snapshot.recorded_authority(consortium.name) or (UNKNOWN if any(remains) else None)


def _loss(snapshot: Snapshot, consortium: Consortium) -> Finding | None:
    """For a consortium with no usable authority: why none is being made."""
    name, earlier = names.child("authority", consortium.name), _earlier_authority(snapshot, consortium)
    afresh = [] if may_replace(consortium, earlier) else [f"run {_replacing_command(snapshot, consortium, earlier)}"]
    if snapshot.get("Secret", name):
        root = snapshot.credentials(name)
        fault = "holds another authority" if root and sound_fingerprint(root) else "is damaged or incomplete"
        remedy, afresh = "Delete it, and restore it", ["delete it", *afresh]
    elif afresh:
        fault, remedy = "is missing", "Restore it"
    else:
        return None
    return problem(
        "KeysLost",
        f"the Secret {name} {fault}. {remedy} with kubectl fedchain restore DIR --keys-only. For a new authority "
        f"instead, under which every remote hospital must join again, {' and '.join(afresh)}",
    )


def _replacing_command(snapshot: Snapshot, consortium: Consortium, earlier: str | None) -> str:
    annotation = f"{REPLACE_AUTHORITY}={earlier}"
    return f"kubectl annotate consortium {consortium.name} {annotation} --overwrite -n {snapshot.namespace}"


def authority_cause(snapshot: Snapshot, consortium: str) -> Finding | None:
    if consortium not in snapshot.resources.consortia:
        return problem("ConsortiumMissing", f"there is no Consortium {consortium}")
    if snapshot.authority(consortium):
        return None
    name = names.child("authority", consortium)
    return (
        _loss(snapshot, snapshot.resources.consortia[consortium])
        or refusal(snapshot, ("Secret", name))
        or pending("Starting", f"the certificate authority {name} is being made")
    )


def suspended(consortium: str) -> Finding:
    return problem("ConsortiumSuspended", f"the Consortium {consortium} has spec.suspend: true")


def coordinator_cause(snapshot: Snapshot, consortium: str) -> Finding | None:
    name = names.child("coordinator", consortium)
    if snapshot.is_suspended(consortium):
        return suspended(consortium)
    if cause := authority_cause(snapshot, consortium) or workload_cause(snapshot, "Deployment", name):
        return cause
    silence = snapshot.silence.get(consortium)
    return problem("CoordinatorUnreachable", silence) if silence else None


def records_cause(snapshot: Snapshot, consortium: Consortium) -> Finding | None:
    """What is wrong with the ledger's or the store's nodes. Training may well go on meanwhile."""
    if consortium.spec.suspend:
        return suspended(consortium.name)
    if cause := authority_cause(snapshot, consortium.name):
        return cause
    causes = [own_claim_cause(snapshot, claim) for claim in _own_claims(consortium)]
    if consortium.spec.ledger.is_managed:
        channel = (
            snapshot.channels.get(consortium.name)
            or as_before(consortium, "Ready")
            or pending("Starting", "Fabric is starting")
        )
        causes.append(fabric.nodes_cause(consortium, snapshot) or (None if channel.holds == "True" else channel))
    if consortium.spec.store.is_managed:
        causes.append(ipfs.swarm_cause(consortium, snapshot))
    return worst(*causes)


def plan(consortium: Consortium, snapshot: Snapshot) -> Plan:
    spec, root = consortium.spec, names.child("authority", consortium.name)
    ready = worst(records_cause(snapshot, consortium), coordinator_cause(snapshot, consortium.name))
    result = Plan(
        {
            "Ready": ready or good("Ready", "the coordinator, the ledger and the store are running"),
            "DataRetained": retention(snapshot, claims(consortium), "the ledger and the models"),
        }
    )
    isolation.add_to(result, isolation.of_consortium(consortium, snapshot.settings), consortium, snapshot)
    authority = snapshot.authority(consortium.name)
    recorded = fingerprint(authority.root.certificate) if authority else snapshot.recorded_authority(consortium.name)
    if recorded:
        result.fields["authority"] = recorded
        result.children += [stamped(each, consortium, recorded) for each in _records(consortium, snapshot)]
    if authority:
        result.children += _coordinator(consortium, authority, snapshot)
    elif not _loss(snapshot, consortium):
        # Like the ledger that it vouches for, the authority has no owner.
        result.children.append(children.secret(root, None, Authority.create(consortium.name).root.files()))
    if spec.suspend:
        result.children = list(map(children.stopped, result.children))
    return result


def _records(consortium: Consortium, snapshot: Snapshot) -> list[Object]:
    """The ledger's and the store's children."""
    spec = consortium.spec
    return [
        *(children.claim(claim, spec.storage) for claim in _own_claims(consortium)),
        *(fabric.network_children(consortium, snapshot) if spec.ledger.is_managed else ()),
        *(ipfs.swarm_children(consortium, snapshot) if spec.store.is_managed else ()),
    ]


def _coordinator(consortium: Consortium, authority: Authority, snapshot: Snapshot) -> list[Object]:
    spec, name = consortium.spec, names.child("coordinator", consortium.name)
    made = [
        snapshot.issue(name, consortium, authority, Role.COORDINATOR, names.host(name, snapshot.namespace)),
        snapshot.issue(names.child("publisher", consortium.name), consortium, authority, Role.PUBLISHER),
    ]
    reads = [authority.root.certificate]
    mounts = [
        pods.secret_mount(name, CREDENTIALS),
        pods.secret_mount(names.child("authority", consortium.name), AUTHORITY),
        *(pods.claim_mount(claim, names.RECORDS, read_only=False) for claim in _own_claims(consortium)),
    ]
    ledger: FabricSettings | Path = names.RECORDS
    store: IpfsSettings | Path = names.RECORDS
    if spec.ledger.type == "Fabric":
        own_secret = spec.ledger.external.identity_secret if spec.ledger.external else None
        if not (to_fabric := fabric.access(consortium, consortium, Role.COORDINATOR, own_secret, snapshot)):
            return made
        ledger, made, mounts, reads = (
            to_fabric.settings,
            made + to_fabric.children,
            [*mounts, to_fabric.mount],
            reads + to_fabric.reads,
        )
    if spec.store.type == "IPFS":
        if not (to_ipfs := ipfs.access(consortium, snapshot)):
            return made
        store, mounts, reads = to_ipfs[0], mounts + to_ipfs[1], [*reads, to_ipfs[2]]
    settings = CoordinatorSettings(
        listen=f"[::]:{PORT}",
        audit=f":{AUDIT_PORT}",
        metrics=f"0.0.0.0:{METRICS_PORT}",
        ledger=ledger,
        store=store,
        certificate_seconds=spec.certificate_seconds,
    )
    pod = pods.part(
        name,
        "coordinator",
        settings,
        mounts,
        spec,
        snapshot.settings,
        reads,
        ports={"grpc": PORT, "audit": AUDIT_PORT, "metrics": METRICS_PORT},
    )
    return made + children.server(pod, consortium)
