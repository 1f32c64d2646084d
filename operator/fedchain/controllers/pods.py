"""Pod templates that pass `restricted` Pod Security."""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from fedchain.api.base import Model
from fedchain.api.workload import SecurityContext, Workload
from fedchain.controllers import names
from fedchain.controllers.settings import OperatorSettings
from fedchain.federation.parts import SETTINGS_VARIABLE

Object = dict[str, Any]

_DEFAULT_RESOURCES = {"requests": {"cpu": "20m", "memory": "256Mi"}}
_PLACEMENT = ("nodeSelector", "tolerations", "priorityClassName", "runtimeClassName")
# Our parts end at once on SIGTERM. One that is still importing has no handler yet, and serves on until it is killed.
_PART_GRACE_SECONDS = 3


@dataclass(frozen=True)
class Mount:
    path: Path
    volume: Object
    read_only: bool


def secret_key(path: str) -> str:
    return path.replace("/", "_")


def secret_mount(name: str, path: Path) -> Mount:
    return Mount(path, {"secret": {"secretName": name, "defaultMode": 0o440}}, True)


def folder_mount(name: str, files: Iterable[str], path: Path, executable: str | None = None) -> Mount:
    """Some of a Secret's files, at their own paths. Those under `executable` can be run."""
    items = [
        {"key": secret_key(file), "path": file, "mode": 0o550 if executable and file.startswith(executable) else 0o440}
        for file in files
    ]
    return Mount(path, {"secret": {"secretName": name, "items": items}}, True)


def claim_mount(name: str, path: Path, read_only: bool) -> Mount:
    return Mount(path, {"persistentVolumeClaim": {"claimName": name, "readOnly": read_only}}, read_only)


def claims_in(pod: Object) -> list[str]:
    """The claims that a Pod, or a Pod template, mounts."""
    volumes = pod["spec"].get("volumes", ())
    return [each["persistentVolumeClaim"]["claimName"] for each in volumes if "persistentVolumeClaim" in each]


@dataclass(frozen=True)
class Pod:
    name: str
    component: str
    image: str
    command: Sequence[str]
    mounts: Sequence[Mount]
    workload: Workload
    settings: OperatorSettings
    reads: Sequence[bytes] = ()
    """What it reads from its Secrets once, at the start. A change replaces the Pod."""
    labels: Mapping[str, str] = field(default_factory=dict)
    environment: Mapping[str, str] = field(default_factory=dict)
    ports: Mapping[str, int] = field(default_factory=dict)
    """It has started when the first is open."""
    sidecar: tuple[str, list[str]] | None = None
    """The name and command of a second container, from the operator's image."""
    grace_seconds: int = 30

    @property
    def all_labels(self) -> dict[str, str]:
        return {**names.MANAGED, names.COMPONENT: self.component, names.WORKLOAD: self.name, **self.labels}

    def _container(self, name: str, image: str, command: Sequence[str]) -> Object:
        return {
            "name": name,
            "image": image,
            "imagePullPolicy": self.settings.image_pull_policy,
            "command": list(command),
            "resources": _DEFAULT_RESOURCES,
            "terminationMessagePolicy": "FallbackToLogsOnError",
            "securityContext": {
                "allowPrivilegeEscalation": False,
                "readOnlyRootFilesystem": True,
                "capabilities": {"drop": ["ALL"]},
            },
        }

    def template(self) -> Object:
        chosen = self.workload.plain()
        mounts = {
            f"volume-{number}": each
            for number, each in enumerate([*self.mounts, Mount(Path("/tmp"), {"emptyDir": {}}, False)])
        }
        # The kubelet would expand $(NAME) in a user's path or column name.
        variables = {"HOME": "/tmp", "USER": "fedchain"} | {
            name: value.replace("$", "$$") for name, value in self.environment.items()
        }
        main = self._container(self.component, self.workload.image or self.image, self.command) | {
            "env": [{"name": name, "value": value} for name, value in variables.items()],
            "resources": chosen.get("resources", _DEFAULT_RESOURCES),
            "volumeMounts": [
                {"name": name, "mountPath": str(each.path), "readOnly": each.read_only} for name, each in mounts.items()
            ],
        }
        if self.ports:
            main["ports"] = [{"name": name, "containerPort": port} for name, port in self.ports.items()]
            main["startupProbe"] = {
                "tcpSocket": {"port": next(iter(self.ports))},
                "periodSeconds": 1,
                "failureThreshold": 600,
            }
        sidecars = (
            [self._container(self.sidecar[0], self.settings.operator_image, self.sidecar[1])] if self.sidecar else []
        )
        pull_secrets = {
            each.name for each in (*self.settings.image_pull_secrets, *(self.workload.image_pull_secrets or ()))
        }
        spec: Object = {
            "containers": [main, *sidecars],
            "volumes": [{"name": name, **each.volume} for name, each in mounts.items()],
            "imagePullSecrets": [{"name": name} for name in sorted(pull_secrets)],
            "automountServiceAccountToken": False,
            "enableServiceLinks": False,
            "terminationGracePeriodSeconds": self.grace_seconds,
            "securityContext": {
                **(self.workload.security_context or SecurityContext()).plain(),
                "runAsNonRoot": True,
                "fsGroupChangePolicy": "OnRootMismatch",
                "seccompProfile": {"type": "RuntimeDefault"},
            },
            **{key: chosen[key] for key in _PLACEMENT if key in chosen},
            **self._neighbours(),
        }
        annotations = {
            "fedchain.io/reads": hashlib.sha256(b"\0".join(self.reads)).hexdigest()[:16],
            "kubectl.kubernetes.io/default-container": self.component,
        }
        return {"metadata": {"labels": self.all_labels, "annotations": annotations}, "spec": spec}

    def _neighbours(self) -> Object:
        if hospital := self.labels.get(names.HOSPITAL):
            # A hospital's Pods share its volumes, which attach to one node.
            together = {"labelSelector": {"matchLabels": {names.HOSPITAL: hospital}}, "topologyKey": names.NODE}
            return {"affinity": {"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [together]}}}
        if consortium := self.labels.get(names.CONSORTIUM):
            # Copies of the ledger or the store should not fail together.
            alike = {"matchLabels": {names.CONSORTIUM: consortium, names.COMPONENT: self.component}}
            apart = {
                "maxSkew": 1,
                "topologyKey": names.NODE,
                "whenUnsatisfiable": "ScheduleAnyway",
                "labelSelector": alike,
            }
            return {"topologySpreadConstraints": [apart]}
        return {}


def part(
    name: str,
    component: str,
    told: Model,
    mounts: Sequence[Mount],
    workload: Workload,
    settings: OperatorSettings,
    reads: Sequence[bytes],
    **rest: Any,
) -> Pod:
    """One of FedChain's own. Its settings are in the environment, where `kubectl exec` finds them too."""
    environment = {SETTINGS_VARIABLE: told.model_dump_json(exclude_none=True)}
    return Pod(
        name,
        component,
        settings.trainer_image,
        ["fedchain", "serve", component],
        mounts,
        workload,
        settings,
        reads,
        environment=environment,
        grace_seconds=_PART_GRACE_SECONDS,
        **rest,
    )
