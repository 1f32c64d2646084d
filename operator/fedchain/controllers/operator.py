"""kopf's part: watch the resources and their children, and wake the namespace's reconciler.

Only event handlers are used. They add no finalizers, so no deletion ever waits for the operator. kopf's indexes are
not, because they keep an object that is deleted while the watch is down.
"""

import asyncio
import logging
from typing import Any

import kopf

from fedchain import metrics
from fedchain.api.base import API_VERSION
from fedchain.api.resources import KINDS
from fedchain.controllers import names
from fedchain.controllers.cache import Cache, Collection
from fedchain.controllers.cluster import Cluster, plural_of
from fedchain.controllers.listings import observed_session
from fedchain.controllers.pods import Object
from fedchain.controllers.reconciler import Reconciler
from fedchain.controllers.settings import OperatorSettings
from fedchain.controllers.snapshot import Snapshot
from fedchain.controllers.watching import metrics_of

# The API version of each kind.
_CHILDREN = {
    "Pod": "v1",
    "Secret": "v1",
    "Service": "v1",
    "Deployment": "apps/v1",
    "StatefulSet": "apps/v1",
    "Job": "batch/v1",
    "NetworkPolicy": "networking.k8s.io/v1",
}
# Not only our own claims: users' hold the data.
_NAMESPACED = dict.fromkeys(KINDS, API_VERSION) | _CHILDREN | {"PersistentVolumeClaim": "v1"}
_CLUSTER_SCOPED = {"PersistentVolume": "v1", "StorageClass": "storage.k8s.io/v1"}
_HEALTH, _METRICS = "http://0.0.0.0:8080/healthz", f"0.0.0.0:{metrics.METRICS_PORT}"


class _Dispatcher:
    def __init__(self, settings: OperatorSettings) -> None:
        self._settings, self._cluster = settings, Cluster()
        self._reconcilers: dict[str, tuple[Reconciler, asyncio.Task[None]]] = {}
        scopes: list[str | None] = [*settings.watch_namespaces] or [None]
        self._cache = Cache(
            [*((kind, scope) for kind in _NAMESPACED for scope in scopes), *((kind, None) for kind in _CLUSTER_SCOPED)]
        )

    def snapshots(self) -> list[Snapshot]:
        return [each.snapshot for each, _ in self._reconcilers.values() if each.snapshot]

    async def log_in(self, **arguments: Any) -> kopf.AiohttpSession | None:
        connection = kopf.login_with_service_account(**arguments)
        return observed_session(connection, self._listed) if connection else None

    def _listed(self, collection: Collection, items: list[Object], version: int) -> None:
        if self._cache.holds(collection):
            self._cache.replace(collection, items, version)
            self._wake(None, self._cache.namespaces_with(KINDS))

    async def changed(self, namespace: str | None, event: kopf.RawEvent, **_: Any) -> None:
        # An event with no type is an item of a list, which the cache already has.
        if event["type"]:
            found = dict(event["object"])
            (self._cache.remove if event["type"] == "DELETED" else self._cache.put)(found)
            self._wake(namespace, {namespace} if namespace and found["kind"] in KINDS else set())

    def _wake(self, namespace: str | None, inhabited: set[str]) -> None:
        """Wake one namespace's reconciler, or all. Those that are `inhabited` by resources get one if they lack it."""
        if not self._cache.is_synced:
            return
        self._reconcilers = {name: each for name, each in self._reconcilers.items() if not each[1].done()}
        for name in inhabited - self._reconcilers.keys():
            reconciler = Reconciler(name, self._settings, self._cluster, self._cache)
            self._reconcilers[name] = reconciler, asyncio.create_task(reconciler.run())
        for name, (reconciler, _running) in self._reconcilers.items():
            if namespace in (name, None):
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
    # The cache takes each list whole, from one response.
    options.watching.initial_streaming = False
    options.watching.chunk_size = None

    dispatcher, registry = _Dispatcher(settings), kopf.OperatorRegistry()
    kopf.on.login(registry=registry)(dispatcher.log_in)
    for kind, api_version in (_NAMESPACED | _CLUSTER_SCOPED).items():
        group, _, version = api_version.rpartition("/")
        selector = group, version, plural_of(kind)
        kopf.on.event(*selector, registry=registry)(dispatcher.changed)
        if kind in _CHILDREN:
            options.watching.label_selectors[selector] = ",".join(map("=".join, names.MANAGED.items()))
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
