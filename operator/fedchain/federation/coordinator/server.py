"""The coordinator's gRPC service."""

import asyncio
import logging
from collections.abc import AsyncGenerator, Callable
from contextlib import AsyncExitStack, suppress

from fedchain import metrics
from fedchain.api.hospital import Balance
from fedchain.audit.spending import recorded_for
from fedchain.blob import Blob
from fedchain.data.cache import Cache
from fedchain.data.examples import Examples
from fedchain.errors import FedChainError, Unreachable
from fedchain.federation import messages as m
from fedchain.federation import protocol
from fedchain.federation.changes import Changes
from fedchain.federation.coordinator import intake, views
from fedchain.federation.coordinator.admission import Wait
from fedchain.federation.coordinator.attendance import Register
from fedchain.federation.coordinator.board import Board
from fedchain.federation.coordinator.ending import cancel_undeclared
from fedchain.federation.coordinator.evaluation import Outline, Published
from fedchain.federation.coordinator.roll import Roll
from fedchain.federation.coordinator.rounds import Rounds
from fedchain.federation.coordinator.start import load, start
from fedchain.federation.coordinator.watching import Watcher
from fedchain.federation.records import Records, open_records
from fedchain.federation.serving import Body, Server
from fedchain.federation.settings import CoordinatorSettings
from fedchain.federation.transport import persist
from fedchain.identity.authority import Authority
from fedchain.identity.credentials import Holder, Identity, Role
from fedchain.store.base import StoreError
from fedchain_chaincode.records import SignedClosing, SignedHandover
from fedchain_chaincode.world import Caller, Refused, require

log = logging.getLogger(__name__)

_RETRY_SECONDS = 1
# A hospital or an edge that reconnects at once was never away.
_SETTLING_SECONDS = 1
# A task deleted as it started can reach the ledger after the sweep that its deletion caused.
_SWEEP_SECONDS = 300


class Coordinator:
    def __init__(self, authority: Authority, records: Records, work: asyncio.TaskGroup, cache: Cache) -> None:
        self._cache = cache
        self._records, self._work = records, work
        self.ledger, self._store = records.ledger, records.store
        self._arrivals, self._register = Changes(), Register()
        self._changes = Changes(self._arrivals)
        self.roll = Roll(authority, self.ledger, self._note_roll)
        self._is_declared = False
        self._budgets: dict[str, list[Balance]] = {}
        self._statements = Changes()
        self._deletions = asyncio.Event()
        self._boards: dict[str, Board] = {}
        self._drivers: dict[str, asyncio.Task[None]] = {}
        self.watcher = Watcher(self._boards, self._budgets, self.ledger)

    def is_member(self, caller: Identity) -> bool:
        return caller.role == Role.AUDITOR or self.roll.holds(caller)

    def _note_roll(self) -> None:
        self._changes.notify()
        self._statements.notify()

    async def settle_deleted_tasks(self) -> None:
        """Only once the operator has said which tasks exist."""
        await self._deletions.wait()
        while True:
            self._deletions.clear()
            pause = _SWEEP_SECONDS
            try:
                await cancel_undeclared(self.ledger, self._store, self._boards.__contains__)
            except (FedChainError, Refused, OSError) as error:
                log.warning("settling deleted tasks: %s", error)
                pause = _RETRY_SECONDS
            with suppress(TimeoutError):
                async with asyncio.timeout(pause):
                    await self._deletions.wait()

    def server(self) -> Server:
        server = Server()
        server.answer(protocol.DECLARE, self._declare)
        server.stream(protocol.WATCH, self._watch)
        server.receive(protocol.PUBLISH, self._publish)
        server.stream(protocol.FOLLOW_ZONE, self._follow_zone)
        server.answer(protocol.CERTIFY, self._certify)
        server.answer(protocol.RELAY, self._hear)
        server.send(protocol.LOAD, self._load)
        server.answer(protocol.INVOKE, self._invoke)
        server.receive(protocol.SEND_SUM, self._take_sum)
        server.answer(protocol.ATTEND, self._attend)
        server.stream(protocol.WATCH_HOSPITALS, self._watch_hospitals)
        server.answer(protocol.RELAY_SPENDINGS, self._spendings)
        server.answer(protocol.RELAY_STATEMENT, self._take_statement)
        server.receive(protocol.RELAY_KEY, self._take_handover)
        server.answer(protocol.RELAY_CLOSING, self._take_closing)
        server.receive(protocol.RELAY_CHECKPOINT, self._take_checkpoint)
        return server

    async def _declare(self, _: Identity, declaration: m.Declaration) -> m.Nothing:
        if not self._is_declared or self._boards.keys() - declaration.tasks.keys():
            self._deletions.set()
        self._is_declared = True
        for uid in self._boards.keys() - declaration.tasks.keys():
            del self._boards[uid]
            self._drivers.pop(uid).cancel()
        for uid, declared in declaration.tasks.items():
            if uid not in self._boards:
                self._boards[uid] = Board(
                    uid, declared, declaration.zones, self._changes, self._arrivals, self._register
                )
                self._drivers[uid] = self._work.create_task(self._drive(self._boards[uid]))
            self._boards[uid].declared, self._boards[uid].zones = declared, declaration.zones
        for hospital in self._budgets.keys() - declaration.zones.keys():
            del self._budgets[hospital]
        self.roll.declare(declaration)
        return m.Nothing()

    async def _drive(self, board: Board) -> None:
        while not board.ended:
            try:
                await load(board, self.ledger, self._store)
                if not board.started:
                    await start(board, self.ledger, self._store, self._cache)
                if not board.ended:
                    await Rounds(board, self.ledger, self._store).run()
            except Exception as error:
                expected = isinstance(error, FedChainError | Refused | OSError)
                log.warning("task %s: %s", board.declared.name, error, exc_info=not expected)
                board.clear_round()
                passing = isinstance(error, Unreachable)
                board.show(
                    Wait(
                        "RecordsUnreachable" if passing else "CoordinatorError",
                        str(error) if expected else repr(error),
                        not passing,
                    )
                )
                await asyncio.sleep(_RETRY_SECONDS)

    def _board(self, uid: str) -> Board:
        require(uid in self._boards, f"there is no task {uid}")
        return self._boards[uid]

    def _require_in_zone(self, hospital: str, edge: Identity) -> None:
        if self.roll.by_zone is None:
            raise Unreachable("the coordinator is starting")
        require(self.roll.zone_of(hospital) == edge.name, f"{hospital} is not a hospital of the zone {edge.name}")

    def _watch(self, _: Identity, __: m.Nothing) -> AsyncGenerator[m.Progress]:
        return self._changes.follow(
            lambda: m.Progress(
                tasks={uid: views.progress(each) for uid, each in self._boards.items() if each.loaded or each.wait}
            )
        )

    async def _follow_zone(self, edge: Identity, _: m.Nothing) -> AsyncGenerator[m.ZoneView]:
        def present() -> m.ZoneView | None:
            if self.roll.by_zone is None:
                return None
            return m.ZoneView(
                hospitals=self.roll.by_zone[edge.name],
                tasks={uid: views.zone_task(board, edge.name) for uid, board in self._boards.items() if board.loaded},
            )

        try:
            with self._register.line_to(edge.name):
                async for view in self._changes.follow(present):
                    yield view
        finally:
            self._statements.notify_within(_SETTLING_SECONDS)

    async def _attend(self, edge: Identity, attendance: m.Attendance) -> m.Nothing:
        self._register.note(edge.name, attendance)
        if attendance.contacts:
            self._statements.notify_within(_SETTLING_SECONDS)
        self._arrivals.notify_within(max((each.slack for each in self._boards.values()), default=0))
        return m.Nothing()

    async def _publish(self, _: Identity, publication: m.Publication, body: Body) -> m.Nothing:
        board = self._board(publication.task)

        def keep(content: Blob) -> Published:
            outline = None if publication.use == "weights" else Outline.of(Examples.unpack(content.read()))
            return Published(outline=outline, cid=self._store.put(content))

        content = await body.take(m.MAX_EVALUATION_BYTES)
        kept = None if publication.problem else await asyncio.to_thread(keep, content)
        board.published[publication.wanted, publication.use] = kept or str(publication.problem)
        self._changes.notify()
        return m.Nothing()

    async def _certify(self, edge: Identity, petition: m.Petition) -> m.Certificate:
        self._require_in_zone(petition.hospital, edge)
        return await self.roll.certify(petition)

    async def _hear(self, edge: Identity, heard: m.Heard) -> m.Nothing:
        self._require_in_zone(heard.hospital, edge)
        self._board(heard.report.task).hear(heard)
        return m.Nothing()

    async def _spendings(self, edge: Identity, about: m.AboutHospital) -> m.Spendings:
        self._require_in_zone(about.hospital, edge)
        return m.Spendings(tasks=await recorded_for(self.ledger, about.hospital))

    async def _take_statement(self, edge: Identity, statement: m.Statement) -> m.Nothing:
        self._require_in_zone(statement.hospital, edge)
        # A remote hospital speaks only of the dataset that it is asked for.
        earlier = self._budgets.get(statement.hospital, []) if statement.hospital in self.roll.remote else []
        newest = {(each.dataset, each.allowance): each for each in (*earlier, *statement.budgets)}
        self._budgets[statement.hospital] = list(newest.values())[-m.MAX_BUDGETS :]
        self._statements.notify()
        return m.Nothing()

    def _watch_hospitals(self, _: Identity, __: m.Nothing) -> AsyncGenerator[m.Statements]:
        def present() -> m.Statements:
            contacts = {
                name: self._register.contact(self.roll.zone_of(name), name) if seat.key else None
                for name, seat in self.roll.remote.items()
            }
            return m.Statements(budgets=self._budgets, contacts=contacts)

        return self._statements.follow(present)

    async def _load(self, _: Identity, content: m.Content) -> Blob:
        board = self._board(content.task)
        try:
            loaded = await self._content(board, content)
        except StoreError as error:
            board.show_unreadable(content.cid, str(error))
            raise
        board.show_unreadable(content.cid, None)
        return loaded

    async def _content(self, board: Board, content: m.Content) -> Blob:
        if board.standing and board.standing.checkpoint == content.cid:
            return await board.checkpoint(self._store)
        if board.ballot and board.ballot.opening.total == content.cid:
            return board.ballot.total
        if (roster := board.roster())[0] == content.cid:
            return roster[1]
        require(content.cid in views.common_view(board).contents(), f"the task has no use for {content.cid} now")
        return await asyncio.to_thread(self._store.get, content.cid)

    async def _invoke(self, edge: Identity, invocation: m.Invocation) -> m.Returned:
        if not self._records.on_behalf:
            raise Refused("an edge reaches Fabric with its own identity")
        ledger = self._records.on_behalf(Caller(edge.role, edge.name))
        return m.Returned(result=(await ledger.invoke(invocation.function, invocation.arguments.encode())).decode())

    async def _take_sum(self, edge: Identity, header: m.AboutRound, body: Body) -> m.Nothing:
        await intake.take_sum(self._board(header.task), self.ledger, edge.name, header, body)
        return m.Nothing()

    async def _take_handover(self, edge: Identity, signed: SignedHandover, body: Body) -> m.Nothing:
        self._require_in_zone(signed.handover.sender, edge)
        await intake.take_handover(self._board(signed.handover.task), self.ledger, self._store, signed, body)
        return m.Nothing()

    async def _take_closing(self, edge: Identity, signed: SignedClosing) -> m.Nothing:
        self._require_in_zone(signed.closing.hospital, edge)
        intake.take_closing(self._board(signed.closing.task), signed)
        return m.Nothing()

    async def _take_checkpoint(self, edge: Identity, offered: m.SealedCheckpoint, body: Body) -> m.Nothing:
        self._require_in_zone(offered.hospital, edge)
        await intake.take_checkpoint(self._board(offered.task), offered, body)
        return m.Nothing()


async def run_coordinator(
    settings: CoordinatorSettings, credentials: Holder, authority: Authority, on_listening: Callable[[int], None]
) -> None:
    async with AsyncExitStack() as stack:
        records = await stack.enter_async_context(open_records(settings.ledger, settings.store))
        work = await stack.enter_async_context(asyncio.TaskGroup())
        coordinator = Coordinator(
            authority, records, work, Cache.kept_in(settings.state) if settings.state else Cache()
        )
        work.create_task(persist(coordinator.roll.load))
        if settings.metrics:
            stack.enter_context(metrics.serving(settings.metrics, coordinator.watcher.metrics))
            work.create_task(coordinator.watcher.follow_ledger())
        if settings.audit:
            from fedchain.audit import api

            await stack.enter_async_context(
                api.serving(settings.audit, credentials, coordinator.ledger, coordinator.is_member)
            )
        on_listening(await stack.enter_async_context(coordinator.server().listening(settings.listen, credentials)))
        await coordinator.settle_deleted_tasks()
