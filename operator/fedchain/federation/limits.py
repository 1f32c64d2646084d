"""What a server lets its callers have, so that its memory and its time do not follow their number or their manners."""

import asyncio
import time
from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager

from fedchain.errors import Unreachable
from fedchain.identity.credentials import Identity, Role

MAX_CONNECTIONS = 10_000
HANDSHAKE_SECONDS = 30
# For each hospital. A task holds two calls open, and makes five in a round.
MAX_OPEN_CALLS, MAX_CALLS_A_SECOND = 128, 1000
_PLACES, _TURN_SECONDS = 4, 0.05


class Quota:
    """The hub's own parts have none: they speak for many hospitals."""

    def __init__(self) -> None:
        self._open: Counter[str] = Counter()
        self._begun: Counter[str] = Counter()
        self._second = 0

    @contextmanager
    def call(self, caller: Identity) -> Iterator[None]:
        if caller.role not in (Role.HOSPITAL, Role.APPLICANT, Role.INVITEE):
            yield
            return
        name, second = caller.name, int(time.monotonic())
        if second != self._second:
            self._second, self._begun = second, Counter()
        if self._open[name] >= MAX_OPEN_CALLS:
            raise Unreachable(f"{name} already has {MAX_OPEN_CALLS} calls open")
        if self._begun[name] >= MAX_CALLS_A_SECOND:
            raise Unreachable(f"{name} makes more than {MAX_CALLS_A_SECOND:,} calls a second")
        self._begun[name] += 1
        self._open[name] += 1
        try:
            yield
        finally:
            self._open[name] -= 1


class Turnstile:
    """Lets a few chunks move at a time. Flow control keeps the others with their senders."""

    def __init__(self) -> None:
        self._places = asyncio.Semaphore(_PLACES)
        self._lines: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def through[T](self, caller: Identity, move: Callable[[], Awaitable[T]]) -> T:
        """A caller has one place at most, and a slow one goes on without it."""
        async with self._lines[caller.name], self._places:
            moving = asyncio.ensure_future(move())
            try:
                await asyncio.wait([moving], timeout=_TURN_SECONDS)
            except asyncio.CancelledError:
                moving.cancel()
                raise
        return await moving
