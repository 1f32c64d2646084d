"""A MECZone's edge aggregator."""

from fedchain.api.zone import MECZone
from fedchain.controllers import children, names
from fedchain.controllers.consortium import authority_cause
from fedchain.controllers.diagnosis import workload_cause
from fedchain.controllers.plan import Finding, Plan, good
from fedchain.controllers.snapshot import Snapshot
from fedchain.federation.parts import PORT
from fedchain.federation.settings import EdgeSettings
from fedchain.identity.credentials import Role


def edge_cause(snapshot: Snapshot, zone: MECZone) -> Finding | None:
    return authority_cause(snapshot, zone.spec.consortium) or workload_cause(
        snapshot, "Deployment", names.child("edge", zone.name)
    )


def plan(zone: MECZone, snapshot: Snapshot) -> Plan:
    result = Plan({"Ready": edge_cause(snapshot, zone) or good("Ready", "the edge aggregator is running")})
    if authority := snapshot.authority(zone.spec.consortium):
        name = names.child("edge", zone.name)
        credentials, secret = snapshot.issue(name, zone, authority, Role.EDGE, serves=True)
        coordinator = names.address(names.child("coordinator", zone.spec.consortium), snapshot.namespace)
        pod = children.Pod(
            name,
            "edge",
            snapshot.settings.operator_image,
            children.serve_arguments("edge", EdgeSettings(listen=f"[::]:{PORT}", coordinator=coordinator)),
            [children.secret_mount(name, names.CREDENTIALS)],
            zone.spec,
            snapshot.settings,
            credentials,
        )
        result.children += [secret, *children.server(pod, zone)]
    return result
