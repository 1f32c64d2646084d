"""The final score of a model that the coordinator cannot see, or has no data for."""

from fedchain.errors import listing
from fedchain.federation.coordinator.admission import Wait
from fedchain.federation.coordinator.board import Board
from fedchain.federation.coordinator.vigil import Vigil
from fedchain.federation.messages import Report, Scoring
from fedchain_chaincode.records import Score, SignedTesting
from fedchain_chaincode.signatures import is_signed_by


async def _scored(board: Board, test_set: str | None) -> dict[str, Report]:
    """From all that are asked and not lost. With too few for a score, it waits until the deadline."""
    assert board.standing
    vigil = Vigil(board)
    able = {name for name in board.members if board.holds_key(name) or not board.spec.encryption.is_on}
    jury: list[str] = []
    while True:
        heard = {name: board.heard[name].report for name in sorted(able) if name in board.heard}
        scored = {name: report for name, report in heard.items() if (report.testing if test_set else report.score)}
        present = able - vigil.lost(able - scored.keys())
        if not jury or not present.issuperset(jury):
            jury = vigil.jury(present)
        scoring = Scoring(checkpoint=board.standing.checkpoint, test_set=test_set, jury=jury if test_set else None)
        awaited = (set(jury) if test_set else present) - scored.keys()
        if not awaited and (len(scored) > bool(test_set) or vigil.is_overdue()):
            return scored
        if scoring != board.scoring:
            board.scoring = scoring
            board.changes.notify()
        await vigil.wait(Wait("WaitingForScores", f"waiting for {listing(sorted(awaited or able - scored.keys()))}"))


async def held_out_score(board: Board) -> Score:
    """Only the sum over the hospitals is kept."""
    classes = range(board.classes)
    scores = (Score(confusion=each.score) for each in (await _scored(board, None)).values() if each.score)
    square = [each.confusion for each in scores if each.fits(len(classes))]
    confusion = [[sum(each[true][predicted] for each in square) for predicted in classes] for true in classes]
    return Score(confusion=confusion, noised=board.spec.privacy.enabled)


async def testings(board: Board, test_set: str) -> list[SignedTesting]:
    """Those that the contract will take."""
    assert board.standing
    return [
        signed
        for name, report in (await _scored(board, test_set)).items()
        if (signed := report.testing)
        and (signed.testing.task, signed.testing.hospital, signed.testing.checkpoint)
        == (board.uid, name, board.standing.checkpoint)
        and signed.testing.score.is_exact(board.classes)
        and is_signed_by(board.members[name].public_key, signed.testing, signed.signature)
    ]
