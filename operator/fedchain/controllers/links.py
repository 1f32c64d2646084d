"""The operator's lines to a namespace's coordinators."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from fedchain.controllers import names
from fedchain.controllers.snapshot import Snapshot
from fedchain.controllers.task import is_over
from fedchain.federation.director import Director
from fedchain.federation.messages import Declaration, DeclaredTask, Seat, TaskProgress
from fedchain.identity.authority import Authority
from fedchain.identity.credentials import Credentials, Role

# A coordinator that has just started takes a moment to be reachable.
_SILENCE_SECONDS = 20


def declaration_of(consortium: str, snapshot: Snapshot) -> Declaration:
    resources = snapshot.resources
    members = [each for each in resources.hospitalclients.values() if resources.consortium_of(each) == consortium]
    return Declaration(
        zones={each.name: each.spec.zone for each in members},
        seats={each.name: Seat(membership=each.membership, is_remote=bool(each.spec.remote)) for each in members},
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
    heard_at: float
    running: asyncio.Task[None] = field(init=False)

    def now(self) -> Credentials:
        return self.credentials


class Links:
    def __init__(self, on_change: Callable[[], None]) -> None:
        self._links: dict[str, _Link] = {}
        self._on_change = on_change

    def update(self, snapshot: Snapshot) -> None:
        """Tell each coordinator what should be, and put what they have said into the snapshot."""
        awake = [name for name in snapshot.resources.consortia if not snapshot.is_suspended(name)]
        authorities = {name: found for name in awake if (found := snapshot.authority(name))}
        for name, link in list(self._links.items()):
            authority = authorities.get(name)
            is_replaced = authority and authority.root.certificate != link.credentials.authority
            if link.running.done() or name not in awake or is_replaced:
                self._links.pop(name).running.cancel()
                continue
            # An open link outlasts the loss of the authority, so that a deleted hospital is still revoked.
            link.director.declare(declaration_of(name, snapshot))
            if authority and not authority.stands_behind(link.credentials):
                link.credentials = authority.issue(Role.OPERATOR, "operator")
        for name, authority in authorities.items():
            # A name that is looked up too early is remembered as missing.
            if name not in self._links and snapshot.pods_by_workload[service := names.child("coordinator", name)]:
                address = names.address(service, snapshot.namespace)
                self._links[name] = self._open(address, authority, declaration_of(name, snapshot))
        progress: dict[str, TaskProgress] = {}
        for name, link in self._links.items():
            progress |= link.director.progress
            snapshot.budgets |= link.director.budgets
            if not link.director.trouble:
                snapshot.contacts |= link.director.contacts
                link.heard_at = time.monotonic()
            elif time.monotonic() - link.heard_at > _SILENCE_SECONDS:
                snapshot.silence[name] = f"the operator cannot reach the coordinator of {name}; its log says why"
        snapshot.progress = progress

    def _open(self, address: str, authority: Authority, declaration: Declaration) -> _Link:
        link = _Link(
            Director(declaration, self._on_change), authority.issue(Role.OPERATOR, "operator"), time.monotonic()
        )
        link.running = asyncio.create_task(link.director.run(address, link))
        return link
