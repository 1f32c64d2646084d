"""A TCP relay on loopback that can be cut."""

import asyncio
from contextlib import suppress


class Link:
    def __init__(self, port, target):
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
            await asyncio.gather(pour(reader, far_writer), pour(far_reader, writer))
        writer.close()


async def pour(reader, writer):
    try:
        while chunk := await reader.read(1 << 16):
            writer.write(chunk)
            await writer.drain()
    finally:
        writer.close()
