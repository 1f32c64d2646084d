"""How hospitals on their own premises reach a zone's edge."""

from fedchain.api.zone import Endpoint, MECZone
from fedchain.controllers import children, names
from fedchain.controllers.diagnosis import is_old, refusal
from fedchain.controllers.plan import Finding, pending, problem
from fedchain.controllers.pods import Object
from fedchain.controllers.snapshot import Snapshot
from fedchain.federation.parts import PORT

_HTTPS = 443


def name_of(zone: MECZone) -> str:
    return names.child("endpoint", zone.name)


def service(zone: MECZone, endpoint: Endpoint) -> Object:
    port: Object = {"name": "tls", "port": PORT, "targetPort": "grpc"}
    if endpoint.type == "LoadBalancer":
        port["port"] = endpoint.port or _HTTPS
    elif endpoint.type == "NodePort" and endpoint.port:
        port["nodePort"] = endpoint.port
    kind, edge = "ClusterIP" if endpoint.type == "Passthrough" else endpoint.type, names.child("edge", zone.name)
    return children.endpoint(name_of(zone), edge, zone, endpoint.annotations or {}, port, type=kind)


def hosts(zone: MECZone, snapshot: Snapshot) -> list[str]:
    if not zone.spec.endpoint:
        return []
    status = (snapshot.get("Service", name_of(zone)) or {}).get("status", {})
    balancers = status.get("loadBalancer", {}).get("ingress") or ()
    return zone.spec.endpoint.hosts or [
        each[kind] for kind in ("hostname", "ip") for each in balancers if each.get(kind)
    ]


def address(zone: MECZone, snapshot: Snapshot) -> str | None:
    endpoint, found = zone.spec.endpoint, snapshot.get("Service", name_of(zone))
    if not (endpoint and found and (known := hosts(zone, snapshot))):
        return None
    port = found["spec"]["ports"][0].get("nodePort") if endpoint.type == "NodePort" else endpoint.port or _HTTPS
    return f"{f'[{known[0]}]' if ':' in known[0] else known[0]}:{port}" if port else None


def cause(zone: MECZone, snapshot: Snapshot) -> Finding | None:
    if refused := refusal(snapshot, ("Service", name_of(zone))):
        return refused
    if not zone.spec.endpoint or address(zone, snapshot):
        return None
    is_late = (found := snapshot.get("Service", name_of(zone))) and is_old(snapshot, found)
    words = f"the Service {name_of(zone)} has no address yet; with no load balancer in the cluster, use NodePort"
    return (problem if is_late else pending)("NoAddress", words)
