"""A round's second step: wait for the zones' sums, and go on without hospitals that are lost."""

import math
import time

from fedchain.aggregation.carriers import carrier_for
from fedchain.aggregation.closing import Discard
from fedchain.aggregation.gathering import gathering_for
from fedchain.errors import listing
from fedchain.federation.coordinator.admission import Wait
from fedchain.federation.coordinator.board import Board
from fedchain.federation.coordinator.keys import ask_for_envelopes, await_key, no_key
from fedchain.federation.coordinator.steps import Collection
from fedchain.federation.coordinator.terms import assignment_of
from fedchain.federation.coordinator.vigil import Vigil
from fedchain.ledger.base import Ledger
from fedchain_chaincode.queries import FindSubmission
from fedchain_chaincode.records import Round

# How long an edge has to deliver its sum once it lacks nothing more.
_DELIVERY_SECONDS = 30


async def collect(board: Board, ledger: Ledger, current: Round) -> Collection | Discard:
    encrypted = board.spec.encryption.is_on
    if encrypted and not await await_key(board, current.hospitals):
        return Discard("no hospital made the task's key")
    assignment = assignment_of(board, current)
    zones = set(current.hospitals.values())
    gathering = gathering_for(carrier_for(assignment.encoding), assignment.keeps_each, len(zones) == 1)
    collection = board.collection = Collection(current, assignment, gathering)
    board.wait = board.ballot = None
    board.changes.notify()
    vigil, dropped_at = Vigil(board), 0.0
    complete_since: dict[str, float] = {}
    while awaited := collection.awaited():
        keyless = ask_for_envelopes(board, vigil, awaited) if encrypted else set()
        lost = keyless | _lost(board, vigil, collection, complete_since)
        shortfall = _shortfall(board, collection, lost) if lost else None
        if lost and not shortfall:
            # The others' updates are out already, so they are still gathered: the ledger must show their spend.
            collection.dropped |= lost
            dropped_at = time.monotonic()
            board.mark_missing(lost)
            board.changes.notify()
        if busy := _still_training(board, collection):
            collection.dropped |= busy
            dropped_at = time.monotonic()
            board.changes.notify()
        if collection.dropped and time.monotonic() - dropped_at > _DELIVERY_SECONDS:
            await _drop_unrebuildable_zones(board, ledger, collection)
        if collection.awaited() == awaited:
            late = _undelivered(board, collection) or awaited
            whom = f"{listing(sorted({awaited[name] for name in late}))} ({listing(late)})"
            waiting = Wait("WaitingForUpdates", f"round {current.number} waits for {whom}")
            troubles = (board.register.presence(zone, board.uid).trouble for zone in set(awaited.values()))
            shortfall = Wait("EdgeError", trouble, True) if (trouble := max(troubles)) else shortfall
            await vigil.wait(
                no_key(board, keyless) if shortfall and keyless else shortfall or waiting, urgent=bool(shortfall)
            )
    async with collection.adding:
        collection.closed = True
    board.key_request = None
    return _unusable(board, collection) or collection


def _undelivered(board: Board, collection: Collection) -> list[str]:
    return [name for name in collection.awaited() if not board.has_delivered(name, collection.round.number)]


def _lost(board: Board, vigil: Vigil, collection: Collection, complete_since: dict[str, float]) -> set[str]:
    """An update that its edge holds counts, whatever has become of its sender, unless the edge fails to deliver."""
    awaited, now = collection.awaited(), time.monotonic()
    moved = {name for name, zone in awaited.items() if board.zones.get(name) != zone}
    lacking = set(_undelivered(board, collection))
    unfinished = {awaited[name] for name in lacking}
    for zone in set(awaited.values()):
        complete_since[zone] = now if zone in unfinished else complete_since.get(zone, now)
    failing = {name for name, zone in awaited.items() if now - complete_since[zone] > _DELIVERY_SECONDS}
    return moved | vigil.lost(lacking | failing)


def _still_training(board: Board, collection: Collection) -> set[str]:
    """Once an asynchronous round's buffer is full, those whose updates can wait for a later one."""
    if not (asynchronous := board.spec.asynchronous):
        return set()
    awaited, picked = collection.awaited(), len(collection.round.hospitals)
    lacking = set(_undelivered(board, collection))
    buffer = max(board.needed, asynchronous.buffer or math.ceil(0.75 * picked))
    return lacking if len(collection.present()) + len(awaited) - len(lacking) >= buffer else set()


def _shortfall(board: Board, collection: Collection, lost: set[str]) -> Wait | None:
    """Why dropping them would only waste the round: neither it nor the next would have its quorum."""
    if len(collection.present()) + len(collection.awaited()) - len(lost) >= board.needed or board.is_hopeless():
        return None
    return board.shortfall(board.admitted().without(lost))


async def _drop_unrebuildable_zones(board: Board, ledger: Ledger, collection: Collection) -> None:
    """A zone's sum must be the one on the ledger, which cannot be made again without all who are in it."""
    current = collection.round
    for zone in {current.hospitals[name] for name in collection.dropped} - collection.received.keys():
        recorded = await ledger.call(FindSubmission(task=current.task, number=current.number, zone=zone))
        if recorded and collection.dropped.intersection(recorded.accepted()):
            board.note(recorded)
            collection.dropped |= {name for name, home in current.hospitals.items() if home == zone}
            board.changes.notify()


def _unusable(board: Board, collection: Collection) -> Discard | None:
    present, encryption = collection.present(), board.spec.encryption
    accepted = sum(len(each.accepted()) for each in collection.received.values())
    if len(present) < board.needed:
        return Discard(f"{listing(sorted(collection.round.hospitals.keys() - present))} left the round")
    if not accepted:
        return Discard("every update was rejected")
    if encryption.is_on and accepted < encryption.min_group:
        return Discard(
            f"only {accepted} of the updates were accepted, and encryption.minGroup is {encryption.min_group}"
        )
    return None
