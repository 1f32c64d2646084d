"""A MECZone's edge aggregator."""

from fedchain.api.zone import MECZone
from fedchain.controllers import children, endpoint, fabric, isolation, names, pods
from fedchain.controllers.consortium import authority_cause
from fedchain.controllers.diagnosis import workload_cause
from fedchain.controllers.plan import Finding, Plan, good, problem, worst
from fedchain.controllers.snapshot import Snapshot
from fedchain.federation.parts import CREDENTIALS, PORT
from fedchain.federation.settings import EdgeSettings
from fedchain.identity.credentials import Role
from fedchain.metrics import METRICS_PORT


def edge_cause(snapshot: Snapshot, zone: MECZone) -> Finding | None:
    if cause := authority_cause(snapshot, zone.spec.consortium):
        return cause
    if bool(snapshot.resources.consortia[zone.spec.consortium].spec.ledger.external) != bool(
        zone.spec.ledger_identity_secret
    ):
        return problem(
            "LedgerIdentity",
            f"{zone.name} must set ledgerIdentitySecret if, and only if, the ledger is external",
        )
    return workload_cause(snapshot, "Deployment", names.child("edge", zone.name))


def plan(zone: MECZone, snapshot: Snapshot) -> Plan:
    cause = worst(edge_cause(snapshot, zone), endpoint.cause(zone, snapshot))
    result, name = (
        Plan({"Ready": cause or good("Ready", "the edge aggregator is running")}),
        names.child("edge", zone.name),
    )
    is_guarded = zone.spec.endpoint and snapshot.settings.isolation
    isolation.add_to(result, {"open": isolation.of_published(name) if is_guarded else None}, zone, snapshot)
    if zone.spec.endpoint:
        result.children.append(endpoint.service(zone, zone.spec.endpoint))
    elif published := snapshot.get("Service", endpoint.name_of(zone)):
        result.unwanted.append(published)
    if address := endpoint.address(zone, snapshot):
        result.fields["endpoint"] = address
    if not (authority := snapshot.authority(zone.spec.consortium)):
        return result
    consortium = snapshot.resources.consortia[zone.spec.consortium]
    to_fabric = fabric.access(consortium, zone, Role.EDGE, zone.spec.ledger_identity_secret, snapshot)
    if consortium.spec.ledger.type == "Fabric" and not to_fabric:
        return result
    hosts = [names.host(name, snapshot.namespace), *endpoint.hosts(zone, snapshot)]
    secret = snapshot.issue(name, zone, authority, Role.EDGE, *hosts)
    # A renewal reaches a running Pod only after a minute or so, which is too long to wait for a new name.
    mounts, reads = [pods.secret_mount(name, CREDENTIALS)], [authority.root.certificate, *map(str.encode, hosts)]
    if to_fabric:
        mounts, reads = [*mounts, to_fabric.mount], reads + to_fabric.reads
        result.children += to_fabric.children
    coordinator = names.address(names.child("coordinator", consortium.name), snapshot.namespace)
    settings = EdgeSettings(
        listen=f"[::]:{PORT}",
        metrics=f"0.0.0.0:{METRICS_PORT}",
        coordinator=coordinator,
        ledger=to_fabric.settings if to_fabric else None,
    )
    pod = pods.part(
        name,
        "edge",
        settings,
        mounts,
        zone.spec,
        snapshot.settings,
        reads,
        ports={"grpc": PORT, "metrics": METRICS_PORT},
    )
    result.children += [secret, *children.server(pod, zone)]
    return result
