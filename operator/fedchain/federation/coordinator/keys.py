"""Has hospitals make the task's key and pass it on. The coordinator carries only envelopes that it cannot open."""

from collections.abc import Collection

from fedchain.errors import listing
from fedchain.federation.coordinator.admission import Wait
from fedchain.federation.coordinator.board import Board
from fedchain.federation.coordinator.steps import KeyRequest
from fedchain.federation.coordinator.vigil import Vigil


def ask_for_envelopes(board: Board, vigil: Vigil, hospitals: Collection[str]) -> Wait | None:
    """Ask one hospital to wrap the key for those that lack it, or say why none can."""
    request, trouble = None, None
    if lacking := {name for name in hospitals if not board.holds_key(name)}:
        admitted = board.admitted().accepted.keys()
        # One whose envelope did not open is not asked for that reader again.
        spent = {each.sender for each in board.handovers if lacking <= each.envelopes.keys()}
        holders = filter(board.holds_key, board.members.keys() - spent) if board.handovers else hospitals
        if senders := admitted & set(holders):
            request = KeyRequest(
                vigil.pick(senders), {name: board.members[name].envelope_key for name in sorted(lacking)}
            )
        else:
            maker = f" that {board.handovers[0].sender} made" if board.handovers else ""
            trouble = Wait(
                "WaitingForKey", f"no hospital that is present can give the key{maker} to {listing(sorted(lacking))}"
            )
    if request != board.key_request:
        board.key_request = request
        board.changes.notify()
    return trouble


async def await_key(board: Board, hospitals: Collection[str]) -> bool:
    """False if all the hospitals have left before any made it."""
    vigil = Vigil(board)
    while not board.handovers:
        if ask_for_envelopes(board, vigil, hospitals):
            return False
        assert board.key_request
        await vigil.wait(Wait("WaitingForKey", f"waiting for {board.key_request.sender} to make the task's key"))
    return True
