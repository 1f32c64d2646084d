"""NetworkPolicies: which of a namespace's parts may dial which, and on what port."""

from collections.abc import Iterable, Mapping

from fedchain.api.consortium import Consortium
from fedchain.api.resource import Resource
from fedchain.controllers import children, names
from fedchain.controllers.plan import Plan
from fedchain.controllers.pods import Object
from fedchain.controllers.settings import Isolation, OperatorSettings
from fedchain.controllers.snapshot import Snapshot

# To each part and its port, by name, from these.
_ARROWS = {
    ("edge", "grpc"): ["hospital"],
    ("edge", "metrics"): ["watchers"],
    ("coordinator", "grpc"): ["edge", "publisher", "operator"],
    ("coordinator", "audit"): ["auditors"],
    ("coordinator", "metrics"): ["watchers"],
    ("peer", "grpc"): ["coordinator", "edge", "peer", "operator"],
    ("peer", "metrics"): ["watchers"],
    ("orderer", "grpc"): ["peer", "orderer", "operator"],
    ("orderer", "admin"): ["operator"],
    ("orderer", "metrics"): ["watchers"],
    ("ipfs", "api"): ["coordinator", "watchers"],
    ("ipfs", "swarm"): ["ipfs"],
}
_PARTS = ("hospital", "publisher", "visit", "edge", "coordinator", "peer", "orderer", "ipfs")
_DNS = {"ports": [{"port": 53, "protocol": protocol} for protocol in ("UDP", "TCP")]}


def _pods(part: str) -> Object:
    return {"podSelector": {"matchLabels": names.MANAGED | {names.COMPONENT: part}}}


def _policy(part: str, outsiders: Isolation, dials_out: bool) -> Object:
    def peers(sources: Iterable[str]) -> list[Object]:
        return [peer for each in sources for peer in ([_pods(each)] if each in _PARTS else getattr(outsiders, each))]

    # A rule with no peers would let everyone in.
    ingress = [
        {"from": found, "ports": [{"port": port}]}
        for (target, port), sources in _ARROWS.items()
        if target == part and (found := peers(sources))
    ]
    # Its target's policy names the port. Not every network plugin can match a port's name on the way out.
    targets = dict.fromkeys(target for (target, _), sources in _ARROWS.items() if part in sources)
    egress = [{}] if dials_out else [{"to": list(map(_pods, targets))}, _DNS] if targets else []
    return _pods(part) | {"policyTypes": ["Ingress", "Egress"], "ingress": ingress, "egress": egress}


def of_consortium(consortium: Consortium, settings: OperatorSettings) -> dict[str, Object | None]:
    """The coordinator downloads pretrained weights, and a ledger or a store of the user's own can be anywhere."""
    outward, outsiders = ["coordinator", *(["edge"] if consortium.spec.ledger.external else [])], settings.isolation
    return {f"only-{part}": _policy(part, outsiders, part in outward) if outsiders else None for part in _PARTS}


def of_published(edge: str) -> Object:
    return {"podSelector": {"matchLabels": {names.WORKLOAD: edge}}, "ingress": [{"ports": [{"port": "grpc"}]}]}


def add_to(plan: Plan, policies: Mapping[str, Object | None], owner: Resource, snapshot: Snapshot) -> None:
    for title, spec in policies.items():
        name = names.child(title, owner.name)
        if spec:
            plan.children.append(children.network_policy(name, owner, spec))
        elif found := snapshot.get("NetworkPolicy", name):
            plan.unwanted.append(found)
