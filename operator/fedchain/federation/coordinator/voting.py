"""An encrypted round's fourth step: the members open the total, and a majority that agrees decides."""

import secrets
from collections import defaultdict

from fedchain.aggregation import screening
from fedchain.aggregation.closing import Discard
from fedchain.blob import Blob
from fedchain.errors import listing
from fedchain.federation.coordinator.admission import Wait
from fedchain.federation.coordinator.board import Board
from fedchain.federation.coordinator.steps import Ballot
from fedchain.federation.coordinator.terms import assignment_of, group_of, is_total_harmful
from fedchain.federation.coordinator.vigil import Vigil
from fedchain.federation.messages import Opening
from fedchain_chaincode.records import Conclusion, Effect, Outcome, Round, SignedClosing, median_score


async def close_by_vote(board: Board, current: Round, total: Blob) -> tuple[Outcome, Blob | None] | Discard:
    """The outcome and, if it commits, the sealed checkpoint."""
    assert board.started and current.total
    members, vigil = set(current.total.members), Vigil(board)
    opening = Opening(
        assignment=assignment_of(board, current),
        total=current.total.cid,
        group=group_of(board, current),
        receipts=[
            each for one in board.submissions.values() for each in one.receipts if each.receipt.hospital in members
        ],
        score_on=board.started.task.validation_set,
        jury=vigil.jury(members, current.number) if board.started.task.validation_set else [],
        uploader=vigil.pick(members, current.number),
        call=secrets.token_hex(8),
    )
    ballot = board.ballot = Ballot(opening, members, total, {opening.uploader})
    board.collection = board.wait = None
    board.changes.notify()
    while 2 * len(agreed := _leading(ballot)) <= len(members):
        awaited = members - ballot.closings.keys()
        lost = vigil.lost(awaited)
        shortfall = board.shortfall(board.admitted().without(lost)) if lost else None
        # While no other round could run, those that are away may as well have until the deadline.
        is_final = not shortfall or vigil.is_overdue() or board.is_hopeless()
        if is_final and 2 * (len(agreed) + len(awaited - lost)) <= len(members):
            board.mark_missing(lost)
            silent = f"; {listing(sorted(lost))} did not answer" if lost else ""
            return Discard(f"no majority of the {len(members)} members agreed on the outcome{silent}")
        waiting = Wait("WaitingForClosings", f"round {current.number} waits for {listing(sorted(awaited))} to close it")
        await vigil.wait(shortfall or waiting, urgent=bool(shortfall))
    if opening.jury and agreed[0].closing.verdict == "Committed":
        await _hear_jury(board, ballot)
    conclusion, sealed = agreed[0].closing, None
    effect = _effect(_leading(ballot)) if conclusion.verdict == "Committed" else screening.GARBAGE
    if conclusion.verdict == "Committed" and effect and is_total_harmful(board, current, effect):
        reason = "the total harms the model on the validation set"
        return Outcome(verdict="Discarded", checkpoint=current.checkpoint, reason=reason, effect=effect), None
    if conclusion.verdict == "Committed" and not (
        sealed := await _sealed_checkpoint(board, ballot, conclusion.checkpoint)
    ):
        return Discard("no member sent the checkpoint that the majority signed")
    agreed = _leading(ballot)
    validation = median_score(each.closing.validation for each in agreed)
    return Outcome(**dict(conclusion.conclusion()), validation=validation, closings=agreed, effect=effect), sealed


def _leading(ballot: Ballot) -> list[SignedClosing]:
    sides: dict[Conclusion, list[SignedClosing]] = defaultdict(list)
    for _, signed in sorted(ballot.closings.items()):
        sides[signed.closing.conclusion()].append(signed)
    return max(sides.values(), key=len, default=[])


def _effect(agreed: list[SignedClosing]) -> Effect | None:
    return screening.median_effect([each.closing.effect for each in agreed if each.closing.effect])


async def _hear_jury(board: Board, ballot: Ballot) -> None:
    """A juror that dissents or is lost is replaced, while there are others."""
    vigil, size = Vigil(board), len(ballot.opening.jury)
    while True:
        agreed, jury = {each.closing.hospital: each.closing for each in _leading(ballot)}, ballot.opening.jury
        scored = {name for name, closing in agreed.items() if closing.validation}
        able = ballot.members - (ballot.closings.keys() - agreed.keys()) - scored
        lost = vigil.lost(able & set(jury))
        awaited = (able & set(jury)) - lost
        if more := vigil.jury(able - set(jury))[: max(0, size - len(scored) - len(awaited))]:
            ballot.opening = ballot.opening.model_copy(update={"jury": [*jury, *more]})
            board.changes.notify()
            vigil = Vigil(board) if vigil.is_overdue() else vigil
        if lost:
            board.mark_missing(lost)
        if not more and not awaited:
            return
        number = ballot.opening.assignment.number
        await vigil.wait(
            Wait("WaitingForScores", f"round {number} waits for {listing(sorted({*awaited, *more}))} to score it")
        )


async def _sealed_checkpoint(board: Board, ballot: Ballot, cid: str) -> Blob | None:
    vigil = Vigil(board)
    while not (sealed := ballot.checkpoint(cid)):
        signers = {each.closing.hospital for each in _leading(ballot)}
        if not (able := signers - vigil.lost(signers)):
            if vigil.is_overdue() or not board.shortfall(board.admitted().without(signers)):
                return None
        elif (uploader := vigil.pick(able)) != ballot.opening.uploader and vigil.has_had_a_turn():
            ballot.asked.add(uploader)
            ballot.opening = ballot.opening.model_copy(update={"uploader": uploader})
            board.changes.notify()
        await vigil.wait(Wait("WaitingForCheckpoint", f"waiting for {ballot.opening.uploader} to send the checkpoint"))
    return sealed
