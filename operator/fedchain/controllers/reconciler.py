"""One namespace's loop: gather, decide, write. It keeps nothing that matters, so a restart changes nothing."""

import asyncio
import logging
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from fedchain.api.resources import KINDS, Resources
from fedchain.controllers import consortium, hospital, task, zone
from fedchain.controllers.cache import Cache
from fedchain.controllers.channels import Channels
from fedchain.controllers.cluster import Cluster
from fedchain.controllers.links import Links
from fedchain.controllers.plan import Plan
from fedchain.controllers.pods import Object
from fedchain.controllers.settings import OperatorSettings
from fedchain.controllers.snapshot import Snapshot
from fedchain.controllers.writer import Writer
from fedchain.metrics import RECONCILING

log = logging.getLogger(__name__)

# In the order in which they depend on each other.
_PLANNERS: dict[str, Callable[[Any, Snapshot], Plan]] = {
    "consortia": consortium.plan,
    "meczones": zone.plan,
    "hospitalclients": hospital.plan,
    "trainingtasks": task.plan,
}
_PAUSE_SECONDS = 0.2
# Some findings depend on time alone: a wait that has grown long, a certificate that has grown old.
_RESYNC_SECONDS = 10


def _resources(objects: Iterable[Object]) -> Resources:
    resources = Resources()
    for found in objects:
        # Making children for a resource that is going would hold up a foreground deletion.
        if found["kind"] in KINDS and not found["metadata"].get("deletionTimestamp"):
            body = {part: found[part] for part in ("metadata", "spec", "status") if part in found}
            # One that does not fit fails the pass. Left out, it would count as deleted, and a task would be cancelled.
            resources.add(KINDS[found["kind"]].model_validate(body, extra="ignore"))
    return resources


class Reconciler:
    def __init__(self, namespace: str, settings: OperatorSettings, cluster: Cluster, cache: Cache) -> None:
        self._namespace, self._settings, self._cache = namespace, settings, cache
        self._stale = asyncio.Event()
        self.snapshot: Snapshot | None = None
        self._writer = Writer(cluster, cache, namespace)
        self._links, self._channels = Links(self.wake), Channels(self.wake)

    def wake(self) -> None:
        self._stale.set()

    async def run(self) -> None:
        """Returns when the namespace holds no resource."""
        while True:
            self._stale.clear()
            try:
                with RECONCILING.time():
                    if not await self._pass():
                        return
            except Exception:
                log.exception("reconciling %s failed; trying again", self._namespace)
                await asyncio.sleep(1)
                continue
            await asyncio.sleep(_PAUSE_SECONDS)
            with suppress(TimeoutError):
                await asyncio.wait_for(self._stale.wait(), _RESYNC_SECONDS)

    async def _pass(self) -> bool:
        objects = self._cache.visible_in(self._namespace)
        self._writer.forget_all_but(objects)
        resources = _resources(objects.values())
        snapshot = self.snapshot = Snapshot(
            self._namespace, self._settings, datetime.now(UTC), resources, objects, refusals=self._writer.refusals()
        )
        self._links.update(snapshot)
        self._channels.update(snapshot)
        plans = []
        for plural, planner in _PLANNERS.items():
            for resource in getattr(resources, plural).values():
                plans.append((resource, plan := planner(resource, snapshot)))
                await self._writer.carry_out(plan, snapshot)
        # Children first: nothing waits for a status.
        for resource, plan in plans:
            await self._writer.report(resource, plan, snapshot)
        if self._writer.refusals() != snapshot.refusals:
            self.wake()
        return bool(plans)
