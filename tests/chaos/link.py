"""A TCP relay on loopback that can be cut, or be narrow."""

import asyncio
from contextlib import suppress


class Wire:
    """One direction, which all connections share."""

    def __init__(self, bits_a_second):
        self._seconds_a_byte, self._free_at = 8 / bits_a_second, 0

    async def carry(self, size):
        now = asyncio.get_running_loop().time()
        # A sleep that overran is made up for.
        self._free_at = max(self._free_at, now - 0.005) + size * self._seconds_a_byte
        await asyncio.sleep(self._free_at - now)


class Link:
    def __init__(self, port, target, bits_a_second=None):
        self._up, self._down = (bits_a_second and Wire(bits_a_second) for _ in range(2))
        self.address, self._port, self._target = f"127.0.0.1:{port}", port, target
        self._server, self._writers = None, set()

    async def mend(self):
        self._server = await asyncio.start_server(self._relay, "127.0.0.1", self._port)

    def cut(self):
        self._server.close()
        while self._writers:
            self._writers.pop().transport.abort()

    async def _relay(self, reader, writer):
        with suppress(OSError, asyncio.CancelledError):
            far_reader, far_writer = await asyncio.open_connection("127.0.0.1", self._target)
            self._writers |= {writer, far_writer}
            await asyncio.gather(pour(reader, far_writer, self._up), pour(far_reader, writer, self._down))
        writer.close()


async def pour(reader, writer, wire=None):
    try:
        while chunk := await reader.read(1 << 16):
            if wire:
                await wire.carry(len(chunk))
            writer.write(chunk)
            await writer.drain()
    finally:
        writer.close()
