"""Kubernetes objects, as pure functions of what they are for."""

import base64
import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from fedchain.api.base import API_VERSION, Model
from fedchain.api.resource import Resource
from fedchain.api.workload import SecurityContext, Storage, Workload
from fedchain.controllers import names
from fedchain.controllers.settings import OperatorSettings
from fedchain.federation.parts import PORT
from fedchain.identity.credentials import Credentials

Object = dict[str, Any]

TEMPLATE_DIGEST = "fedchain.io/template"
_DEFAULT_RESOURCES = {"requests": {"cpu": "50m", "memory": "256Mi"}}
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


def secret(name: str, owner: Resource | None, credentials: Credentials) -> Object:
    data = {file: base64.b64encode(content).decode() for file, content in credentials.files().items()}
    return _object("v1", "Secret", name, owner, {}, type="kubernetes.io/tls", data=data)


def credentials_in(found: Object | None) -> Credentials | None:
    data = (found or {}).get("data") or {}
    if not all(data.get(file) for file in Credentials.FILES):
        return None
    return Credentials(*(base64.b64decode(data[file]) for file in Credentials.FILES))


def claim(name: str, storage: Storage) -> Object:
    spec: Object = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": str(storage.size)}}}
    if storage.storage_class_name:
        spec["storageClassName"] = storage.storage_class_name
    return _object("v1", "PersistentVolumeClaim", name, None, {}, spec=spec)


@dataclass(frozen=True)
class Mount:
    path: Path
    volume: Object
    read_only: bool


def secret_mount(name: str, path: Path) -> Mount:
    return Mount(path, {"secret": {"secretName": name, "defaultMode": 0o440}}, True)


def claim_mount(name: str, path: Path, read_only: bool) -> Mount:
    return Mount(path, {"persistentVolumeClaim": {"claimName": name, "readOnly": read_only}}, read_only)


def serve_arguments(part: str, settings: Model) -> list[str]:
    # The kubelet would expand $(NAME) in a user's path or column name.
    text = settings.model_dump_json(exclude_none=True).replace("$", r"\u0024")
    return ["serve", part, text, "--credentials", str(names.CREDENTIALS)]


@dataclass(frozen=True)
class Pod:
    name: str
    component: str
    image: str
    arguments: Sequence[str]
    mounts: Sequence[Mount]
    workload: Workload
    settings: OperatorSettings
    credentials: Credentials | None = None
    """Those that it mounts. A part reads them once, so new ones replace the Pod."""
    labels: dict[str, str] = field(default_factory=dict)

    @property
    def all_labels(self) -> dict[str, str]:
        return names.MANAGED | {names.COMPONENT: self.component, names.WORKLOAD: self.name} | self.labels

    def template(self) -> Object:
        chosen = self.workload.plain()
        mounts = dict(enumerate([*self.mounts, Mount(Path("/tmp"), {"emptyDir": {}}, False)]))
        container: Object = {
            "name": self.component,
            "image": self.workload.image or self.image,
            "imagePullPolicy": self.settings.image_pull_policy,
            "command": ["fedchain"],
            "args": list(self.arguments),
            "env": [{"name": "HOME", "value": "/tmp"}, {"name": "USER", "value": "fedchain"}],
            "resources": chosen.get("resources", _DEFAULT_RESOURCES),
            "volumeMounts": [
                {"name": f"volume-{number}", "mountPath": str(each.path), "readOnly": each.read_only}
                for number, each in mounts.items()
            ],
            "terminationMessagePolicy": "FallbackToLogsOnError",
            "securityContext": {
                "allowPrivilegeEscalation": False,
                "readOnlyRootFilesystem": True,
                "capabilities": {"drop": ["ALL"]},
            },
        }
        pull_secrets = {
            each.name for each in (*self.settings.image_pull_secrets, *(self.workload.image_pull_secrets or ()))
        }
        spec: Object = {
            "containers": [container],
            "volumes": [{"name": f"volume-{number}", **each.volume} for number, each in mounts.items()],
            "imagePullSecrets": [{"name": name} for name in sorted(pull_secrets)],
            "automountServiceAccountToken": False,
            "enableServiceLinks": False,
            "securityContext": {
                **(self.workload.security_context or SecurityContext()).plain(),
                "runAsNonRoot": True,
                "fsGroupChangePolicy": "OnRootMismatch",
                "seccompProfile": {"type": "RuntimeDefault"},
            },
            **{
                key: chosen[key]
                for key in ("nodeSelector", "tolerations", "priorityClassName", "runtimeClassName")
                if key in chosen
            },
        }
        if hospital := self.labels.get(names.HOSPITAL):
            # A hospital's Pods share its volumes, which attach to one node.
            together = {
                "labelSelector": {"matchLabels": {names.HOSPITAL: hospital}},
                "topologyKey": "kubernetes.io/hostname",
            }
            spec["affinity"] = {"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [together]}}
        annotations = (
            {"fedchain.io/certificate": digest(self.credentials.certificate.decode())} if self.credentials else {}
        )
        return {"metadata": {"labels": self.all_labels, "annotations": annotations}, "spec": spec}


def server(pod: Pod, owner: Resource) -> list[Object]:
    """A Service and the one Pod behind it."""
    template, selector = pod.template(), {names.WORKLOAD: pod.name}
    template["spec"]["containers"][0] |= {
        "ports": [{"name": "grpc", "containerPort": PORT}],
        "startupProbe": {"tcpSocket": {"port": "grpc"}, "periodSeconds": 1, "failureThreshold": 300},
    }
    # Clients retry by themselves, so they need not wait for the probe.
    service = {"selector": selector, "ports": [{"name": "grpc", "port": PORT}], "publishNotReadyAddresses": True}
    deployment = {
        "replicas": 1,
        "strategy": {"type": "Recreate"},
        "selector": {"matchLabels": selector},
        "template": template,
    }
    return [
        _object("v1", "Service", pod.name, owner, pod.all_labels, spec=service),
        _object("apps/v1", "Deployment", pod.name, owner, pod.all_labels, spec=deployment),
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
