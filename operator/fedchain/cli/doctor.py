"""`kubectl fedchain doctor`."""

from collections.abc import Callable, Iterator
from typing import Any

import click

from fedchain.cli.kubectl import Kubectl, with_kubectl
from fedchain.errors import FedChainError, listing

_OLDEST_KUBERNETES = 30
_OPERATOR = "--selector=app.kubernetes.io/name=fedchain,app.kubernetes.io/component=operator"
_FINE = ("Succeeded", "Suspended", "Cancelled")


def _kubernetes(kubectl: Kubectl) -> Iterator[str]:
    import json

    server = json.loads(kubectl.run("get", "--raw=/version"))
    if int(server["minor"].rstrip("+")) < _OLDEST_KUBERNETES:
        yield f"it is {server['gitVersion']}, and FedChain needs 1.{_OLDEST_KUBERNETES} or later"


def _fields(schema: dict[str, Any], path: str = "") -> Iterator[str]:
    for name, each in schema.get("items", schema).get("properties", {}).items():
        yield f"{path}.{name}"
        yield from _fields(each, f"{path}.{name}")


def _definitions(kubectl: Kubectl) -> Iterator[str]:
    from fedchain.api.base import GROUP
    from fedchain.api.generate import schema
    from fedchain.api.resources import KINDS

    found = {
        each["spec"]["names"]["kind"]: each
        for each in kubectl.items("crds", *(f"{kind.plural}.{GROUP}" for kind in KINDS.values()))
    }
    for name, kind in KINDS.items():
        if name not in found:
            yield f"{name} is not defined: install the chart"
        elif lacking := set(_fields(schema(kind))) - set(
            _fields(found[name]["spec"]["versions"][0]["schema"]["openAPIV3Schema"])
        ):
            yield f"{name} lacks {listing(sorted(lacking), most=3)}: upgrade the chart to this plugin's release"


def _operator(kubectl: Kubectl) -> Iterator[str]:
    import json

    from fedchain.controllers.diagnosis import condition_of

    if not (deployments := kubectl.items("deployments", "--all-namespaces", _OPERATOR)):
        yield "it is not installed: install the chart"
        return
    own = (
        kubectl.namespace
        or kubectl.run("config", "view", "--minify", "--output=jsonpath={..namespace}").decode()
        or "default"
    )
    watched = [
        json.loads(each["spec"]["template"]["spec"]["containers"][0]["args"][-1])["watchNamespaces"]
        for each in deployments
    ]
    if (count := sum(not each or own in each for each in watched)) != 1:
        yield f"{count} operators watch the namespace {own}: set watchNamespaces so that one does"
    pods = kubectl.items("pods", "--all-namespaces", _OPERATOR)
    if not pods:
        yield "it has no Pod: kubectl describe its Deployment"
    for pod in (each for each in pods if not condition_of(each, "Ready")):
        waits = [each["state"].get("waiting", {}) for each in pod["status"].get("containerStatuses", ())]
        causes = (each["message"] for each in (*waits, *pod["status"].get("conditions", ())) if each.get("message"))
        yield f"its Pod {pod['metadata']['name']} is not ready: {next(causes, pod['status']['phase'])}"


def _storage(kubectl: Kubectl) -> Iterator[str]:
    marks = (each["metadata"].get("annotations", {}) for each in kubectl.items("storageclasses"))
    if not any(each.get("storageclass.kubernetes.io/is-default-class") == "true" for each in marks):
        yield "there is no default StorageClass: mark one, or set storage.storageClassName on every resource"


def _resources(kubectl: Kubectl) -> Iterator[str]:
    alike: dict[tuple[str, str], list[str]] = {}
    for each in kubectl.items("fedchain"):
        status, name = each.get("status", {}), f"{each['kind']} {each['metadata']['name']}"
        # A volume's reclaim policy is a choice, and its condition says what follows from it.
        faults = [
            one for one in status.get("conditions", ()) if one["status"] == "False" and one["type"] != "DataRetained"
        ]
        if not status:
            faults = [{"reason": "Unseen", "message": "the operator has not looked at it"}]
        for fault in () if status.get("phase") in _FINE else faults[:1]:
            alike.setdefault((each["kind"], fault["reason"]), []).append(f"{name}: {fault['message']}")
    return (f"{listing(lines, '; ', 3)} ({reason})" for (_, reason), lines in alike.items())


_CHECKS: dict[str, Callable[[Kubectl], Iterator[str]]] = {
    "Kubernetes": _kubernetes,
    "The resource definitions": _definitions,
    "The operator": _operator,
    "Storage": _storage,
    "This namespace's resources": _resources,
}


@click.command()
@with_kubectl
def doctor(kubectl: Kubectl) -> None:
    """Say what is wrong with an install. It changes nothing, and exits with 1 if anything is."""
    from fedchain.cli.output import shown

    is_well = True
    for title, check in _CHECKS.items():
        try:
            faults = list(check(kubectl))
        except FedChainError as error:
            if check is _kubernetes:
                raise
            faults = [f"cannot be checked: {error}"]
        click.echo(f"{title}: {'' if faults else 'ok'}".rstrip() + "".join(f"\n  {shown(each)}" for each in faults))
        is_well &= not faults
    if not is_well:
        raise SystemExit(1)
