"""Waiting for hospitals during one step, and giving up on them."""

import math
import time
from collections.abc import Collection, Iterable

from fedchain.federation.coordinator.admission import Wait
from fedchain.federation.coordinator.board import Board

# How long a step may wait before the task's status names who it waits for.
_QUIET_SECONDS = 10
# Long enough for a Pod to restart.
_AWAY_SECONDS = 20
_TURN_SECONDS = 3
_TICK_SECONDS = 0.5
# The fewest scores whose median one liar cannot choose.
_JURY = 3


class Vigil:
    def __init__(self, board: Board) -> None:
        self._board, self._began = board, time.monotonic()
        self._absent_since: dict[str, float] = {}

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._began

    def is_overdue(self) -> bool:
        return self.seconds > self._board.spec.deadline_seconds

    def lost(self, awaited: Iterable[str]) -> set[str]:
        """Those that have declined or been removed, have been away too long, or are past the deadline."""
        board, now = self._board, time.monotonic()
        if board.declared.spec.suspend:
            self._began, self._absent_since = now, {}
            return set()
        awaited, admitted = set(awaited), board.admitted().accepted
        self._absent_since = {
            name: self._absent_since.get(name, now) for name in awaited if not board.is_connected(name)
        }
        away = {name for name, since in self._absent_since.items() if now - since > _AWAY_SECONDS}
        return awaited if self.is_overdue() else away | (awaited - admitted.keys())

    def has_had_a_turn(self) -> bool:
        return self.seconds > _TURN_SECONDS

    def _in_line(self, candidates: Collection[str], start: int) -> list[str]:
        ordered = sorted(candidates)
        start %= len(ordered) or 1
        return sorted(ordered[start:] + ordered[:start], key=lambda name: not self._board.is_connected(name))

    def pick(self, candidates: Collection[str], start: int = 0) -> str:
        """Who does a job that needs only one. Turns grow longer, so that a long job is not passed on for ever."""
        return self._in_line(candidates, start + int(math.log2(1 + self.seconds / _TURN_SECONDS)))[0]

    def jury(self, candidates: Collection[str], start: int = 0) -> list[str]:
        return self._in_line(candidates, start * _JURY)[:_JURY]

    async def wait(self, wait: Wait, urgent: bool = False) -> None:
        self._board.show(wait if urgent or self.seconds > _QUIET_SECONDS else None)
        await self._board.arrivals.wait(_TICK_SECONDS)
