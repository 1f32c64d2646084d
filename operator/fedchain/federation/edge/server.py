"""The edge's gRPC service, and its line to the coordinator."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

from fedchain.aggregation.encoding import Plain
from fedchain.federation import messages as m
from fedchain.federation import protocol
from fedchain.federation.changes import Changes
from fedchain.federation.edge.collector import Collector, Measure
from fedchain.federation.records import open_fabric
from fedchain.federation.settings import EdgeSettings
from fedchain.federation.transport import Body, Client, Server, persist
from fedchain.identity.credentials import Credentials, Identity
from fedchain.ledger.base import Ledger
from fedchain_chaincode.records import Member
from fedchain_chaincode.transactions import SubmitModelUpdate
from fedchain_chaincode.world import Refused, require

if TYPE_CHECKING:
    from fedchain.federation.edge.gauge import Gauge


@dataclass
class CoordinatorLedger(Ledger):
    """The embedded ledger, reached through the coordinator that keeps it."""

    coordinator: Client

    async def invoke(self, function: str, arguments: bytes) -> bytes:
        invocation = m.Invocation(function=function, arguments=arguments.decode())
        return (await self.coordinator.call(protocol.INVOKE, invocation)).result.encode()


class Edge:
    def __init__(self, zone: str, coordinator: Client, ledger: Ledger, work: asyncio.TaskGroup) -> None:
        self._zone, self._coordinator, self._ledger, self._work = zone, coordinator, ledger, work
        self._view = m.ZoneView(hospitals=frozenset(), tasks={})
        self._changes = Changes()
        self._collectors: dict[str, Collector] = {}
        self._deliveries: dict[str, asyncio.Task[None]] = {}
        self._checkpoints: dict[str, bytes] = {}
        self._gauges: dict[str, Gauge] = {}
        self._loading = asyncio.Lock()

    def server(self) -> Server:
        server = Server()
        server.answer(protocol.ENROL, self._enrol)
        server.stream(protocol.FOLLOW_TASK, self._follow_task)
        server.answer(protocol.REPORT, self._report)
        server.send(protocol.FETCH, self._fetch)
        server.receive(protocol.SEND_UPDATE, self._take_update)
        return server

    async def follow_coordinator(self) -> None:
        async for view in self._coordinator.follow(protocol.FOLLOW_ZONE, m.Nothing()):
            self._view = view
            rounds = {uid: task.common.assignment for uid, task in view.tasks.items()}
            for uid in [uid for uid, collector in self._collectors.items() if rounds.get(uid) != collector.assignment]:
                del self._collectors[uid]
                self._deliveries.pop(uid).cancel()
            for uid, task in view.tasks.items():
                if task.awaited and task.common.assignment:
                    self._collect(uid, task.common.assignment, task.awaited)
            wanted = {cid for task in view.tasks.values() for cid in _checkpoints_of(task.common)}
            self._checkpoints = {cid: content for cid, content in self._checkpoints.items() if cid in wanted}
            self._gauges = {uid: gauge for uid, gauge in self._gauges.items() if uid in view.tasks}
            self._changes.notify()

    def _collect(self, uid: str, assignment: m.Assignment, awaited: list[Member]) -> None:
        if uid not in self._collectors:
            self._collectors[uid] = Collector(uid, assignment, awaited, Plain(assignment.size))
        self._collectors[uid].narrow(awaited)
        # A sum that was delivered is awaited again when the coordinator has restarted.
        if uid not in self._deliveries or self._deliveries[uid].done():
            self._deliveries[uid] = self._work.create_task(persist(lambda: self._deliver(uid)))

    async def _deliver(self, uid: str) -> None:
        collector = self._collectors[uid]
        offered, encoded = await collector.finish(self._zone)
        recorded = await self._ledger.call(SubmitModelUpdate(submission=offered))
        if recorded.sum != offered.sum:
            # An earlier edge recorded this round. Its choice of updates stands, so gather just those again.
            members = [collector.members[name] for name in recorded.accepted() if name in collector.members]
            self._collectors[uid] = Collector(uid, collector.assignment, members, collector.encoding)
            self._changes.notify()
            raise Refused(f"round {offered.round} was recorded with other updates; collecting those")
        header = m.ZoneSum(task=uid, round=offered.round, size=len(encoded))
        await self._coordinator.upload(protocol.SEND_SUM, header, encoded)

    def _task_for(self, caller: Identity, uid: str) -> m.ZoneTask | None:
        require(caller.name in self._view.hospitals, f"{caller.name} is not a hospital of the zone {self._zone}")
        task = self._view.tasks.get(uid)
        return task if task and caller.name in task.held else None

    async def _enrol(self, caller: Identity, application: m.Application) -> m.Certificate:
        require(application.hospital == caller.name, f"{caller.name} cannot enrol {application.hospital}")
        return await self._coordinator.call(protocol.CERTIFY, application)

    async def _follow_task(self, caller: Identity, about: m.About) -> AsyncIterator[m.HospitalView]:
        def present() -> tuple[m.HospitalView, int]:
            task, collector = self._task_for(caller, about.task), self._collectors.get(about.task)
            if not task:
                return m.HospitalView(), 0
            wanted = collector and collector.lacks(caller.name)
            own = {"held": task.held[caller.name], "assignment": task.common.assignment if wanted else None}
            # A new collector needs the update again, even though the view reads the same.
            return task.common.model_copy(update=own), id(collector) if wanted else 0

        async for view, _ in self._changes.follow(present):
            yield view

    async def _report(self, caller: Identity, report: m.Report) -> m.Nothing:
        heard = m.Heard(hospital=caller.name, public_key=caller.public_key, report=report)
        return await self._coordinator.call(protocol.RELAY, heard)

    async def _fetch(self, caller: Identity, content: m.Content) -> bytes:
        task = self._task_for(caller, content.task)
        require(task and content.cid in _checkpoints_of(task.common), f"{content.cid} is not the task's checkpoint")
        return await self._checkpoint(content)

    async def _checkpoint(self, content: m.Content) -> bytes:
        async with self._loading:
            if content.cid not in self._checkpoints:
                loaded = await self._coordinator.download(protocol.LOAD, content)
                self._checkpoints[content.cid] = loaded
            return self._checkpoints[content.cid]

    async def _measure(self, collector: Collector) -> Measure | None:
        uid, assignment = collector.task, collector.assignment
        if not assignment.measure_on:
            return None
        checkpoint = await self._checkpoint(m.Content(task=uid, cid=assignment.checkpoint))
        async with self._loading:
            if uid not in self._gauges:
                validation = await self._coordinator.download(
                    protocol.LOAD, m.Content(task=uid, cid=assignment.measure_on)
                )
                gauge = await asyncio.to_thread(_new_gauge, checkpoint, validation)
                self._gauges[uid] = gauge
            return partial(self._gauges[uid].improvement, checkpoint, collector.encoding)

    async def _take_update(self, caller: Identity, upload: m.Upload, body: Body) -> m.Nothing:
        uid = upload.signed.receipt.task
        if not self._task_for(caller, uid) or not (collector := self._collectors.get(uid)):
            raise Refused("the task has no open round")
        collector.check(caller.name, upload.signed)
        if upload.size > collector.encoding.max_bytes:
            await collector.add(upload.signed, None, None)
        else:
            measure = await self._measure(collector)
            await body.take(upload.size, lambda file: collector.add(upload.signed, file, measure))
        return m.Nothing()


def _new_gauge(checkpoint: bytes, validation: bytes) -> "Gauge":
    # An edge pays for importing torch only once a task has it measure.
    from fedchain.federation.edge.gauge import Gauge

    return Gauge(checkpoint, validation)


def _checkpoints_of(view: m.HospitalView) -> list[str]:
    return [cid for cid in (view.assignment and view.assignment.checkpoint, view.score) if cid]


async def run_edge(settings: EdgeSettings, credentials: Credentials, on_listening: Callable[[int], None]) -> None:
    async with AsyncExitStack() as stack:
        coordinator = await stack.enter_async_context(Client(settings.coordinator, credentials))
        ledger = (
            await stack.enter_async_context(open_fabric(settings.ledger))
            if settings.ledger
            else CoordinatorLedger(coordinator)
        )
        work = await stack.enter_async_context(asyncio.TaskGroup())
        edge = Edge(Identity.of(credentials.certificate).name, coordinator, ledger, work)
        on_listening(await stack.enter_async_context(edge.server().listening(settings.listen, credentials)))
        await persist(edge.follow_coordinator)
