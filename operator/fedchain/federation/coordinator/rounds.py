"""The five steps of a round: open, collect, fix, close, commit. Each resumes from what the ledger holds."""

import asyncio
import time
from collections.abc import Sequence

from fedchain.aggregation.carriers import carrier_for
from fedchain.aggregation.checkpoint import Checkpoint, Stamp
from fedchain.aggregation.closing import Discard, close_round
from fedchain.blob import Blob
from fedchain.data.examples import Examples
from fedchain.federation.coordinator.board import Board
from fedchain.federation.coordinator.collecting import collect
from fedchain.federation.coordinator.ending import Ending, end_task
from fedchain.federation.coordinator.retention import release_rounds
from fedchain.federation.coordinator.testing import held_out_score, testings
from fedchain.federation.coordinator.voting import close_by_vote
from fedchain.learning.network import Scorer
from fedchain.ledger.base import Ledger
from fedchain.store.base import Store
from fedchain.store.cid import cid_of
from fedchain_chaincode.queries import GetRound
from fedchain_chaincode.records import Outcome, Round, Score, SignedTesting, Standing, median_score
from fedchain_chaincode.transactions import EvaluateAndAggregate, FixTotal, OpenRound

_RELEASE_EVERY = 5
# A discarded round costs its hospitals as much privacy as any other.
_MOST_DISCARDS = 5

Closed = tuple[Outcome, Blob | None] | Discard


class Hopeless(Exception):
    """Going on would only spend the hospitals' budgets."""


class Rounds:
    def __init__(self, board: Board, ledger: Ledger, store: Store) -> None:
        assert board.started
        self._board, self._ledger, self._store = board, ledger, store
        self._task, self._spec, self._card = board.started.task, board.spec, board.started.card
        self._validation: Scorer | None = None
        self._spent: list[Round] = []
        self._releasing: asyncio.Task[None] | None = None

    @property
    def _standing(self) -> Standing:
        assert self._board.standing
        return self._board.standing

    async def run(self) -> None:
        if self._standing.phase != "Running":
            return await self._finish(self._standing.phase, self._standing.reason)
        if self._task.validation_set and not self._spec.encryption.is_on:
            self._validation = await self._scorer(self._task.validation_set)
        try:
            while self._standing.closed < self._task.rounds and not self._standing.has_reached_target(self._task):
                if self._standing.discarded_in_a_row >= _MOST_DISCARDS:
                    raise Hopeless(f"{_MOST_DISCARDS} rounds in a row were discarded: {await self._last_reason()}")
                await self._round(self._standing.closed + 1)
        except Hopeless as error:
            return await self._finish("Failed", str(error))
        finally:
            if self._releasing:
                self._releasing.cancel()
        standing = self._standing
        self._board.clear_round()
        if not standing.committed:
            return await self._finish("Failed", f"every round was discarded: {await self._last_reason()}")
        reason = f"{standing.committed} of {standing.closed} rounds were committed"
        if standing.has_reached_target(self._task):
            reason = f"the target accuracy was reached in round {standing.closed}"
        return await self._finish("Succeeded", reason, *await self._test())

    async def _last_reason(self) -> str:
        last = await self._ledger.call(GetRound(task=self._task.uid, number=self._standing.closed))
        return last.outcome.reason if last.outcome else ""

    async def _round(self, number: int) -> None:
        board, resumed = self._board, self._standing.opened == number
        current = await (self._ledger.call(GetRound(task=board.uid, number=number)) if resumed else self._open(number))
        began = time.monotonic()
        fixed = (
            (current, await asyncio.to_thread(self._store.get, current.total.cid))
            if current.total
            else await self._fix(current)
        )
        if isinstance(fixed, Discard):
            return await self._commit(current, fixed, began)
        current, total = fixed
        closing = close_by_vote(board, current, total) if self._spec.encryption.is_on else self._close(current, total)
        return await self._commit(current, await closing, began)

    async def _open(self, number: int) -> Round:
        board = self._board
        while (wait := board.shortfall(admission := board.admitted())) or board.declared.spec.suspend:
            if board.is_hopeless():
                raise Hopeless(admission.reasons())
            board.clear_round()
            board.show(wait)
            await board.changes.wait()
        hospitals = {hospital: board.zones[hospital] for hospital in admission.accepted}
        newcomers = [member for hospital, member in admission.accepted.items() if hospital not in board.members]
        opened = await self._ledger.call(
            OpenRound(task=board.uid, number=number, hospitals=hospitals, newcomers=newcomers)
        )
        board.members |= admission.accepted
        return opened

    async def _fix(self, current: Round) -> tuple[Round, Blob] | Discard:
        collected = await collect(self._board, self._ledger, current)
        if isinstance(collected, Discard):
            return collected
        total = await asyncio.to_thread(collected.gathering.total)
        cid = await asyncio.to_thread(self._store.put, total)
        fix = FixTotal(task=current.task, number=current.number, cid=cid, zones=list(collected.received))
        return await self._ledger.call(fix), total

    async def _close(self, current: Round, total: Blob) -> Closed:
        board = self._board
        carrier, group = carrier_for(board.assignment(current).encoding), board.group(current)
        start = await board.checkpoint(self._store)

        def close() -> Closed:
            closed = close_round(Checkpoint.unpack(start.read()), total, group, carrier, self._spec.strategy)
            if isinstance(closed, Discard):
                return closed
            content = Blob(closed.pack(Stamp(task=current.task, round=current.number)))
            validation = self._validation.score(closed.weights) if self._validation else None
            return Outcome(verdict="Committed", checkpoint=cid_of(content), validation=validation), content

        return await asyncio.to_thread(close)

    async def _commit(self, current: Round, closed: Closed, began: float) -> None:
        board = self._board
        if isinstance(closed, Discard):
            closed = Outcome(verdict="Discarded", checkpoint=current.checkpoint, reason=closed.reason), None
        outcome, content = closed
        if content:
            await asyncio.to_thread(self._store.put, content)
            board.cached = outcome.checkpoint, content
        outcome = outcome.model_copy(update={"milliseconds": round(1000 * (time.monotonic() - began))})
        board.standing = await self._ledger.call(
            EvaluateAndAggregate(task=current.task, number=current.number, outcome=outcome)
        )
        board.changes.notify()
        self._release(current.model_copy(update={"outcome": outcome}))

    def _release(self, closed: Round) -> None:
        """In the background, a few rounds at a time. What a crash or a failure leaves goes when the task ends."""
        self._spent.append(closed)
        if len(self._spent) >= _RELEASE_EVERY and (not self._releasing or self._releasing.done()):
            self._releasing = asyncio.create_task(release_rounds(self._store, self._task, self._spent[:-1]))
            del self._spent[:-1]

    async def _test(self) -> tuple[Score | None, list[SignedTesting]]:
        if not self._spec.evaluation:
            return await held_out_score(self._board), []
        if not self._task.test_set:
            return None, []
        if self._spec.encryption.is_on:
            signed = await testings(self._board, self._task.test_set)
            return median_score(each.testing.score for each in signed), signed
        scorer, final = await self._scorer(self._task.test_set), await self._board.checkpoint(self._store)
        return await asyncio.to_thread(lambda: scorer.score(Checkpoint.unpack(final.read()).weights)), []

    async def _finish(
        self, phase: Ending, reason: str, test: Score | None = None, signed: Sequence[SignedTesting] = ()
    ) -> None:
        self._board.standing = await end_task(self._ledger, self._store, self._task, phase, reason, test, signed)
        self._board.clear_round()
        self._board.changes.notify()

    async def _scorer(self, cid: str) -> Scorer:
        return await asyncio.to_thread(lambda: Scorer(self._card, Examples.unpack(self._store.get(cid).read())))
