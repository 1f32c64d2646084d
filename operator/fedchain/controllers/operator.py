"""kopf's part: watch the resources and their children, and wake the namespace's reconciler.

Only indexes and event handlers are used. They add no finalizers, so no deletion ever waits for the operator.
"""

import asyncio
import logging
from typing import Any

import kopf

from fedchain import metrics
from fedchain.api.base import GROUP, VERSION
from fedchain.api.resources import KINDS
from fedchain.controllers import names
from fedchain.controllers.cluster import Cluster
from fedchain.controllers.pods import Object
from fedchain.controllers.reconciler import Reconciler
from fedchain.controllers.settings import OperatorSettings
from fedchain.controllers.snapshot import Snapshot
from fedchain.controllers.watching import metrics_of

_CHILDREN = [
    ("", "v1", "pods"),
    ("", "v1", "secrets"),
    ("", "v1", "services"),
    ("apps", "v1", "deployments"),
    ("apps", "v1", "statefulsets"),
    ("batch", "v1", "jobs"),
    ("networking.k8s.io", "v1", "networkpolicies"),
]
# Not only our own: users' claims hold the data.
_STORAGE = [
    ("", "v1", "persistentvolumeclaims"),
    ("", "v1", "persistentvolumes"),
    ("storage.k8s.io", "v1", "storageclasses"),
]
_HEALTH, _METRICS = "http://0.0.0.0:8080/healthz", f"0.0.0.0:{metrics.METRICS_PORT}"


class _Dispatcher:
    def __init__(self, settings: OperatorSettings) -> None:
        self._settings, self._cluster = settings, Cluster()
        self._reconcilers: dict[str, tuple[Reconciler, asyncio.Task[None]]] = {}

    def snapshots(self) -> list[Snapshot]:
        return [each.snapshot for each, _ in self._reconcilers.values() if each.snapshot]

    async def watched(self, namespace: str | None, body: kopf.Body, **_: Any) -> dict[str | None, Object]:
        metadata = {key: value for key, value in body["metadata"].items() if key != "managedFields"}
        return {namespace: {**body, "metadata": metadata}}

    async def changed(
        self,
        namespace: str | None,
        body: kopf.Body,
        type: str | None,
        watched: kopf.Index[str | None, Object],
        **_: Any,
    ) -> None:
        """kopf calls this only once every index is complete."""
        self._reconcilers = {name: each for name, each in self._reconcilers.items() if not each[1].done()}
        if namespace and namespace not in self._reconcilers and body["kind"] in KINDS:
            reconciler = Reconciler(
                namespace, self._settings, self._cluster, lambda: [*watched.get(namespace, ()), *watched.get(None, ())]
            )
            self._reconcilers[namespace] = reconciler, asyncio.create_task(reconciler.run())
        for name, (reconciler, _running) in self._reconcilers.items():
            if namespace in (name, None):
                if type == "DELETED":
                    reconciler.writer.forget(dict(body))
                reconciler.wake()


async def run_operator(settings: OperatorSettings) -> None:
    for noisy in ("kopf.objects", "aiohttp.access"):
        logging.getLogger(noisy).setLevel(logging.WARNING)
    options = kopf.OperatorSettings()
    options.posting.enabled = False
    options.scanning.disabled = True
    options.watching.server_timeout = 300
    options.watching.client_timeout = 330
    options.watching.connect_timeout = 10
    for group, version, plural in _CHILDREN:
        options.watching.label_selectors[group, version, plural] = ",".join(map("=".join, names.MANAGED.items()))

    dispatcher, registry = _Dispatcher(settings), kopf.OperatorRegistry()
    kopf.on.login(registry=registry)(kopf.login_with_service_account)
    for selector in (*((GROUP, VERSION, kind.plural) for kind in KINDS.values()), *_CHILDREN, *_STORAGE):
        kopf.index(*selector, id="watched", registry=registry)(dispatcher.watched)
        kopf.on.event(*selector, registry=registry)(dispatcher.changed)  # type: ignore[arg-type]
    with metrics.serving(_METRICS, lambda: metrics_of(dispatcher.snapshots())):
        await kopf.operator(
            registry=registry,
            settings=options,
            standalone=True,
            identity="fedchain",  # type: ignore[arg-type]
            clusterwide=not settings.watch_namespaces,
            namespaces=settings.watch_namespaces,
            liveness_endpoint=_HEALTH,
        )
