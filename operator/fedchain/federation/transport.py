"""Typed calls over gRPC with mutual TLS. Messages are JSON; tensors follow as raw chunks, so no size limit binds."""

import asyncio
import gc
import logging
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Iterator
from contextlib import aclosing, asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import chain
from typing import Any, Generic, Self, TypeVar

import grpc
from pydantic import BaseModel, ValidationError

from fedchain.blob import CHUNK, Blob, Spool
from fedchain.errors import FedChainError, Unreachable
from fedchain.federation import limits
from fedchain.identity.channel import MAX_MESSAGE, honour_cancellation, open_channel
from fedchain.identity.credentials import Credentials, Identity, Role
from fedchain.metrics import BYTES
from fedchain_chaincode.world import Refused

Request = TypeVar("Request", bound=BaseModel)
Reply = TypeVar("Reply", bound=BaseModel)
T = TypeVar("T")
log = logging.getLogger(__name__)

SERVICE = "fedchain.v1.Federation"
_CALL_SECONDS = 60
_TRANSFER_SECONDS = 3600
_PING_SECONDS = 10
# A larger one waits for its turn on disk.
_SMALL_UPLOAD = 64 << 10
# Every download holds one chunk in memory.
_SERVING = 128 << 10
_SERVER_OPTIONS = [
    MAX_MESSAGE,
    ("grpc.keepalive_time_ms", 1000 * _PING_SECONDS),
    ("grpc.http2.max_pings_without_data", 0),
    ("grpc.http2.min_ping_interval_without_data_ms", 500 * _PING_SECONDS),
    ("grpc.so_reuseport", 0),
    ("grpc.server_handshake_timeout_ms", 1000 * limits.HANDSHAKE_SECONDS),
    # Probing would let every connection send megabytes that nobody has asked for yet.
    ("grpc.http2.bdp_probe", 0),
]


@dataclass(frozen=True)
class Method(Generic[Request, Reply]):
    name: str
    request: type[Request]
    reply: type[Reply]
    callers: tuple[Role, ...]

    @property
    def path(self) -> str:
        return f"/{SERVICE}/{self.name}"


def _encode(message: BaseModel) -> bytes:
    return message.model_dump_json().encode()


class TooLarge(Refused):
    """An upload that passed its limit, and was read to its end."""


@dataclass(frozen=True)
class Body:
    """What follows an upload's message: chunks, an empty frame, and perhaps a last message.

    None is read until the handler has agreed to the first message.
    """

    _read: Callable[[], Awaitable[Any]]

    async def _next(self) -> bytes:
        if (frame := await self._read()) is grpc.aio.EOF:
            raise Refused("the upload was cut short")
        return bytes(frame)

    async def take(self, limit: int) -> Blob:
        spool, size = Spool(_SMALL_UPLOAD), 0
        while chunk := await self._next():
            if (size := size + len(chunk)) <= limit:
                spool.write(chunk)
            elif size > 2 * limit + CHUNK:
                raise Refused(f"the upload is far longer than its limit of {limit:,} bytes")
            # Or every upload that waits for its turn would hold one.
            del chunk
        if size > limit:
            raise TooLarge(f"the upload is longer than its limit of {limit:,} bytes")
        BYTES.labels("in").inc(size)
        return spool.finish()

    async def trailer(self, kind: type[Request]) -> Request:
        return kind.model_validate_json(await self._next())


async def _ahead(items: Iterator[T]) -> AsyncGenerator[T]:
    """Each is made in a thread while the one before is being used."""
    making = asyncio.create_task(asyncio.to_thread(next, items, None))
    try:
        while (item := await asyncio.shield(making)) is not None:
            making = asyncio.create_task(asyncio.to_thread(next, items, None))
            yield item
    finally:
        # A thread cannot be stopped, and must not still be at work when the caller tries again.
        await asyncio.wait([making])


_identity_of = lru_cache(maxsize=limits.MAX_CONNECTIONS)(Identity.of)


class Server:
    def __init__(self) -> None:
        self._handlers: dict[str, Any] = {}
        self._quota, self._turnstile = limits.Quota(), limits.Turnstile()

    @asynccontextmanager
    async def _admitted(self, method: Method[Any, Any], context: Any) -> AsyncIterator[Identity]:
        caller = _identity_of(context.auth_context()["x509_pem_cert"][0])
        if caller.role not in method.callers:
            await context.abort(grpc.StatusCode.PERMISSION_DENIED, f"the {caller.role} may not call {method.name}")
        try:
            with self._quota.call(caller):
                yield caller
        except Unreachable as error:
            await context.abort(grpc.StatusCode.UNAVAILABLE, str(error))
        except (Refused, FedChainError) as error:
            await context.abort(grpc.StatusCode.FAILED_PRECONDITION, str(error)[:2000])
        except ValidationError:
            await context.abort(
                grpc.StatusCode.INVALID_ARGUMENT, f"the request is not a valid {method.request.__name__}"
            )

    def answer(self, method: Method[Request, Reply], handler: Callable[[Identity, Request], Awaitable[Reply]]) -> None:
        async def handle(request: bytes, context: Any) -> bytes:
            async with self._admitted(method, context) as caller:
                return _encode(await handler(caller, method.request.model_validate_json(request)))

        self._handlers[method.name] = grpc.unary_unary_rpc_method_handler(handle)

    def stream(
        self, method: Method[Request, Reply], handler: Callable[[Identity, Request], AsyncGenerator[Reply]]
    ) -> None:
        async def handle(request: bytes, context: Any) -> None:
            async with (
                self._admitted(method, context) as caller,
                aclosing(handler(caller, method.request.model_validate_json(request))) as replies,
            ):
                async for reply in replies:
                    await context.write(_encode(reply))

        self._handlers[method.name] = grpc.unary_stream_rpc_method_handler(handle)

    def receive(
        self, method: Method[Request, Reply], handler: Callable[[Identity, Request, Body], Awaitable[Reply]]
    ) -> None:
        async def handle(_: object, context: Any) -> bytes:
            async with self._admitted(method, context) as caller:
                request = method.request.model_validate_json(await context.read() or b"")
                body = Body(partial(self._turnstile.through, caller, context.read))
                return _encode(await handler(caller, request, body))

        self._handlers[method.name] = grpc.stream_unary_rpc_method_handler(handle)

    def send(self, method: Method[Request, Any], handler: Callable[[Identity, Request], Awaitable[Blob]]) -> None:
        async def handle(request: bytes, context: Any) -> None:
            async with self._admitted(method, context) as caller:
                for chunk in (await handler(caller, method.request.model_validate_json(request))).chunks(_SERVING):
                    await context.write(chunk)
                    BYTES.labels("out").inc(len(chunk))

        self._handlers[method.name] = grpc.unary_stream_rpc_method_handler(handle)

    @asynccontextmanager
    async def listening(self, address: str, credentials: Credentials) -> AsyncIterator[int]:
        server = grpc.aio.server(
            handlers=[grpc.method_handlers_generic_handler(SERVICE, self._handlers)],
            options=[*_SERVER_OPTIONS, ("grpc.max_allowed_incoming_connections", limits.MAX_CONNECTIONS)],
        )
        tls = grpc.ssl_server_credentials([(credentials.key, credentials.certificate)], credentials.authority, True)
        port = server.add_secure_port(address, tls)
        await server.start()
        # Each call leaves a cycle behind in grpc, and the imports that wanted rare collections are done.
        gc.set_threshold(5000)
        try:
            yield port
        finally:
            await server.stop(None)


class Client:
    def __init__(self, address: str, credentials: Credentials) -> None:
        self._channel = open_channel(address, credentials, _PING_SECONDS)
        self.address = address

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._channel.close(None)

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

    async def call(self, method: Method[Request, Reply], request: Request) -> Reply:
        with self._translated():
            reply: bytes = await self._channel.unary_unary(method.path)(_encode(request), timeout=_CALL_SECONDS)
        return method.reply.model_validate_json(reply)

    async def _frames(
        self, method: Method[Request, Any], request: Request, seconds: float | None
    ) -> AsyncIterator[bytes]:
        call = self._channel.unary_stream(method.path)(_encode(request), timeout=seconds)
        try:
            while True:
                with self._translated():
                    frame = await call.read()
                if frame is grpc.aio.EOF:
                    return
                yield frame
        finally:
            call.cancel()

    async def follow(self, method: Method[Request, Reply], request: Request) -> AsyncIterator[Reply]:
        """An endless stream. Keepalive pings stand in for its deadline."""
        async for frame in self._frames(method, request, None):
            yield method.reply.model_validate_json(frame)
        raise Unreachable(f"{self.address} ended the stream")

    async def download(self, method: Method[Request, Any], request: Request) -> Blob:
        spool = Spool()
        async for frame in self._frames(method, request, _TRANSFER_SECONDS):
            spool.write(frame)
        return spool.finish()

    async def upload(
        self, method: Method[Request, Reply], request: Request, content: Blob | Iterator[bytes | BaseModel]
    ) -> Reply:
        """An iterator is run in a thread, and ends with the last message."""
        call = None

        async def write(*frames: bytes) -> None:
            nonlocal call
            if not call:
                call = self._channel.stream_unary(method.path)(timeout=_TRANSFER_SECONDS)
                frames = _encode(request), *frames
            for frame in frames:
                await call.write(frame)

        try:
            with self._translated():
                # A write fails once the server has answered, and its answer says why.
                with suppress(asyncio.InvalidStateError, grpc.aio.AioRpcError):
                    if isinstance(content, Blob):
                        for chunk in chain(content.chunks(), [b""]):
                            await write(chunk)
                    else:
                        async with aclosing(_ahead(content)) as items:
                            async for item in items:
                                await (write(item) if isinstance(item, bytes) else write(b"", _encode(item)))
                assert call
                return method.reply.model_validate_json(await call)
        finally:
            if call:
                call.cancel()


async def persist(attempt: Callable[[], Awaitable[T]], on_failure: Callable[[str], None] = log.info) -> T:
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
