"""The five steps of a round: open, collect, fix, close, commit. Each resumes from what the ledger holds."""

import asyncio
import time
from typing import Literal

from fedchain.aggregation.checkpoint import Checkpoint
from fedchain.aggregation.closing import Discard, close_round
from fedchain.aggregation.encoding import Plain
from fedchain.data.examples import Examples
from fedchain.errors import listing
from fedchain.federation.coordinator.admission import Admission, Wait
from fedchain.federation.coordinator.board import Board, Collection
from fedchain.federation.messages import Assignment
from fedchain.learning.network import Scorer
from fedchain.ledger.base import Ledger
from fedchain.store.base import Store
from fedchain_chaincode.queries import GetRound, GetStanding, ListRounds
from fedchain_chaincode.records import Outcome, Round, Score, Standing
from fedchain_chaincode.transactions import EvaluateAndAggregate, FinishTask, FixTotal, OpenRound

# How long a step may wait before the task's status names who it waits for.
_QUIET_SECONDS = 10


class Hopeless(Exception):
    """Too many hospitals have withdrawn for good."""


class Rounds:
    def __init__(self, board: Board, ledger: Ledger, store: Store) -> None:
        assert board.started
        self._board, self._ledger, self._store = board, ledger, store
        self._task, self._offer, self._card = board.started.task, board.started.offer, board.started.card
        self._encoding = Plain(self._card.size)
        self._validation: Scorer | None = None

    @property
    def _standing(self) -> Standing:
        assert self._board.standing
        return self._board.standing

    async def run(self) -> None:
        self._validation = await self._scorer(self._task.validation_set)
        try:
            while self._standing.closed < self._task.rounds:
                await self._round(self._standing.closed + 1)
        except Hopeless as error:
            return await self._finish("Failed", str(error))
        rounds = await self._ledger.call(ListRounds(task=self._task.uid))
        committed = sum(each.outcome is not None and each.outcome.verdict == "Committed" for each in rounds)
        if not committed:
            return await self._finish(
                "Failed", f"every round was discarded: {rounds[-1].outcome and rounds[-1].outcome.reason}"
            )
        return await self._finish(
            "Succeeded", f"{committed} of {len(rounds)} rounds were committed", await self._test()
        )

    async def _round(self, number: int) -> None:
        resumed = self._standing.opened == number
        current = await (
            self._ledger.call(GetRound(task=self._task.uid, number=number)) if resumed else self._open(number)
        )
        began = time.monotonic()
        if not current.total:
            collected = await self._collect(current)
            if isinstance(collected, Discard):
                return await self._commit(current, collected, began)
            current = await self._fix(collected)
        return await self._commit(current, await asyncio.to_thread(self._close, current), began)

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
        quiet_until = time.monotonic() + _QUIET_SECONDS
        while awaited := collection.awaited():
            admission = self._admission()
            lost = [
                name for name, zone in awaited.items() if name not in admission.accepted or board.zones[name] != zone
            ]
            shortfall, quiet = admission.shortfall(board.needed), quiet_until - time.monotonic()
            if lost and (not shortfall or self._is_hopeless(admission)):
                return Discard(f"{listing(lost)} left the round")
            if lost or quiet <= 0:
                zones = listing(sorted(set(awaited.values())))
                board.show(
                    shortfall
                    or Wait("WaitingForUpdates", f"round {current.number} waits for {zones} ({listing(awaited)})")
                )
            await board.changes.wait(quiet if quiet > 0 else None)
        if not any(submission.accepted() for submission in collection.received.values()):
            return Discard("every update was rejected")
        return collection

    async def _fix(self, collection: Collection) -> Round:
        cid = await asyncio.to_thread(lambda: self._store.put(collection.total.encoded()))
        fix = FixTotal(task=self._task.uid, number=collection.round.number, cid=cid, zones=list(collection.received))
        return await self._ledger.call(fix)

    def _close(self, current: Round) -> Checkpoint | Discard:
        assert current.total
        share = self._assignment(current).share(
            sum(self._board.members[name].examples for name in current.total.members)
        )
        checkpoint = Checkpoint.unpack(self._store.get(current.checkpoint))
        return close_round(
            checkpoint, self._store.get(current.total.cid), share, self._encoding, self._offer.spec.strategy
        )

    async def _commit(self, current: Round, closed: Checkpoint | Discard, began: float) -> None:
        def outcome() -> Outcome:
            if isinstance(closed, Discard):
                result = Outcome(
                    verdict="Discarded", checkpoint=current.checkpoint, reason=closed.reason, milliseconds=0
                )
            else:
                validation = self._validation.score(closed.weights) if self._validation else None
                cid = self._store.put(closed.pack())
                result = Outcome(verdict="Committed", checkpoint=cid, validation=validation, milliseconds=0)
            return result.model_copy(update={"milliseconds": round(1000 * (time.monotonic() - began))})

        commit = EvaluateAndAggregate(
            task=current.task, number=current.number, outcome=await asyncio.to_thread(outcome)
        )
        await self._ledger.call(commit)
        self._board.standing = await self._ledger.call(GetStanding(task=current.task))
        self._board.collection = None
        self._board.changes.notify()

    async def _test(self) -> Score | None:
        if not self._offer.spec.evaluation:
            return await self._held_out_score()
        if not (scorer := await self._scorer(self._task.test_set)):
            return None
        return await asyncio.to_thread(
            lambda: scorer.score(Checkpoint.unpack(self._store.get(self._standing.checkpoint)).weights)
        )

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

    async def _finish(self, phase: Literal["Succeeded", "Failed"], reason: str, test: Score | None = None) -> None:
        finish = FinishTask(task=self._task.uid, phase=phase, reason=reason[:4000], test=test)
        self._board.standing, self._board.scoring = await self._ledger.call(finish), False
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
        return Assignment(number=current.number, checkpoint=current.checkpoint, size=self._card.size, examples=examples)
