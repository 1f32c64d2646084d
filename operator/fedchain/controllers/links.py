"""The operator's lines to a namespace's coordinators."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass

from fedchain.controllers import names
from fedchain.controllers.snapshot import Snapshot
from fedchain.controllers.task import is_over
from fedchain.federation.director import Director
from fedchain.federation.messages import Declaration, DeclaredTask, TaskProgress
from fedchain.identity.authority import Authority
from fedchain.identity.credentials import Credentials, Role

# A coordinator that has just started takes a moment to be reachable.
_SILENCE_SECONDS = 20


def declaration_of(consortium: str, snapshot: Snapshot) -> Declaration:
    resources = snapshot.resources
    return Declaration(
        zones={
            name: each.spec.zone
            for name, each in resources.hospitalclients.items()
            if resources.consortium_of(each) == consortium
        },
        tasks={
            task.metadata.uid: DeclaredTask(
                name=name, spec=task.spec, hospitals=sorted(each.name for each in resources.selected(task))
            )
            for name, task in resources.trainingtasks.items()
            if task.spec.consortium == consortium and not is_over(task, snapshot.now)
        },
    )


@dataclass
class _Link:
    director: Director
    credentials: Credentials
    running: asyncio.Task[None]
    heard_at: float


class Links:
    def __init__(self, on_change: Callable[[], None]) -> None:
        self._links: dict[str, _Link] = {}
        self._on_change = on_change

    def update(self, snapshot: Snapshot) -> None:
        """Tell each coordinator what should be, and put what they have said into the snapshot."""
        authorities = {name: found for name in snapshot.resources.consortia if (found := snapshot.authority(name))}
        for name, link in list(self._links.items()):
            if link.running.done() or name not in authorities or not authorities[name].stands_behind(link.credentials):
                self._links.pop(name).running.cancel()
        for name, authority in authorities.items():
            declaration = declaration_of(name, snapshot)
            if name in self._links:
                self._links[name].director.declare(declaration)
            # A name that is looked up too early is remembered as missing.
            elif snapshot.pods_by_workload[service := names.child("coordinator", name)]:
                self._links[name] = self._open(names.address(service, snapshot.namespace), authority, declaration)
        progress: dict[str, TaskProgress] = {}
        for name, link in self._links.items():
            progress |= link.director.progress
            snapshot.budgets |= link.director.budgets
            if not link.director.trouble:
                link.heard_at = time.monotonic()
            elif time.monotonic() - link.heard_at > _SILENCE_SECONDS:
                snapshot.silence[name] = f"the operator cannot reach the coordinator of {name}; its log says why"
        snapshot.progress = progress

    def _open(self, address: str, authority: Authority, declaration: Declaration) -> _Link:
        director, credentials = Director(declaration, self._on_change), authority.issue(Role.OPERATOR, "operator")
        return _Link(director, credentials, asyncio.create_task(director.run(address, credentials)), time.monotonic())
