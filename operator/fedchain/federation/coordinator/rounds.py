"""The five steps of a round: open, collect, fix, close, commit. Each resumes from what the ledger holds."""

import asyncio
import time

from fedchain.aggregation.checkpoint import Checkpoint, Stamp, pack_total, unpack_total
from fedchain.aggregation.closing import Discard, close_round
from fedchain.aggregation.encoding import Plain
from fedchain.data.examples import Examples
from fedchain.errors import listing
from fedchain.federation.coordinator.admission import Admission, Wait
from fedchain.federation.coordinator.board import Board, Collection
from fedchain.federation.coordinator.ending import Ending, end_task
from fedchain.federation.coordinator.retention import release_rounds
from fedchain.federation.messages import Assignment
from fedchain.learning.network import Scorer
from fedchain.ledger.base import Ledger
from fedchain.store.base import Store
from fedchain_chaincode.queries import FindSubmission, GetRound
from fedchain_chaincode.records import Outcome, Round, Score, Standing
from fedchain_chaincode.transactions import EvaluateAndAggregate, FixTotal, OpenRound

# How long a step may wait before the task's status names who it waits for.
_QUIET_SECONDS = 10
# After a hospital has left, how long an edge has to deliver a sum that is already on the ledger.
_REBUILD_SECONDS = 30
_RELEASE_EVERY = 5


class Hopeless(Exception):
    """Too many hospitals have withdrawn for good."""


class Rounds:
    def __init__(self, board: Board, ledger: Ledger, store: Store) -> None:
        assert board.started
        self._board, self._ledger, self._store = board, ledger, store
        self._task, self._offer, self._card = board.started.task, board.started.offer, board.started.card
        self._encoding = Plain(self._card.size)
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
        self._validation = await self._scorer(self._task.validation_set)
        try:
            while self._standing.closed < self._task.rounds and not self._standing.has_reached_target(self._task):
                await self._round(self._standing.closed + 1)
        except Hopeless as error:
            return await self._finish("Failed", str(error))
        finally:
            if self._releasing:
                self._releasing.cancel()
        standing = self._standing
        if not standing.committed:
            last = await self._ledger.call(GetRound(task=self._task.uid, number=standing.closed))
            return await self._finish("Failed", f"every round was discarded: {last.outcome and last.outcome.reason}")
        reason = f"{standing.committed} of {standing.closed} rounds were committed"
        if standing.has_reached_target(self._task):
            reason = f"the target accuracy was reached in round {standing.closed}"
        return await self._finish("Succeeded", reason, await self._test())

    async def _round(self, number: int) -> None:
        resumed = self._standing.opened == number
        current = await (
            self._ledger.call(GetRound(task=self._task.uid, number=number)) if resumed else self._open(number)
        )
        began = time.monotonic()
        if current.total:
            total = unpack_total(await asyncio.to_thread(self._store.get, current.total.cid))
        else:
            collected = await self._collect(current)
            if isinstance(collected, Discard):
                return await self._commit(current, collected, began)
            total = await asyncio.to_thread(collected.total.encoded)
            current = await self._fix(collected, total)
        checkpoint = await self._board.checkpoint(self._store)
        return await self._commit(current, await asyncio.to_thread(self._close, current, checkpoint, total), began)

    async def _open(self, number: int) -> Round:
        board = self._board
        while (wait := (admission := self._admission()).shortfall(board.needed)) or board.declared.spec.suspend:
            if self._is_hopeless(admission):
                raise Hopeless(admission.reasons())
            board.show(wait)
            await board.changes.wait()
        hospitals = {hospital: board.zones[hospital] for hospital in admission.accepted}
        newcomers = [member for hospital, member in admission.accepted.items() if hospital not in board.members]
        opened = await self._ledger.call(
            OpenRound(task=board.uid, number=number, hospitals=hospitals, newcomers=newcomers)
        )
        board.members |= admission.accepted
        return opened

    async def _collect(self, current: Round) -> Collection | Discard:
        board = self._board
        collection = board.collection = Collection(
            current, self._assignment(current), self._encoding, self._encoding.new_sum()
        )
        board.wait = None
        board.changes.notify()
        quiet_until, dropped_at = time.monotonic() + _QUIET_SECONDS, 0.0
        while awaited := collection.awaited():
            admission = self._admission()
            lost = [
                name for name, zone in awaited.items() if name not in admission.accepted or board.zones[name] != zone
            ]
            shortfall, quiet = admission.shortfall(board.needed), quiet_until - time.monotonic()
            if lost and (not shortfall or self._is_hopeless(admission)):
                # The others' updates are out already, so they are still gathered: the ledger must show their spend.
                collection.dropped.update(lost)
                dropped_at = time.monotonic()
                board.changes.notify()
            elif lost or quiet <= 0:
                whom = f"{listing(sorted(set(awaited.values())))} ({listing(awaited)})"
                waiting = Wait("WaitingForUpdates", f"round {current.number} waits for {whom}")
                board.show(shortfall or waiting)
            if collection.dropped and time.monotonic() - dropped_at > _REBUILD_SECONDS:
                await self._drop_unrebuildable_zones(collection)
            if collection.awaited() == awaited:
                await board.changes.wait(1 if collection.dropped else quiet if quiet > 0 else None)
        async with collection.adding:
            collection.closed = True
        present = [each.receipt.hospital for submission in collection.received.values() for each in submission.receipts]
        if len(present) < board.needed:
            return Discard(f"{listing(sorted(current.hospitals.keys() - present))} left the round")
        if not any(submission.accepted() for submission in collection.received.values()):
            return Discard("every update was rejected")
        return collection

    async def _drop_unrebuildable_zones(self, collection: Collection) -> None:
        """A zone's sum must be the one on the ledger, which cannot be made again without all who are in it."""
        homes = collection.round.hospitals
        for zone in {homes[name] for name in collection.dropped} - collection.received.keys():
            recorded = await self._ledger.call(
                FindSubmission(task=self._task.uid, number=collection.round.number, zone=zone)
            )
            zone_mates = {name for name, home in homes.items() if home == zone}
            if recorded and collection.dropped.intersection(recorded.accepted()):
                self._board.note(recorded)
                collection.dropped |= zone_mates
                self._board.changes.notify()

    async def _fix(self, collection: Collection, total: bytes) -> Round:
        stamp = Stamp(task=self._task.uid, round=collection.round.number)
        cid = await asyncio.to_thread(lambda: self._store.put(pack_total(total, stamp)))
        fix = FixTotal(task=self._task.uid, number=collection.round.number, cid=cid, zones=list(collection.received))
        return await self._ledger.call(fix)

    def _close(self, current: Round, checkpoint: bytes, total: bytes) -> Checkpoint | Discard:
        assert current.total
        share = self._assignment(current).share(
            sum(self._board.members[name].examples for name in current.total.members)
        )
        return close_round(Checkpoint.unpack(checkpoint), total, share, self._encoding, self._offer.spec.strategy)

    async def _commit(self, current: Round, closed: Checkpoint | Discard, began: float) -> None:
        board = self._board
        if isinstance(closed, Discard):
            outcome = Outcome(verdict="Discarded", checkpoint=current.checkpoint, reason=closed.reason, milliseconds=0)
        else:
            content = await asyncio.to_thread(closed.pack, Stamp(task=current.task, round=current.number))
            cid, validation = await asyncio.gather(
                asyncio.to_thread(self._store.put, content),
                asyncio.to_thread(lambda: self._validation.score(closed.weights) if self._validation else None),
            )
            outcome = Outcome(verdict="Committed", checkpoint=cid, validation=validation, milliseconds=0)
            board.cached = cid, content
        outcome = outcome.model_copy(update={"milliseconds": round(1000 * (time.monotonic() - began))})
        board.standing = await self._ledger.call(
            EvaluateAndAggregate(task=current.task, number=current.number, outcome=outcome)
        )
        board.collection = None
        board.changes.notify()
        self._release(current.model_copy(update={"outcome": outcome}))

    def _release(self, closed: Round) -> None:
        """In the background, a few rounds at a time. What a crash or a failure leaves goes when the task ends."""
        self._spent.append(closed)
        if len(self._spent) >= _RELEASE_EVERY and (not self._releasing or self._releasing.done()):
            self._releasing = asyncio.create_task(release_rounds(self._store, self._task, self._spent[:-1]))
            del self._spent[:-1]

    async def _test(self) -> Score | None:
        if not self._offer.spec.evaluation:
            return await self._held_out_score()
        if not (scorer := await self._scorer(self._task.test_set)):
            return None
        final = await self._board.checkpoint(self._store)
        return await asyncio.to_thread(lambda: scorer.score(Checkpoint.unpack(final).weights))

    async def _held_out_score(self) -> Score:
        """Only the sum over the hospitals is kept."""
        board, classes = self._board, range(len(self._card.data.classes))
        board.scoring = True
        board.changes.notify()
        while True:
            present = sorted(self._admission().accepted.keys() & board.members.keys())
            scores = {
                name: score for name in present if name in board.heard and (score := board.heard[name].report.score)
            }
            if len(scores) == len(present):
                break
            board.show(
                Wait("WaitingForScores", f"waiting for {listing(name for name in present if name not in scores)}")
            )
            await board.changes.wait()
        square = [each for each in scores.values() if [len(row) for row in each] == [len(classes)] * len(classes)]
        confusion = [[sum(each[true][predicted] for each in square) for predicted in classes] for true in classes]
        return Score(confusion=confusion, noised=self._offer.spec.privacy.enabled)

    async def _finish(self, phase: Ending, reason: str, test: Score | None = None) -> None:
        self._board.standing = await end_task(self._ledger, self._store, self._task, phase, reason, test)
        self._board.scoring = False
        self._board.changes.notify()

    async def _scorer(self, cid: str | None) -> Scorer | None:
        if not cid:
            return None
        return await asyncio.to_thread(lambda: Scorer(self._card, Examples.unpack(self._store.get(cid))))

    def _admission(self) -> Admission:
        return self._board.admission(self._offer, self._card.data)

    def _is_hopeless(self, admission: Admission) -> bool:
        gone = sum(decline.final for decline in admission.declined.values())
        return bool(gone) and len(self._board.declared.hospitals) - gone < self._board.needed

    def _assignment(self, current: Round) -> Assignment:
        examples = sum(self._board.members[hospital].examples for hospital in current.hospitals)
        return Assignment(
            number=current.number,
            checkpoint=current.checkpoint,
            size=self._card.size,
            examples=examples,
            measure_on=self._task.validation_set if self._task.pool and self._task.weights.improvement else None,
        )
