"""What NetworkPolicies allow, by Kubernetes' rules. Our own cluster accepts them, and enforces none."""

from typing import NamedTuple


class End(NamedTuple):
    namespace: str | None
    """None for a machine outside the cluster."""
    labels: dict
    ports: dict


def end_of(namespace, pod):
    ports = {
        port["name"]: port["containerPort"] for each in pod["spec"]["containers"] for port in each.get("ports", ())
    }
    return End(namespace, pod["metadata"].get("labels", {}), ports)


def _selects(selector, labels):
    return selector.get("matchLabels", {}).items() <= labels.items()


def _is_peer(peer, home, end):
    if not end.namespace:
        return False
    labels = {"kubernetes.io/metadata.name": end.namespace}
    is_near = _selects(peer["namespaceSelector"], labels) if "namespaceSelector" in peer else end.namespace == home
    return is_near and _selects(peer.get("podSelector", {}), end.labels)


def allows(policies, source, target, port):
    """`policies` are by namespace."""

    def passes(own, other, way, peers):
        specs = [each["spec"] for each in policies.get(own.namespace, ())]
        binding = [
            each
            for each in specs
            if _selects(each["podSelector"], own.labels) and way.title() in each.get("policyTypes", ["Ingress"])
        ]
        return not binding or any(
            (not rule.get(peers) or any(_is_peer(each, own.namespace, other) for each in rule[peers]))
            and (
                not rule.get("ports")
                or any(target.ports.get(each["port"], each["port"]) == port for each in rule["ports"])
            )
            for each in binding
            for rule in each.get(way, ())
        )

    return passes(source, target, "egress", "to") and passes(target, source, "ingress", "from")
