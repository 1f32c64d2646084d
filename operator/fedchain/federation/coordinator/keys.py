"""Has hospitals make the task's key and pass it on. The coordinator carries only envelopes that it cannot open."""

from collections.abc import Collection

from fedchain.errors import listing
from fedchain.federation.coordinator.admission import Wait
from fedchain.federation.coordinator.board import Board
from fedchain.federation.coordinator.steps import KeyRequest
from fedchain.federation.coordinator.vigil import Vigil


def ask_for_envelopes(board: Board, vigil: Vigil, hospitals: Collection[str]) -> set[str]:
    """Ask one hospital to wrap the key for those that lack it. Returns them if no hospital can."""
    request, lacking = None, {name for name in hospitals if not board.holds_key(name)}
    if lacking:
        holders = {name for name in board.members if board.holds_key(name) and not board.has_wrapped(name, lacking)}
        if senders := board.admitted().accepted.keys() & (
            holders if board.handovers else set(filter(board.may_make_key, hospitals))
        ):
            request = KeyRequest(
                vigil.pick(senders), {name: board.members[name].envelope_key for name in sorted(lacking)}
            )
            board.asked_for_key.add(request.sender)
    if request != board.key_request:
        board.key_request = request
        board.changes.notify()
    return set() if request else lacking


def no_key(board: Board, keyless: set[str]) -> Wait:
    maker = board.handovers[0].sender
    if any(board.holds_key(name) for name in board.members if name != maker) or not any(
        map(board.envelopes.get, keyless)
    ):
        return Wait(
            "WaitingForKey", f"no hospital that is present can give the task's key to {listing(sorted(keyless))}"
        )
    return Wait("BadKey", f"no other hospital can use the key that {maker} made: make a new task without it", True)


async def await_key(board: Board, hospitals: Collection[str]) -> bool:
    """False if the hospitals that were picked have all left, and others could make it."""
    vigil = Vigil(board)
    while not board.handovers:
        ask_for_envelopes(board, vigil, hospitals)
        lost = vigil.lost(hospitals)
        shortfall = board.shortfall(board.admitted().without(lost))
        if not any(map(board.may_make_key, set(hospitals) - lost)) and (not shortfall or board.is_hopeless()):
            board.mark_missing(lost)
            return False
        maker = board.key_request.sender if board.key_request else "a hospital"
        await vigil.wait(
            shortfall or Wait("WaitingForKey", f"waiting for {maker} to make the task's key"), bool(shortfall)
        )
    return True
