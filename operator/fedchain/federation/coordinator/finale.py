"""What the hospitals give at a task's end: scores that the coordinator cannot work out, and the model's release."""

from dataclasses import dataclass, field

from fedchain.errors import listing
from fedchain.federation.coordinator.admission import Wait
from fedchain.federation.coordinator.board import Board
from fedchain.federation.coordinator.vigil import Vigil
from fedchain.federation.messages import Report, Scoring
from fedchain_chaincode.records import (
    Release,
    Score,
    SignedRelease,
    SignedTesting,
    Testing,
    median_score,
)
from fedchain_chaincode.signatures import is_signed_by

# So that one member cannot shut the publisher out with an envelope that does not open.
_RELEASES = 3


@dataclass(frozen=True)
class Finale:
    test: Score | None = None
    testings: list[SignedTesting] = field(default_factory=list)
    releases: list[SignedRelease] | None = None


def _releases(board: Board) -> list[SignedRelease]:
    return [
        signed
        for name in sorted(board.heard.keys() & board.members.keys())
        if (signed := board.heard[name].report.release) and _is_sound(board, name, signed.release, signed.signature)
    ]


async def _answers(board: Board, scoring: Scoring, fewest: int, has_succeeded: bool) -> dict[str, Report]:
    """From all that are asked and not lost. With fewer than `fewest`, it waits until the deadline.

    A model that is not released now never is, so a task that has succeeded waits for that while any member may return.
    """
    vigil, asks_all = Vigil(board), scoring.lineage is not None
    able = {name for name in board.members if board.holds_key(name) or not board.spec.encryption.is_on}
    needs_release = board.spec.encryption.publisher_key and not board.handovers[0].publisher
    jury: list[str] = []
    while True:
        heard = {name: board.heard[name].report for name in sorted(able) if name in board.heard}
        answered = {name: report for name, report in heard.items() if report.has_concluded}
        present = able - vigil.lost(able - answered.keys())
        if not jury or not present.issuperset(jury):
            jury = vigil.jury(present)
        awaited, admission = (present if asks_all else set(jury)) - answered.keys(), board.admitted()
        wait = Wait("WaitingForScores", f"waiting for {listing(sorted(awaited or able - answered.keys()))}")
        if not awaited:
            gone = {name for name, decline in admission.declined.items() if decline.final}
            others = able.intersection(board.declared.hospitals) - answered.keys() - gone
            if needs_release and others and not _releases(board) and (has_succeeded or not vigil.is_overdue()):
                words = f"waiting for one of {listing(sorted(others))} to release the model to the publisher"
                asks_all, wait = True, Wait("WaitingForRelease", words, others <= admission.declined.keys())
            elif len(answered) >= fewest or vigil.is_overdue():
                return answered
        if (asked := scoring.model_copy(update={"jury": None if asks_all else jury})) != board.scoring:
            board.scoring = asked
            board.changes.notify()
        await vigil.wait(wait)


def _held_out_score(board: Board, reports: dict[str, Report]) -> Score | None:
    """Only the sum over the hospitals is kept."""
    classes = range(board.classes)
    scores = (Score(confusion=each.score) for each in reports.values() if each.score)
    if not (square := [each.confusion for each in scores if each.fits(len(classes))]):
        return None
    confusion = [[sum(each[true][predicted] for each in square) for predicted in classes] for true in classes]
    return Score(confusion=confusion, noised=board.spec.privacy.enabled)


def _is_sound(board: Board, name: str, statement: Testing | Release, signature: str) -> bool:
    """Whether the contract will take it."""
    assert board.standing
    is_ours = (statement.task, statement.hospital, statement.checkpoint) == (board.uid, name, board.standing.checkpoint)
    return is_ours and is_signed_by(board.members[name].public_key, statement, signature)


async def conclude(board: Board, has_succeeded: bool, lineage: dict[str, list[str]]) -> Finale:
    """A task that has failed is not scored."""
    assert board.started and board.standing
    spec, is_sealed = board.spec, board.spec.encryption.is_on
    test_set = board.started.task.test_set if has_succeeded and is_sealed else None
    holds_out = has_succeeded and not spec.evaluation
    if not (test_set or holds_out or (spec.encryption.publisher_key and board.standing.model)):
        return Finale()
    scoring = Scoring(checkpoint=board.standing.checkpoint, test_set=test_set, lineage=lineage if holds_out else None)
    reports = await _answers(board, scoring, 2 if test_set else int(holds_out), has_succeeded)
    testings = [
        signed
        for name, report in reports.items()
        if test_set
        and (signed := report.testing)
        and signed.testing.score.is_exact(board.classes)
        and _is_sound(board, name, signed.testing, signed.signature)
    ]
    test = _held_out_score(board, reports) if holds_out else median_score(each.testing.score for each in testings)
    return Finale(test, testings, _releases(board)[:_RELEASES] or None)
