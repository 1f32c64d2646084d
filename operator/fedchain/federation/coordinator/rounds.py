"""The five steps of a round: open, collect, fix, close, commit. Each resumes from what the ledger holds."""

import asyncio
import time
from dataclasses import replace

from fedchain.aggregation.carriers import carrier_for
from fedchain.aggregation.checkpoint import Checkpoint, Stamp
from fedchain.aggregation.closing import Closer, Discard
from fedchain.aggregation.strategies import strategy_for
from fedchain.aggregation.weights import weight_cap
from fedchain.blob import Blob
from fedchain.data.examples import Examples
from fedchain.errors import listing
from fedchain.federation.coordinator.board import Board
from fedchain.federation.coordinator.collecting import collect
from fedchain.federation.coordinator.ending import Ending, end_task
from fedchain.federation.coordinator.finale import Finale, conclude
from fedchain.federation.coordinator.inheritance import lineage_of
from fedchain.federation.coordinator.referee import FOUND_BY_SEARCH
from fedchain.federation.coordinator.retention import release_rounds
from fedchain.federation.coordinator.steps import Collection
from fedchain.federation.coordinator.terms import assignment_of, group_of
from fedchain.federation.coordinator.voting import close_by_vote
from fedchain.learning.frozen import Frozen
from fedchain.learning.network import Scorer
from fedchain.ledger.base import Ledger
from fedchain.store.base import Store
from fedchain.store.cid import cid_of
from fedchain_chaincode.queries import GetRound
from fedchain_chaincode.records import Outcome, Round, Standing
from fedchain_chaincode.transactions import EvaluateAndAggregate, FixTotal, OpenRound

_RELEASE_EVERY = 5
# A discarded round costs its hospitals as much privacy as any other.
_MOST_DISCARDS = 8
# As a share of the rounds.
_LATEST_RESTART = 0.6

Closed = tuple[Outcome, Blob | None] | Discard


class Hopeless(Exception):
    """Going on would only spend the hospitals' budgets."""


class Rounds:
    def __init__(self, board: Board, ledger: Ledger, store: Store) -> None:
        assert board.started
        self._board, self._ledger, self._store = board, ledger, store
        self._task, self._spec, self._card = board.started.task, board.spec, board.started.card
        self._offer, self._referee = board.started.offer, board.started.referee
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
            self._board.clear_round()
            return await self._finish("Failed", str(error), await conclude(self._board, False, {}))
        finally:
            if self._releasing:
                self._releasing.cancel()
        standing = self._standing
        self._board.clear_round()
        if standing.checkpoint == self._task.initial_checkpoint:
            return await self._finish("Failed", f"every round was discarded: {await self._last_reason()}")
        reason = f"{standing.committed} of {standing.closed} rounds were committed"
        if standing.has_reached_target(self._task):
            reason = f"the target accuracy was reached in round {standing.closed}"
        return await self._finish("Succeeded", reason, await self._finale())

    async def _last_reason(self) -> str:
        last = await self._ledger.call(GetRound(task=self._task.uid, number=self._standing.closed))
        return last.outcome.reason if last.outcome else ""

    async def _round(self, number: int) -> None:
        board, resumed = self._board, self._standing.opened == number
        current = await (
            self._ledger.call(GetRound(task=board.uid, number=number))
            if resumed
            else board.timed("open", self._open(number))
        )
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
        return await board.timed("commit", self._commit(current, await board.timed("close", closing), began))

    async def _open(self, number: int) -> Round:
        board = self._board
        while True:
            admission = board.available()
            if not (wait := board.shortfall(admission)) and not board.declared.spec.suspend:
                break
            if board.is_hopeless(admission):
                raise Hopeless(admission.reasons())
            board.clear_round()
            board.show(wait)
            await board.changes.wait()
        picked = {name: admission.accepted[name] for name in self._referee.pick(admission.accepted, number)}
        if not board.handovers and not any(map(board.may_make_key, picked)):
            maker = min(filter(board.may_make_key, admission.accepted))
            picked[maker] = admission.accepted[maker]
        hospitals = {hospital: board.zones[hospital] for hospital in picked}
        newcomers = [member for hospital, member in picked.items() if hospital not in board.members]
        caps = (weight_cap(each.examples for each in group.values()) for group in (admission.accepted, picked))
        cap = None if self._spec.screening.trust_counts else min(caps)
        opened = await self._ledger.call(
            OpenRound(task=board.uid, number=number, hospitals=hospitals, newcomers=newcomers, cap=cap)
        )
        board.members |= picked
        board.submissions = {}
        return opened

    async def _fix(self, current: Round) -> tuple[Round, Blob] | Discard:
        collected = await self._board.timed("collect", collect(self._board, self._ledger, current))
        if isinstance(collected, Discard):
            return collected
        return await self._board.timed("fix", self._fix_total(current, collected))

    async def _fix_total(self, current: Round, collected: Collection) -> tuple[Round, Blob]:
        total = await asyncio.to_thread(collected.gathering.total, strategy_for(self._spec.strategy))
        cid = await asyncio.to_thread(self._store.put, total)
        fix = FixTotal(task=current.task, number=current.number, cid=cid, zones=list(collected.received))
        return await self._ledger.call(fix), total

    async def _close(self, current: Round, total: Blob) -> Closed:
        board = self._board
        assignment, group = assignment_of(board, current), group_of(board, current)
        carrier, strategy = carrier_for(assignment.encoding), strategy_for(self._spec.strategy)
        start = await board.checkpoint(self._store)

        def close() -> Closed:
            stamp = Stamp(task=current.task, round=current.number)
            content = Closer(total, group, carrier, strategy, assignment.pace).stored(start, stamp)
            if isinstance(content, Discard):
                return content
            validation = self._validation.score(Checkpoint.unpack(content).weights) if self._validation else None
            return Outcome(verdict="Committed", checkpoint=cid_of(content), validation=validation), content

        return await asyncio.to_thread(close)

    def _judged(self, current: Round, outcome: Outcome) -> Outcome:
        """What a hospital did to an encrypted model before it was found cannot be undone, so training starts over."""
        barred = self._referee.judge(current, outcome, list(self._board.submissions.values()), self._board.members)
        is_spoilt = any(name in self._referee.counted and why == FOUND_BY_SEARCH for name, why in barred.items())
        if is_spoilt and current.number <= _LATEST_RESTART * self._task.rounds:
            reason = f"training starts again, without {listing(barred)}"
            return Outcome(
                verdict="Discarded",
                checkpoint=self._task.initial_checkpoint,
                reason=reason,
                effect=outcome.effect,
                barred=barred,
            )
        return outcome.model_copy(update={"barred": barred})

    async def _commit(self, current: Round, closed: Closed, began: float) -> None:
        board = self._board
        if isinstance(closed, Discard):
            closed = Outcome(verdict="Discarded", checkpoint=current.checkpoint, reason=closed.reason), None
        outcome, content = closed
        outcome = self._judged(current, outcome)
        if content and outcome.verdict == "Committed":
            await asyncio.to_thread(self._store.put, content)
            board.cached = outcome.checkpoint, content
        outcome = outcome.model_copy(update={"milliseconds": round(1000 * (time.monotonic() - began))})
        board.standing = await self._ledger.call(
            EvaluateAndAggregate(task=current.task, number=current.number, outcome=outcome)
        )
        self._referee.enforce(current, outcome)
        board.changes.notify()
        self._release(current.model_copy(update={"outcome": outcome}))

    def _release(self, closed: Round) -> None:
        """In the background, a few rounds at a time. What a crash or a failure leaves goes when the task ends."""
        self._spent.append(closed)
        if len(self._spent) >= _RELEASE_EVERY and (not self._releasing or self._releasing.done()):
            self._releasing = asyncio.create_task(release_rounds(self._store, self._task, self._spent[:-1]))
            del self._spent[:-1]

    async def _finale(self) -> Finale:
        finale = await conclude(self._board, True, await lineage_of(self._task, self._ledger))
        if self._spec.encryption.is_on or not self._task.test_set:
            return finale
        scorer, final = await self._scorer(self._task.test_set), await self._board.checkpoint(self._store)
        return replace(finale, test=await asyncio.to_thread(lambda: scorer.score(Checkpoint.unpack(final).weights)))

    async def _finish(self, phase: Ending, reason: str, finale: Finale | None = None) -> None:
        self._board.standing = await end_task(self._ledger, self._store, self._task, phase, reason, finale)
        self._board.clear_round()
        self._board.changes.notify()

    async def _scorer(self, cid: str) -> Scorer:
        def load() -> Scorer:
            frozen = Frozen(self._store.get(self._card.frozen) if self._card.frozen else None)
            return Scorer(self._card, Examples.unpack(self._store.get(cid).read()), frozen)

        return await asyncio.to_thread(load)
