"""An HTTP proxy on loopback that tunnels to one address, and drops every tunnel when told to."""

import asyncio
import base64
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field

from tests.chaos.link import pour


@dataclass
class Proxy:
    target: str
    url: str = ""
    tunnels: int = 0
    writers: set = field(default_factory=set)

    def drop(self):
        while self.writers:
            self.writers.pop().transport.abort()

    async def serve(self, reader, writer):
        self.writers.add(writer)
        with suppress(OSError, asyncio.IncompleteReadError):
            head = await reader.readuntil(b"\r\n\r\n")
            if head.startswith(f"CONNECT {self.target} ".encode()) and base64.b64encode(b"ward:word") in head:
                host, _, port = self.target.rpartition(":")
                far_reader, far_writer = await asyncio.open_connection(host.strip("[]"), port)
                self.writers.add(far_writer)
                self.tunnels += 1
                writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
                await asyncio.gather(pour(reader, far_writer), pour(far_reader, writer))
        writer.close()


@asynccontextmanager
async def proxy_to(target):
    proxy = Proxy(target)
    async with await asyncio.start_server(proxy.serve, "127.0.0.1", 0) as server:
        proxy.url = f"http://ward:word@127.0.0.1:{server.sockets[0].getsockname()[1]}"
        try:
            yield proxy
        finally:
            proxy.drop()
