"""Checks what the edges bring to an open round, and puts it on the task's board."""

import asyncio

from fedchain.blob import Blob
from fedchain.federation import messages as m
from fedchain.federation.coordinator.board import Board
from fedchain.federation.coordinator.steps import Collection
from fedchain.federation.serving import Body
from fedchain.ledger.base import Ledger
from fedchain.store.base import Store
from fedchain.store.cid import cid_of
from fedchain_chaincode.queries import FindSubmission
from fedchain_chaincode.records import SignedClosing, SignedHandover, Submission
from fedchain_chaincode.signatures import is_signed_by
from fedchain_chaincode.transactions import ShareKey
from fedchain_chaincode.world import Refused, require


async def take_sum(board: Board, ledger: Ledger, zone: str, header: m.AboutRound, body: Body) -> None:
    collection = board.collection
    if not collection or collection.round.number != header.round:
        raise Refused(f"round {header.round} is not collecting")
    submission = await ledger.call(FindSubmission(task=header.task, number=header.round, zone=zone))
    if not submission:
        raise Refused("the zone's receipts are not on the ledger yet")
    # Once begun, adding runs to its end even if the edge hangs up.
    await asyncio.shield(
        _add(board, collection, submission, await body.take(collection.gathering.max_bytes(len(submission.receipts))))
    )


async def _add(board: Board, collection: Collection, submission: Submission, content: Blob) -> None:
    def verify_and_add() -> None:
        require(content.digest == submission.sum, "the sum is not the one on the ledger")
        if sizes := {hospital: board.members[hospital].examples for hospital in submission.accepted()}:
            collection.gathering.add(content, sizes)

    async with collection.adding:
        if not collection.closed and submission.zone not in collection.received:
            await asyncio.to_thread(verify_and_add)
            collection.received[submission.zone] = submission
            board.note(submission)
            board.arrivals.notify()


async def take_handover(board: Board, ledger: Ledger, store: Store, signed: SignedHandover, body: Body) -> None:
    if not board.started:
        raise Refused("the task has not started")
    handover, scheme_key = signed.handover, await body.take(board.started.offer.max_sealed_key)

    async def record() -> None:
        async with board.sharing:
            # A sender whose turn has passed may still be first. Once nobody lacks the key, nothing more is recorded.
            request = board.key_request
            if not request or board.has_wrapped(handover.sender, request.readers.keys()):
                return
            require(handover.sender in board.asked_for_key, f"{handover.sender} was not asked for the key")
            require(request.readers.keys() & handover.envelopes.keys(), "nobody lacks these envelopes")
            require(not handover.publisher, "the task's key is not for the publisher")
            if not board.handovers:
                stored = await asyncio.to_thread(store.put, scheme_key)
                require(stored == handover.scheme_key, "the sealed key is not the one that the handover names")
            board.note_handovers(await ledger.call(ShareKey(signed=signed)))
            board.key_request = None
            board.changes.notify()

    await asyncio.shield(record())


def take_closing(board: Board, signed: SignedClosing) -> None:
    """One that comes after the round was decided is no fault."""
    closing, ballot = signed.closing, board.ballot
    if not ballot or closing.total != ballot.opening.total:
        return
    # A hospital that is called to the jury late sends the same closing again, with its score.
    if (earlier := ballot.closings.get(closing.hospital)) and earlier.closing != closing.model_copy(
        update={"validation": None, "effect": None}
    ):
        return
    assignment = ballot.opening.assignment
    require(closing.hospital in ballot.members, f"{closing.hospital} is not in the round's total")
    require(
        is_signed_by(board.members[closing.hospital].public_key, closing, signed.signature), "the closing is not signed"
    )
    if closing.verdict == "Committed":
        score, is_juror = closing.validation, closing.hospital in ballot.opening.jury
        sound = closing.model and (is_juror and score.is_exact(board.classes) if score else not closing.effect)
    else:
        sound = closing.checkpoint == assignment.checkpoint and not closing.validation
    require(sound and closing.round == assignment.number, "the closing does not fit the round")
    ballot.closings[closing.hospital] = signed
    board.arrivals.notify_within(board.slack)


async def take_checkpoint(board: Board, offered: m.SealedCheckpoint, body: Body) -> None:
    ballot = board.ballot
    if not ballot or offered.round != ballot.opening.assignment.number or offered.hospital not in ballot.asked:
        raise Refused(f"{offered.hospital} was not asked for the checkpoint of round {offered.round}")
    content = await body.take(ballot.opening.max_checkpoint)
    ballot.uploads[offered.hospital] = await asyncio.to_thread(cid_of, content), content
    board.arrivals.notify()
