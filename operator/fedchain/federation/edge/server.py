"""The edge's gRPC service, and its line to the coordinator."""

import asyncio
import time
from collections import Counter
from collections.abc import AsyncGenerator, Callable, Iterator
from contextlib import AsyncExitStack, contextmanager, suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING

from prometheus_client.core import Metric

from fedchain import metrics
from fedchain.blob import Blob
from fedchain.errors import FedChainError, Unreachable
from fedchain.federation import messages as m
from fedchain.federation import protocol
from fedchain.federation.changes import Changes, together
from fedchain.federation.edge.collector import Collector
from fedchain.federation.edge.contents import Contents
from fedchain.federation.edge.door import Door
from fedchain.federation.edge.inspector import Inspector
from fedchain.federation.records import open_fabric
from fedchain.federation.serving import Body, Server, TooLarge
from fedchain.federation.settings import EdgeSettings
from fedchain.federation.transport import Client, persist
from fedchain.identity.credentials import Holder, Identity, Role
from fedchain.ledger.base import Ledger
from fedchain_chaincode.records import Member, SignedClosing, SignedHandover, SignedReceipt
from fedchain_chaincode.transactions import SubmitModelUpdate
from fedchain_chaincode.world import Refused, require

if TYPE_CHECKING:
    from fedchain.federation.edge.gauge import Gauge

_ATTENDANCE_SECONDS = 0.5
_IN_CLUSTER = m.Seat()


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
        self._view = m.ZoneView(hospitals={}, tasks={})
        self._door = Door(zone)
        self.server = self._server()
        self._changes = Changes()
        self._collectors: dict[str, Collector] = {}
        self._deliveries: dict[str, asyncio.Task[None]] = {}
        self._contents = Contents(coordinator)
        self._followers: Counter[tuple[str, str]] = Counter()
        self._gauges: dict[str, Gauge] = {}
        self._urgent = asyncio.Event()
        """Set when the coordinator may be waiting to hear of a delivery."""
        self._loading = asyncio.Lock()
        self._uploading: set[tuple[str, str]] = set()
        self._trouble = ""
        self._answers: dict[tuple[str, str], tuple[float, int]] = {}
        """The seconds and the bytes of each one's last update."""

    def _server(self) -> Server:
        server = Server(self._door.admit)
        server.answer(protocol.ENROL, self._enrol)
        server.stream(protocol.FOLLOW_SEAT, self._follow_seat)
        server.stream(protocol.FOLLOW_TASK, self._follow_task)
        server.answer(protocol.REPORT, self._report)
        server.answer(protocol.GET_SPENDINGS, self._get_spendings)
        server.answer(protocol.SEND_STATEMENT, self._relay_statement)
        server.send(protocol.FETCH, self._fetch)
        server.receive(protocol.SEND_UPDATE, self._take_update)
        server.receive(protocol.SEND_KEY, self._relay_key)
        server.answer(protocol.SEND_CLOSING, self._relay_closing)
        server.receive(protocol.SEND_CHECKPOINT, self._relay_checkpoint)
        return server

    def metrics(self) -> Iterator[Metric]:
        """A hospital opens no port, so its edge speaks for it."""
        answers = [
            ({"task": offer.name, "hospital": name}, answer)
            for (uid, name), answer in self._answers.items()
            if (offer := self._view.tasks[uid].common.offer)
        ]
        seconds, sizes = ([(labels, answer[place]) for labels, answer in answers] for place in (0, 1))
        yield metrics.gauge("hospital_answer_seconds", "From a round's start to the end of its last update.", seconds)
        yield metrics.gauge("hospital_update_bytes", "Of its last update.", sizes)

    async def converse(self) -> None:
        """A new connection may be to a new coordinator, so each one tells it who is here."""
        await together(self._follow_coordinator(), self._tell_attendance())

    async def _tell_attendance(self) -> None:
        told = None
        while True:
            tasks = {uid: self._presence(uid, task) for uid, task in self._view.tasks.items()}
            attendance = m.Attendance(tasks=tasks, contacts=self._door.contacts())
            if attendance != told:
                await self._coordinator.call(protocol.ATTEND, told := attendance)
            with suppress(TimeoutError):
                async with asyncio.timeout(_ATTENDANCE_SECONDS):
                    await self._urgent.wait()
            self._urgent.clear()

    def _presence(self, uid: str, task: m.ZoneTask) -> m.Presence:
        connected = frozenset(name for name in task.own if self._followers[uid, name])
        if not (collector := self._collectors.get(uid)):
            return m.Presence(connected=connected)
        number, delivered = collector.assignment.number, collector.delivered
        return m.Presence(connected=connected, round=number, delivered=delivered, trouble=self._trouble)

    async def _follow_coordinator(self) -> None:
        async for view in self._coordinator.follow(protocol.FOLLOW_ZONE, m.Nothing()):
            self._view = view
            if view.hospitals != self._door.seats:
                self._door.arrange(view.hospitals)
                self.server.hang_up_on(self._door.objection)
            rounds = {uid: task.common.assignment for uid, task in view.tasks.items()}
            for uid in [uid for uid, collector in self._collectors.items() if rounds.get(uid) != collector.assignment]:
                del self._collectors[uid]
                self._deliveries.pop(uid).cancel()
            for uid, task in view.tasks.items():
                if task.awaited and task.common.assignment:
                    self._collect(uid, task.common.assignment, task.awaited)
            self._contents.follow({uid: task.common for uid, task in view.tasks.items()})
            self._gauges = {uid: gauge for uid, gauge in self._gauges.items() if uid in view.tasks}
            self._answers = {key: each for key, each in self._answers.items() if key[0] in view.tasks}
            self._changes.notify()

    def _collect(self, uid: str, assignment: m.Assignment, awaited: list[Member]) -> None:
        if uid not in self._collectors:
            self._collectors[uid] = Collector(assignment, awaited)
        self._collectors[uid].narrow(awaited)
        # A sum that was delivered is awaited again when the coordinator has restarted.
        if uid not in self._deliveries or self._deliveries[uid].done():
            self._deliveries[uid] = self._work.create_task(persist(lambda: self._deliver(uid)))

    async def _deliver(self, uid: str) -> None:
        collector = self._collectors[uid]
        with self._watching_disk():
            offered, encoded = await collector.finish(self._zone)
        recorded = await self._ledger.call(SubmitModelUpdate(submission=offered))
        if recorded.sum != offered.sum:
            # An earlier edge recorded this round. Its choice of updates stands, so gather just those again.
            members = [collector.members[name] for name in recorded.accepted() if name in collector.members]
            self._collectors[uid] = Collector(collector.assignment, members, is_repeat=True)
            self._changes.notify()
            raise Refused(f"round {offered.round} was recorded with other updates; collecting those")
        await self._coordinator.upload(protocol.SEND_SUM, m.AboutRound(task=uid, round=offered.round), encoded)

    def _task_for(self, caller: Identity, uid: str) -> m.ZoneTask | None:
        task = self._view.tasks.get(uid)
        return task if task and caller.name in task.own else None

    async def _enrol(self, caller: Identity, application: m.Application) -> m.Certificate:
        require(application.hospital == caller.name, f"{caller.name} cannot enrol {application.hospital}")
        is_own = application.public_key == caller.public_key
        require(is_own or caller.role != Role.HOSPITAL, "a certificate is renewed only for its own key")
        invitation = caller.serial if caller.role == Role.INVITEE else None
        petition = m.Petition(**dict(application), membership=caller.membership, invitation=invitation)
        certificate = await self._coordinator.call(protocol.CERTIFY, petition)
        self._door.note(Identity.of(certificate.pem.encode()))
        return certificate

    async def _follow_seat(self, caller: Identity, _: m.Nothing) -> AsyncGenerator[m.Seat]:
        with self._door.line_to(caller.name):
            async for seat in self._changes.follow(lambda: self._view.hospitals.get(caller.name)):
                yield seat

    async def _follow_task(self, caller: Identity, about: m.About) -> AsyncGenerator[m.HospitalView]:
        def present() -> tuple[m.HospitalView, int]:
            task, collector = self._task_for(caller, about.task), self._collectors.get(about.task)
            if not task:
                return m.HospitalView(), 0
            wanted = collector and collector.lacks(caller.name)
            own = task.own[caller.name]
            asked = {
                "assignment": task.common.assignment if wanted else None,
                "opening": task.common.opening if own.closes else None,
            }
            # A new collector needs the update again, even though the view reads the same.
            return task.common.model_copy(update={"own": own, **asked}), id(collector) if wanted else 0

        self._followers[about.task, caller.name] += 1
        told = None
        try:
            async for view, _ in self._changes.follow(present):
                # Only a hospital with a policy of its own looks at the roster before it has work to do.
                roster = view.roster if self._view.hospitals.get(caller.name, _IN_CLUSTER).is_remote else None
                standing = view.offer, view.keys, view.own.report, view.own.envelopes, view.ended, roster
                if standing != told or view.assignment or view.opening or view.scoring or view.own.wrap_for:
                    told = standing
                    yield view
        finally:
            self._followers -= Counter([(about.task, caller.name)])

    async def _report(self, caller: Identity, report: m.Report) -> m.Nothing:
        heard = m.Heard(hospital=caller.name, public_key=caller.public_key, report=report)
        return await self._coordinator.call(protocol.RELAY, heard)

    async def _get_spendings(self, caller: Identity, _: m.Nothing) -> m.Spendings:
        return await self._coordinator.call(protocol.RELAY_SPENDINGS, m.AboutHospital(hospital=caller.name))

    async def _relay_statement(self, caller: Identity, statement: m.Statement) -> m.Nothing:
        return await self._coordinator.call(
            protocol.RELAY_STATEMENT, statement.model_copy(update={"hospital": caller.name})
        )

    def _require_own(self, caller: Identity, uid: str, hospital: str) -> m.ZoneTask:
        require(caller.name == hospital, f"{caller.name} cannot speak for {hospital}")
        if not (task := self._task_for(caller, uid)):
            raise Refused(f"the task {uid} does not ask {hospital}")
        return task

    async def _fetch(self, caller: Identity, content: m.Content) -> Blob:
        self._require_own(caller, content.task, caller.name)
        return await self._contents.get(content)

    async def _inspector(self, collector: Collector) -> Inspector | None:
        uid, assignment, encoding = collector.task, collector.assignment, collector.assignment.encoding
        if collector.is_repeat or encoding.scheme != "None":
            return None
        if not (assignment.measure_on or encoding.compression.bits):
            return Inspector(assignment, None, None)
        checkpoint = await self._contents.get(m.Content(task=uid, cid=assignment.checkpoint))
        async with self._loading:
            if assignment.measure_on and uid not in self._gauges:
                validation = await self._contents.get(m.Content(task=uid, cid=assignment.measure_on))
                cid = self._view.tasks[uid].common.frozen
                frozen = await self._contents.get(m.Content(task=uid, cid=cid)) if cid else None
                try:
                    gauge = await asyncio.to_thread(_new_gauge, checkpoint, validation, frozen)
                except FedChainError as error:
                    self._trouble = f"the edge of {self._zone} cannot measure updates: {error}"[:2000]
                    raise
                self._gauges[uid] = gauge
            return Inspector(assignment, checkpoint, self._gauges.get(uid))

    def _collecting(self, about: m.AboutRound) -> Collector:
        if not (collector := self._collectors.get(about.task)) or not collector.takes(about.round):
            raise Refused(f"round {about.round} is not collecting")
        return collector

    async def _take_update(self, caller: Identity, about: m.AboutRound, body: Body) -> m.Nothing:
        self._require_own(caller, about.task, caller.name)
        require(self._collecting(about).lacks(caller.name), f"round {about.round} does not wait for {caller.name}")
        require((upload := (about.task, caller.name)) not in self._uploading, "an earlier upload is still open")
        self._uploading.add(upload)
        try:
            with self._watching_disk():
                return await self._add_update(caller, about, body)
        finally:
            self._uploading.remove(upload)

    @contextmanager
    def _watching_disk(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self._trouble = f"the edge of {self._zone} cannot write its temporary files: {error.strerror}"
            raise Unreachable(self._trouble) from None
        self._trouble = ""

    async def _add_update(self, caller: Identity, about: m.AboutRound, body: Body) -> m.Nothing:
        try:
            upload: Blob | None = await body.take(self._collecting(about).carrier.max_bytes)
        except TooLarge:
            upload = None
        signed, collector = body.trailer(SignedReceipt), self._collecting(about)
        task = self._require_own(caller, about.task, caller.name)
        own, offer = task.own[caller.name], task.common.offer
        collector.check(caller.name, signed, own)
        self._answers[about.task, caller.name] = time.monotonic() - collector.began, upload.size if upload else 0
        collector.inspector = collector.inspector or await self._inspector(collector)
        # Once begun, adding runs to its end even if the hospital hangs up.
        await asyncio.shield(collector.add(signed, upload, own.is_suspected))
        if offer and offer.spec.asynchronous:
            self._urgent.set()
        return m.Nothing()

    async def _relay_key(self, caller: Identity, signed: SignedHandover, body: Body) -> m.Nothing:
        if not (offer := self._require_own(caller, signed.handover.task, signed.handover.sender).common.offer):
            raise Refused("the task has not started")
        return await self._coordinator.upload(protocol.RELAY_KEY, signed, await body.take(offer.max_sealed_key))

    async def _relay_closing(self, caller: Identity, signed: SignedClosing) -> m.Nothing:
        self._require_own(caller, signed.closing.task, signed.closing.hospital)
        return await self._coordinator.call(protocol.RELAY_CLOSING, signed)

    async def _relay_checkpoint(self, caller: Identity, offered: m.SealedCheckpoint, body: Body) -> m.Nothing:
        if not (opening := self._require_own(caller, offered.task, offered.hospital).common.opening):
            raise Refused(f"round {offered.round} is not closing")
        content = await body.take(opening.max_checkpoint)
        return await self._coordinator.upload(protocol.RELAY_CHECKPOINT, offered, content)


def _new_gauge(checkpoint: Blob, validation: Blob, frozen: Blob | None) -> Gauge:
    # An edge pays for importing torch only once a task has it measure.
    from fedchain.federation.edge.gauge import Gauge

    return Gauge(checkpoint, validation, frozen)


async def run_edge(settings: EdgeSettings, credentials: Holder, on_listening: Callable[[int], None]) -> None:
    async with AsyncExitStack() as stack:
        coordinator = await stack.enter_async_context(Client(settings.coordinator, credentials))
        ledger = (
            await stack.enter_async_context(open_fabric(settings.ledger))
            if settings.ledger
            else CoordinatorLedger(coordinator)
        )
        work = await stack.enter_async_context(asyncio.TaskGroup())
        edge = Edge(Identity.of(credentials.now().certificate).name, coordinator, ledger, work)
        if settings.metrics:
            stack.enter_context(metrics.serving(settings.metrics, edge.metrics))
        on_listening(await stack.enter_async_context(edge.server.listening(settings.listen, credentials)))
        await persist(edge.converse)
