"""Wait for shared state to change. Every part acts on the present state, never on a history of events."""

import asyncio
from collections import deque
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Coroutine
from contextlib import suppress
from typing import Any


class Changes:
    def __init__(self, wider: Changes | None = None) -> None:
        """Whoever waits on `wider` hears of these too."""
        self._next, self._wider = asyncio.Event(), wider
        self._due: asyncio.TimerHandle | None = None

    def notify_within(self, seconds: float) -> None:
        """Together with whatever else changes until then."""
        self._due = self._due or asyncio.get_running_loop().call_later(seconds, self.notify)

    def notify(self) -> None:
        if self._due:
            self._due.cancel()
        self._due = None
        self._next.set()
        self._next = asyncio.Event()
        if self._wider:
            self._wider.notify()

    async def wait(self, seconds: float | None = None) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._next.wait()

    async def follow[T](self, compute: Callable[[], T | None]) -> AsyncGenerator[T]:
        """The present value, then each different one. A slow reader skips to the newest."""
        last = None
        while True:
            upcoming, value = self._next, compute()
            if value is not None and value != last:
                last = value
                yield value
            await upcoming.wait()


async def together(*work: Coroutine[Any, Any, None]) -> None:
    """Until one ends or fails, with that one's own error."""
    running = [asyncio.create_task(each) for each in work]
    try:
        done, _ = await asyncio.wait(running, return_when=asyncio.FIRST_COMPLETED)
        for each in done:
            each.result()
    finally:
        for each in running:
            each.cancel()
        await asyncio.gather(*running, return_exceptions=True)


async def newest[T](values: AsyncIterator[T]) -> AsyncGenerator[T]:
    """Skips whatever has been superseded while the reader was busy."""
    waiting: deque[T] = deque(maxlen=1)
    arrived = asyncio.Event()

    async def read() -> None:
        async for value in values:
            waiting.append(value)
            arrived.set()

    reading = asyncio.create_task(read())
    reading.add_done_callback(lambda _: arrived.set())
    try:
        while waiting or not reading.done():
            if waiting:
                yield waiting.pop()
            else:
                arrived.clear()
                await arrived.wait()
        reading.result()
    finally:
        reading.cancel()
        await asyncio.gather(reading, return_exceptions=True)
