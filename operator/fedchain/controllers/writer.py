"""Carry out plans in one namespace, writing only what differs."""

import logging
from collections.abc import Container
from contextlib import suppress
from datetime import datetime
from typing import Any

from fedchain.api.base import API_VERSION
from fedchain.api.resource import Resource
from fedchain.controllers.cache import Cache
from fedchain.controllers.children import TEMPLATE_DIGEST, digest
from fedchain.controllers.cluster import Cluster, Rejected
from fedchain.controllers.diagnosis import condition_of
from fedchain.controllers.plan import Finding, Plan, timestamp
from fedchain.controllers.pods import Object
from fedchain.controllers.snapshot import Key, Snapshot, key_of

log = logging.getLogger(__name__)

_RETRY_REFUSED_SECONDS = 10


def _content(found: Object) -> str:
    """Changes when anyone edits the object, but not with its status."""
    metadata = found["metadata"]
    return digest([metadata["uid"], metadata.get("ownerReferences"), found.get("spec"), found.get("data")])


class Writer:
    def __init__(self, cluster: Cluster, cache: Cache, namespace: str) -> None:
        self._cluster, self._cache, self._namespace = cluster, cache, namespace
        self._applied: dict[Key, tuple[str, str]] = {}
        self._refused: dict[Key, tuple[str, datetime, str]] = {}

    def forget_all_but(self, existing: Container[Key]) -> None:
        self._applied = {key: each for key, each in self._applied.items() if key in existing}

    def refusals(self) -> dict[Key, str]:
        return {key: said for key, (_, _, said) in self._refused.items()}

    async def carry_out(self, plan: Plan, snapshot: Snapshot) -> None:
        for unwanted in plan.unwanted:
            await self._cluster.delete(self._namespace, unwanted)
        is_owner_confirmed = False
        for wanted in plan.children:
            key = key_of(wanted)
            tried, when, _ = self._refused.get(key, ("", snapshot.now, ""))
            if tried == digest(wanted) and (snapshot.now - when).total_seconds() < _RETRY_REFUSED_SECONDS:
                continue
            try:
                owners = wanted["metadata"].get("ownerReferences")
                if owners and key not in snapshot.objects and not is_owner_confirmed:
                    # The child may be missing because its owner was deleted, which another watch has yet to report.
                    if not await self._cluster.exists(self._namespace, owners[0]):
                        return
                    is_owner_confirmed = True
                await self._converge(wanted, snapshot)
                self._refused.pop(key, None)
            except Rejected as error:
                log.warning("%s %s/%s: %s", key[0], self._namespace, key[1], error)
                self._refused[key] = digest(wanted), snapshot.now, str(error)

    async def _converge(self, wanted: Object, snapshot: Snapshot) -> None:
        key = key_of(wanted)
        found = snapshot.objects.get(key)
        if found:
            if found["metadata"].get("deletionTimestamp"):
                return
            if wanted["kind"] == "Job" and (_template(found) != _template(wanted) or condition_of(found, "Failed")):
                # A Job's Pod cannot be edited. Its deletion wakes the next pass, which makes the new one.
                await self._cluster.delete(self._namespace, found)
                return
            if self._applied.get(key) == (digest(wanted), _content(found)):
                return
        if wanted["kind"] == "Secret" and "ownerReferences" not in wanted["metadata"]:
            # An authority is never overwritten, even one that we cannot see.
            write = self._cluster.create(self._namespace, wanted)
        else:
            write = self._cluster.apply(self._namespace, wanted)
        written = snapshot.objects[key] = await self._cache.write_through(write)
        self._applied[key] = digest(wanted), _content(written)

    async def report(self, resource: Resource, plan: Plan, snapshot: Snapshot) -> None:
        key = type(resource).__name__, resource.name
        earlier = resource.status.conditions if resource.status else []
        status = plan.status(resource, earlier, snapshot.now)
        if status == snapshot.objects[key].get("status"):
            return
        about = {"apiVersion": API_VERSION, "kind": key[0]}
        metadata = {"name": resource.name, "uid": resource.metadata.uid}
        try:
            await self._cache.write_through(
                self._cluster.apply(self._namespace, about | {"metadata": metadata, "status": status}, "/status")
            )
        except Rejected as error:
            log.info("status of %s %s/%s: %s", key[0], self._namespace, key[1], error)
            return
        for finding in plan.news(earlier):
            with suppress(Rejected):
                event = _event(about | metadata | {"namespace": self._namespace}, finding, snapshot.now)
                await self._cluster.create(self._namespace, event)


def _template(job: Object) -> str | None:
    return dict(job["metadata"].get("annotations", {})).get(TEMPLATE_DIGEST)


def _event(about: dict[str, Any], finding: Finding, now: datetime) -> Object:
    return {
        "apiVersion": "v1",
        "kind": "Event",
        "metadata": {"generateName": f"{about['name']}-"},
        "involvedObject": about,
        "type": "Warning" if finding.warning else "Normal",
        "reason": finding.reason,
        "message": finding.message[:1024],
        "source": {"component": "fedchain"},
        "count": 1,
        "firstTimestamp": timestamp(now),
        "lastTimestamp": timestamp(now),
    }
