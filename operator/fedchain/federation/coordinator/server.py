"""The coordinator's gRPC service."""

import asyncio
import hashlib
import logging
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, suppress
from typing import IO

from fedchain.audit import api
from fedchain.data.examples import Examples
from fedchain.errors import FedChainError, Unreachable
from fedchain.federation import messages as m
from fedchain.federation import protocol
from fedchain.federation.changes import Changes
from fedchain.federation.coordinator.admission import Wait
from fedchain.federation.coordinator.board import Board, Collection
from fedchain.federation.coordinator.ending import cancel_undeclared
from fedchain.federation.coordinator.evaluation import Published
from fedchain.federation.coordinator.rounds import Rounds
from fedchain.federation.coordinator.start import load, start
from fedchain.federation.records import Records, open_records
from fedchain.federation.settings import CoordinatorSettings
from fedchain.federation.transport import Body, Server
from fedchain.identity.authority import Authority
from fedchain.identity.credentials import Credentials, Identity, Role
from fedchain_chaincode.queries import FindSubmission
from fedchain_chaincode.records import Submission
from fedchain_chaincode.world import Caller, Refused, require

log = logging.getLogger(__name__)

MAX_EVALUATION_BYTES = 2 << 30
_RETRY_SECONDS = 1
# A task deleted as it started can reach the ledger after the sweep that its deletion caused.
_SWEEP_SECONDS = 300


class Coordinator:
    def __init__(self, authority: Authority, records: Records, work: asyncio.TaskGroup) -> None:
        self._authority, self._records, self._work = authority, records, work
        self.ledger, self._store = records.ledger, records.store
        self._changes = Changes()
        self._zones: dict[str, str] | None = None
        self._deletions = asyncio.Event()
        self._boards: dict[str, Board] = {}
        self._drivers: dict[str, asyncio.Task[None]] = {}

    def is_member(self, caller: Identity) -> bool:
        return caller.role == Role.AUDITOR or (caller.role == Role.HOSPITAL and caller.name in (self._zones or ()))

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
        return server

    async def _declare(self, _: Identity, declaration: m.Declaration) -> m.Nothing:
        if self._zones is None or self._boards.keys() - declaration.tasks.keys():
            self._deletions.set()
        self._zones = declaration.zones
        for uid in self._boards.keys() - declaration.tasks.keys():
            del self._boards[uid]
            self._drivers.pop(uid).cancel()
        for uid, declared in declaration.tasks.items():
            if uid not in self._boards:
                self._boards[uid] = Board(uid, declared, declaration.zones, self._changes)
                self._drivers[uid] = self._work.create_task(self._drive(self._boards[uid]))
            self._boards[uid].declared, self._boards[uid].zones = declared, declaration.zones
        self._changes.notify()
        return m.Nothing()

    async def _drive(self, board: Board) -> None:
        while not board.ended:
            try:
                await load(board, self.ledger, self._store)
                if not board.started:
                    await start(board, self.ledger, self._store)
                if not board.ended:
                    await Rounds(board, self.ledger, self._store).run()
            except Exception as error:
                expected = isinstance(error, FedChainError | Refused | OSError)
                log.warning("task %s: %s", board.declared.name, error, exc_info=not expected)
                board.collection = None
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
        require((self._zones or {}).get(hospital) == edge.name, f"{hospital} is not a hospital of the zone {edge.name}")

    def _watch(self, _: Identity, __: m.Nothing) -> AsyncIterator[m.Progress]:
        return self._changes.follow(
            lambda: m.Progress(
                tasks={uid: each.progress() for uid, each in self._boards.items() if each.loaded or each.wait}
            )
        )

    def _follow_zone(self, edge: Identity, _: m.Nothing) -> AsyncIterator[m.ZoneView]:
        def present() -> m.ZoneView | None:
            if self._zones is None:
                return None
            return m.ZoneView(
                hospitals=frozenset(hospital for hospital, zone in self._zones.items() if zone == edge.name),
                tasks={uid: board.zone_task(edge.name) for uid, board in self._boards.items() if board.loaded},
            )

        return self._changes.follow(present)

    async def _publish(self, _: Identity, publication: m.Publication, body: Body) -> m.Nothing:
        board = self._board(publication.task)

        def keep(file: IO[bytes]) -> Published:
            content = file.read()
            return Published(schema=Examples.unpack(content).schema, cid=self._store.put(content))

        result: Published | str
        if publication.problem or publication.size > MAX_EVALUATION_BYTES:
            result = publication.problem or f"it is larger than {MAX_EVALUATION_BYTES >> 30} GiB in memory"
        else:
            result = await body.take(publication.size, lambda file: asyncio.to_thread(keep, file))
        board.published[publication.evaluation, publication.use] = result
        self._changes.notify()
        return m.Nothing()

    async def _certify(self, edge: Identity, application: m.Application) -> m.Certificate:
        self._require_in_zone(application.hospital, edge)
        try:
            pem = self._authority.certify(Role.HOSPITAL, application.hospital, application.public_key)
        except ValueError:
            raise Refused("the public key is not a P-256 point") from None
        return m.Certificate(pem=pem.decode())

    async def _hear(self, edge: Identity, heard: m.Heard) -> m.Nothing:
        self._require_in_zone(heard.hospital, edge)
        self._board(heard.report.task).heard[heard.hospital] = heard
        self._changes.notify()
        return m.Nothing()

    async def _load(self, _: Identity, content: m.Content) -> bytes:
        board = self._board(content.task)
        if board.started and content.cid == board.started.task.validation_set:
            return await asyncio.to_thread(self._store.get, content.cid)
        require(
            board.standing and board.standing.checkpoint == content.cid, f"{content.cid} is not the task's checkpoint"
        )
        return await board.checkpoint(self._store)

    async def _invoke(self, edge: Identity, invocation: m.Invocation) -> m.Returned:
        if not self._records.on_behalf:
            raise Refused("an edge reaches Fabric with its own identity")
        ledger = self._records.on_behalf(Caller(edge.role, edge.name))
        return m.Returned(result=(await ledger.invoke(invocation.function, invocation.arguments.encode())).decode())

    async def _take_sum(self, edge: Identity, header: m.ZoneSum, body: Body) -> m.Nothing:
        board = self._board(header.task)
        collection = board.collection
        if not collection or collection.round.number != header.round:
            raise Refused(f"round {header.round} is not collecting")
        require(header.size <= collection.encoding.max_bytes, "the sum is larger than the model")
        submission = await self.ledger.call(FindSubmission(task=header.task, number=header.round, zone=edge.name))
        if not submission:
            raise Refused("the zone's receipts are not on the ledger yet")
        await body.take(header.size, lambda file: self._add(board, collection, submission, file))
        return m.Nothing()

    async def _add(self, board: Board, collection: Collection, submission: Submission, file: IO[bytes]) -> None:
        def verify_and_add() -> None:
            encoded = file.read()
            require(hashlib.sha256(encoded).hexdigest() == submission.sum, "the sum is not the one on the ledger")
            examples = sum(board.members[hospital].examples for hospital in submission.accepted())
            collection.total.add(encoded, collection.assignment.share(examples))

        async with collection.adding:
            if not collection.closed and submission.zone not in collection.received:
                await asyncio.to_thread(verify_and_add)
                collection.received[submission.zone] = submission
                board.note(submission)
                self._changes.notify()


async def run_coordinator(
    settings: CoordinatorSettings, credentials: Credentials, authority: Authority, on_listening: Callable[[int], None]
) -> None:
    async with AsyncExitStack() as stack:
        records = await stack.enter_async_context(open_records(settings.ledger, settings.store))
        work = await stack.enter_async_context(asyncio.TaskGroup())
        coordinator = Coordinator(authority, records, work)
        if settings.audit:
            await stack.enter_async_context(
                api.serving(settings.audit, credentials, coordinator.ledger, coordinator.is_member)
            )
        on_listening(await stack.enter_async_context(coordinator.server().listening(settings.listen, credentials)))
        await coordinator.settle_deleted_tasks()
