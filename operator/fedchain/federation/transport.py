"""Typed calls over gRPC with mutual TLS. Messages are JSON; tensors follow as raw chunks, so no size limit binds."""

import asyncio
import logging
import struct
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Iterator
from contextlib import aclosing, contextmanager, suppress
from dataclasses import dataclass
from typing import Any, Self

import grpc
from pydantic import BaseModel

from fedchain.blob import Blob, Spool
from fedchain.errors import Unreachable
from fedchain.identity.channel import Line, honour_cancellation
from fedchain.identity.credentials import Holder, Role
from fedchain_chaincode.world import Refused

log = logging.getLogger(__name__)

SERVICE = "fedchain.v1.Federation"
_CALL_SECONDS = 60
_TRANSFER_SECONDS = 3600
PING_SECONDS = 10


@dataclass(frozen=True)
class Method[Request: BaseModel, Reply: BaseModel]:
    name: str
    request: type[Request]
    reply: type[Reply]
    callers: tuple[Role, ...]

    @property
    def path(self) -> str:
        return f"/{SERVICE}/{self.name}"


def encoded(message: BaseModel) -> bytes:
    return message.model_dump_json().encode()


# Of each message of an upload: whether it is the last, and the lengths of the JSON before and after its chunk.
ENVELOPE = struct.Struct("<?II")


def _enveloped(request: BaseModel, content: Iterator[bytes | BaseModel]) -> Iterator[bytes]:
    """A small upload is one message in all, as each costs more than its bytes do."""
    before, chunk, after = encoded(request), b"", b""
    for item in content:
        if isinstance(item, BaseModel):
            after = encoded(item)
            continue
        if chunk:
            yield b"".join([ENVELOPE.pack(False, len(before), 0), before, chunk])
            before = b""
        chunk = item
    yield b"".join([ENVELOPE.pack(True, len(before), len(after)), before, chunk, after])


async def _ahead(messages: Iterator[bytes]) -> AsyncGenerator[bytes]:
    """Each is made in a thread while the one before is being sent."""
    making = asyncio.create_task(asyncio.to_thread(next, messages))
    try:
        while not ENVELOPE.unpack_from(message := await asyncio.shield(making))[0]:
            making = asyncio.create_task(asyncio.to_thread(next, messages))
            yield message
        yield message
    finally:
        # A thread cannot be stopped, and must not still be at work when the caller tries again.
        await asyncio.wait([making])


class Client:
    def __init__(self, address: str, holder: Holder, is_far: bool = False) -> None:
        self._line = Line(address, holder, PING_SECONDS, is_far)
        self.address = address

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._line.close()

    @contextmanager
    def _translated(self) -> Iterator[None]:
        try:
            yield
        except grpc.aio.AioRpcError as error:
            codes = grpc.StatusCode
            if error.code() in (codes.FAILED_PRECONDITION, codes.PERMISSION_DENIED, codes.INVALID_ARGUMENT):
                raise Refused(error.details()) from None
            raise Unreachable(f"cannot reach {self.address}: {error.details()}") from None
        finally:
            honour_cancellation()

    async def call[Request: BaseModel, Reply: BaseModel](
        self, method: Method[Request, Reply], request: Request
    ) -> Reply:
        channel = await self._line.channel()
        with self._translated():
            reply: bytes = await channel.unary_unary(method.path)(encoded(request), timeout=_CALL_SECONDS)
        return method.reply.model_validate_json(reply)

    async def _frames[Request: BaseModel](
        self, method: Method[Request, Any], request: Request, seconds: float | None
    ) -> AsyncIterator[bytes]:
        call = (await self._line.channel()).unary_stream(method.path)(encoded(request), timeout=seconds)
        try:
            while True:
                with self._translated():
                    frame = await call.read()
                if frame is grpc.aio.EOF:
                    return
                yield frame
        finally:
            call.cancel()

    async def follow[Request: BaseModel, Reply: BaseModel](
        self, method: Method[Request, Reply], request: Request
    ) -> AsyncIterator[Reply]:
        """An endless stream. Keepalive pings stand in for its deadline."""
        async for frame in self._frames(method, request, None):
            yield method.reply.model_validate_json(frame)
        raise Unreachable(f"{self.address} ended the stream")

    async def download[Request: BaseModel](self, method: Method[Request, Any], request: Request) -> Blob:
        spool = Spool()
        async for frame in self._frames(method, request, _TRANSFER_SECONDS):
            spool.write(frame)
        return spool.finish()

    async def upload[Request: BaseModel, Reply: BaseModel](
        self, method: Method[Request, Reply], request: Request, content: Blob | Iterator[bytes | BaseModel]
    ) -> Reply:
        """An iterator is run in a thread, and ends with the last message."""
        call = None

        async def write(message: bytes) -> None:
            nonlocal call
            call = call or (await self._line.channel()).stream_unary(method.path)(timeout=_TRANSFER_SECONDS)
            await call.write(message)

        try:
            with self._translated():
                # A write fails once the server has answered, and its answer says why.
                with suppress(asyncio.InvalidStateError, grpc.aio.AioRpcError):
                    if isinstance(content, Blob):
                        for message in _enveloped(request, content.chunks()):
                            await write(message)
                    else:
                        async with aclosing(_ahead(_enveloped(request, content))) as messages:
                            async for message in messages:
                                await write(message)
                assert call
                return method.reply.model_validate_json(await call)
        finally:
            if call:
                call.cancel()


async def persist[T](attempt: Callable[[], Awaitable[T]], on_failure: Callable[[str], None] = log.info) -> T:
    """Repeat until it works, at most once a second. Each attempt must be harmless to repeat."""
    pause, last = 0.05, ""
    while True:
        began = asyncio.get_running_loop().time()
        try:
            return await attempt()
        except (Unreachable, Refused) as error:
            honour_cancellation()
            if asyncio.get_running_loop().time() - began > 1:
                pause, last = 0.05, ""
            if str(error) != last:
                on_failure(last := str(error))
        await asyncio.sleep(pause)
        pause = min(2 * pause, 1)
