"""Kubernetes objects, as pure functions of what they are for."""

import base64
import hashlib
import json
from collections.abc import Mapping
from typing import Any

from fedchain.api.base import API_VERSION
from fedchain.api.resource import Resource
from fedchain.api.workload import Storage
from fedchain.controllers import names
from fedchain.controllers.pods import Object, Pod, secret_key

TEMPLATE_DIGEST = "fedchain.io/template"
OWN_VOLUME = "data"
_FOREVER = 2**31 - 1


def digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def _object(version: str, kind: str, name: str, owner: Resource | None, labels: dict[str, str], **rest: Any) -> Object:
    """An object with no owner outlives every resource."""
    metadata: Object = {"name": name, "labels": names.MANAGED | labels}
    if owner:
        reference = {"apiVersion": API_VERSION, "kind": type(owner).__name__, "name": owner.name}
        metadata["ownerReferences"] = [reference | {"uid": owner.metadata.uid, "controller": True}]
    return {"apiVersion": version, "kind": kind, "metadata": metadata, **rest}


def secret(name: str, owner: Resource | None, files: Mapping[str, bytes]) -> Object:
    data = {secret_key(file): base64.b64encode(content).decode() for file, content in files.items()}
    return _object("v1", "Secret", name, owner, {}, data=data)


def claim(name: str, storage: Storage) -> Object:
    spec: Object = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": str(storage.size)}}}
    if storage.storage_class_name:
        spec["storageClassName"] = storage.storage_class_name
    return _object("v1", "PersistentVolumeClaim", name, None, {}, spec=spec)


def _service(pod: Pod, owner: Resource, **more: Any) -> Object:
    ports = [{"name": name, "port": port} for name, port in pod.ports.items()]
    # Clients retry by themselves, so they need not wait for the probe.
    spec = {"selector": {names.WORKLOAD: pod.name}, "ports": ports, "publishNotReadyAddresses": True, **more}
    return _object("v1", "Service", pod.name, owner, pod.all_labels, spec=spec)


def endpoint(name: str, target: str, owner: Resource, annotations: dict[str, str], port: Object, **spec: Any) -> Object:
    """One port of a workload. It has no component, so nothing takes it for something to scrape."""
    spec |= {"selector": {names.WORKLOAD: target}, "ports": [port], "ipFamilyPolicy": "PreferDualStack"}
    made = _object("v1", "Service", name, owner, {}, spec=spec)
    made["metadata"]["annotations"] = annotations
    return made


def network_policy(name: str, owner: Resource, spec: Object) -> Object:
    return _object("networking.k8s.io/v1", "NetworkPolicy", name, owner, {}, spec=spec)


def stopped(child: Object) -> Object:
    return child | {"spec": child["spec"] | {"replicas": 0}} if "replicas" in child.get("spec", ()) else child


def server(pod: Pod, owner: Resource) -> list[Object]:
    """A Service and the one Pod behind it."""
    selector = {"matchLabels": {names.WORKLOAD: pod.name}}
    spec = {"replicas": 1, "strategy": {"type": "Recreate"}, "selector": selector, "template": pod.template()}
    return [_service(pod, owner), _object("apps/v1", "Deployment", pod.name, owner, pod.all_labels, spec=spec)]


def replicated(pod: Pod, owner: Resource, replicas: int, storage: Storage) -> list[Object]:
    """A StatefulSet whose Pods each have a name in DNS and in NODE, and a volume at `names.STATE`."""
    template = pod.template()
    container = template["spec"]["containers"][0]
    container["env"].append({"name": "NODE", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}})
    container["volumeMounts"].append({"name": OWN_VOLUME, "mountPath": str(names.STATE)})
    # This template cannot be edited, so the size is set on the claims, which are made first.
    own = claim(OWN_VOLUME, storage.model_copy(update={"size": "1Gi"}))
    spec = {
        "replicas": replicas,
        "serviceName": pod.name,
        "podManagementPolicy": "Parallel",
        "selector": {"matchLabels": {names.WORKLOAD: pod.name}},
        "template": template,
        "volumeClaimTemplates": [own],
    }
    return [
        _service(pod, owner, clusterIP="None"),
        _object("apps/v1", "StatefulSet", pod.name, owner, pod.all_labels, spec=spec),
    ]


def job(pod: Pod, owner: Resource, suspend: bool) -> Object:
    template = pod.template()
    template["spec"]["restartPolicy"] = "OnFailure"
    made = _object(
        "batch/v1",
        "Job",
        pod.name,
        owner,
        pod.all_labels,
        spec={"suspend": suspend, "backoffLimit": _FOREVER, "template": template},
    )
    made["metadata"]["annotations"] = {TEMPLATE_DIGEST: digest([template, owner.metadata.uid])}
    return made
