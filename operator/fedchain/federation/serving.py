"""The server's side of the typed calls: who is let in, and for how long."""

import asyncio
import gc
import time
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable
from contextlib import aclosing, asynccontextmanager
from functools import lru_cache, partial
from typing import Any

import grpc
from pydantic import BaseModel, ValidationError

from fedchain.blob import CHUNK, Blob, Spool
from fedchain.errors import FedChainError, Unreachable, misfit
from fedchain.federation import limits
from fedchain.federation.transport import ENVELOPE, PING_SECONDS, SERVICE, Method, encoded
from fedchain.identity.channel import AGENT, MAX_MESSAGE, RELEASE
from fedchain.identity.credentials import Holder, Identity
from fedchain.metrics import BYTES
from fedchain_chaincode.world import Refused

_LEAST_SHARE, _ALL_SHARES = 64 << 10, 16 << 20
_SERVER_OPTIONS = [
    MAX_MESSAGE,
    ("grpc.keepalive_time_ms", 1000 * PING_SECONDS),
    ("grpc.http2.max_pings_without_data", 0),
    ("grpc.http2.min_ping_interval_without_data_ms", 500 * PING_SECONDS),
    ("grpc.so_reuseport", 0),
    ("grpc.server_handshake_timeout_ms", 1000 * limits.HANDSHAKE_SECONDS),
    # Probing would let every connection send megabytes that nobody has asked for yet.
    ("grpc.http2.bdp_probe", 0),
]


class TooLarge(Refused):
    """An upload that passed its limit, and was read to its end."""


class Body:
    """An upload. No more than its first message is read until the handler has agreed to the request in that."""

    def __init__(self, read: Callable[[], Awaitable[Any]], in_memory: int) -> None:
        self._read, self._in_memory = read, in_memory
        self._is_read, self._chunk, self._after = False, b"", b""

    async def advance(self) -> bytes:
        """Returns the JSON that comes before the next chunk."""
        if (message := await self._read()) is grpc.aio.EOF or len(message) < ENVELOPE.size:
            raise Refused("the upload was cut short")
        self._is_read, before, after = ENVELOPE.unpack_from(message)
        start, end = ENVELOPE.size + before, max(0, len(message) - after)
        self._chunk, self._after = message[start:end], message[end:]
        return bytes(message[ENVELOPE.size : start])

    async def take(self, limit: int) -> Blob:
        spool, size = Spool(self._in_memory), 0
        while True:
            if (size := size + len(self._chunk)) <= limit:
                spool.write(self._chunk)
            elif size > 2 * limit + CHUNK:
                raise Refused(f"the upload is far longer than its limit of {limit:,} bytes")
            if not (self._chunk or self._is_read):
                raise Refused("the upload has an empty chunk")
            # Or every upload that waits for its turn would hold one.
            self._chunk = b""
            if self._is_read:
                break
            await self.advance()
        if size > limit:
            raise TooLarge(f"the upload is longer than its limit of {limit:,} bytes")
        BYTES.labels("in").inc(size)
        return spool.finish()

    def trailer[Request: BaseModel](self, kind: type[Request]) -> Request:
        return kind.model_validate_json(self._after)


_identity_of = lru_cache(maxsize=limits.MAX_CONNECTIONS)(Identity.of)


def _release_of(context: Any) -> str:
    agent = next((value for key, value in context.invocation_metadata() if key == "user-agent"), "")
    return agent.partition(AGENT)[2].partition(" ")[0][:32]


def _renewing_tls(holder: Holder) -> grpc.ServerCredentials:
    shown = None

    def if_renewed() -> Any:
        nonlocal shown
        if (newest := holder.now()) == shown:
            return None
        shown = newest
        return grpc.ssl_server_certificate_configuration([(newest.key, newest.certificate)], newest.authority)

    return grpc.dynamic_ssl_server_credentials(if_renewed(), if_renewed, True)


class Server:
    def __init__(self, admit: Callable[[Identity, str], Awaitable[None]] | None = None) -> None:
        """`admit` is given each call's caller and its release, and raises unless that caller is welcome."""
        self._handlers: dict[str, Any] = {}
        self._quota, self._turnstile, self._admit = limits.Quota(), limits.Turnstile(), admit
        self._open: dict[asyncio.Timeout, Identity] = {}

    def _share(self) -> int:
        """Of memory, for a download's chunk or a whole upload. A larger upload waits for its turn on disk."""
        return min(CHUNK, max(_LEAST_SHARE, _ALL_SHARES // len(self._open)))

    def hang_up_on(self, is_unwelcome: Callable[[Identity], object]) -> None:
        for limit, caller in self._open.items():
            if is_unwelcome(caller) and not limit.expired():
                limit.reschedule(0)

    @asynccontextmanager
    async def _while_certified(self, caller: Identity) -> AsyncIterator[None]:
        """TLS looks at a certificate only when it connects."""
        lapsed = Unreachable(f"the certificate of {caller.name} has expired, or has been revoked")
        if (seconds := caller.expires - time.time()) <= 0:
            raise lapsed
        try:
            async with asyncio.timeout(seconds) as limit:
                self._open[limit] = caller
                try:
                    yield
                finally:
                    del self._open[limit]
        except TimeoutError:
            if limit.expired():
                raise lapsed from None
            raise

    @asynccontextmanager
    async def _admitted(self, method: Method[Any, Any], context: Any) -> AsyncIterator[Identity]:
        caller = _identity_of(context.auth_context()["x509_pem_cert"][0])
        if caller.role not in method.callers:
            await context.abort(grpc.StatusCode.PERMISSION_DENIED, f"the {caller.role} may not call {method.name}")
        try:
            release = _release_of(context)
            if self._admit:
                await self._admit(caller, release)
            if words := misfit(caller.name, release, RELEASE):
                raise Refused(words)
            with self._quota.call(caller):
                async with self._while_certified(caller):
                    yield caller
        except Unreachable as error:
            await context.abort(grpc.StatusCode.UNAVAILABLE, str(error))
        except (Refused, FedChainError) as error:
            await context.abort(grpc.StatusCode.FAILED_PRECONDITION, str(error)[:2000])
        except ValidationError:
            await context.abort(
                grpc.StatusCode.INVALID_ARGUMENT, f"the request is not a valid {method.request.__name__}"
            )

    def answer[Reply: BaseModel, Request: BaseModel](
        self, method: Method[Request, Reply], handler: Callable[[Identity, Request], Awaitable[Reply]]
    ) -> None:
        async def handle(request: bytes, context: Any) -> bytes:
            async with self._admitted(method, context) as caller:
                return encoded(await handler(caller, method.request.model_validate_json(request)))

        self._handlers[method.name] = grpc.unary_unary_rpc_method_handler(handle)

    def stream[Reply: BaseModel, Request: BaseModel](
        self, method: Method[Request, Reply], handler: Callable[[Identity, Request], AsyncGenerator[Reply]]
    ) -> None:
        async def handle(request: bytes, context: Any) -> None:
            async with (
                self._admitted(method, context) as caller,
                aclosing(handler(caller, method.request.model_validate_json(request))) as replies,
            ):
                async for reply in replies:
                    await context.write(encoded(reply))

        self._handlers[method.name] = grpc.unary_stream_rpc_method_handler(handle)

    def receive[Reply: BaseModel, Request: BaseModel](
        self, method: Method[Request, Reply], handler: Callable[[Identity, Request, Body], Awaitable[Reply]]
    ) -> None:
        async def handle(_: object, context: Any) -> bytes:
            async with self._admitted(method, context) as caller:
                body = Body(partial(self._turnstile.through, caller, context.read), self._share())
                request = method.request.model_validate_json(await body.advance())
                return encoded(await handler(caller, request, body))

        self._handlers[method.name] = grpc.stream_unary_rpc_method_handler(handle)

    def send[Request: BaseModel](
        self, method: Method[Request, Any], handler: Callable[[Identity, Request], Awaitable[Blob]]
    ) -> None:
        async def handle(request: bytes, context: Any) -> None:
            async with self._admitted(method, context) as caller:
                content = await handler(caller, method.request.model_validate_json(request))
                for chunk in content.chunks(self._share()):
                    await context.write(chunk)
                    BYTES.labels("out").inc(len(chunk))

        self._handlers[method.name] = grpc.unary_stream_rpc_method_handler(handle)

    @asynccontextmanager
    async def listening(self, address: str, holder: Holder) -> AsyncIterator[int]:
        server = grpc.aio.server(
            handlers=[grpc.method_handlers_generic_handler(SERVICE, self._handlers)],
            options=[*_SERVER_OPTIONS, ("grpc.max_allowed_incoming_connections", limits.MAX_CONNECTIONS)],
        )
        port = server.add_secure_port(address, _renewing_tls(holder))
        await server.start()
        # Each call leaves a cycle behind in grpc, and the imports that wanted rare collections are done.
        gc.set_threshold(5000)
        try:
            yield port
        finally:
            await server.stop(None)
