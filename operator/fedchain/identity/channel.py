"""A gRPC channel with mutual TLS, to a part that may start late or restart."""

import asyncio
import time
from functools import partial
from importlib.metadata import version
from typing import Any

import grpc

from fedchain.identity.credentials import Credentials, Holder

AGENT, RELEASE = "fedchain/", version("fedchain")
_OPTIONS = [
    ("grpc.keepalive_timeout_ms", 20_000),
    ("grpc.http2.max_pings_without_data", 0),
    # Parts start in any order, so look for them again soon.
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 1_000),
    ("grpc.dns_min_time_between_resolutions_ms", 1_000),
    ("grpc.service_config_disable_resolution", 1),
    ("grpc.primary_user_agent", AGENT + RELEASE),
]
# The "min" backoff is gRPC's name for the connect timeout. A proxy is the one in https_proxy, unless in no_proxy.
_NEAR = [("grpc.min_reconnect_backoff_ms", 3_000), ("grpc.enable_http_proxy", 0)]
_FAR = [("grpc.min_reconnect_backoff_ms", 20_000)]
# No call outlasts its certificate by this much.
_LINGER_SECONDS = 60
MAX_MESSAGE = ("grpc.max_receive_message_length", 32 << 20)


def open_channel(address: str, credentials: Credentials, ping_seconds: int, is_far: bool = False) -> Any:
    """A server hangs up on a client that pings more often than it allows."""
    tls = grpc.ssl_channel_credentials(credentials.authority, credentials.key, credentials.certificate)
    options = [*_OPTIONS, *(_FAR if is_far else _NEAR), MAX_MESSAGE, ("grpc.keepalive_time_ms", 1000 * ping_seconds)]
    return grpc.aio.secure_channel(address, tls, options)


class Line:
    """New calls use the newest credentials, while those under way finish on their own channel."""

    def __init__(self, address: str, holder: Holder, ping_seconds: int, is_far: bool = False) -> None:
        self._holder, self._open = holder, partial(open_channel, address, ping_seconds=ping_seconds, is_far=is_far)
        self._channels: dict[Credentials, Any] = {}

    async def channel(self) -> Any:
        if (credentials := self._holder.now()) not in self._channels:
            spent = [
                self._channels.pop(each)
                for each in list(self._channels)
                if each.expires + _LINGER_SECONDS < time.time()
            ]
            self._channels[credentials] = self._open(credentials)
            for channel in spent:
                await channel.close(None)
        return self._channels[credentials]

    async def close(self) -> None:
        for channel in self._channels.values():
            await channel.close(None)


def honour_cancellation() -> None:
    """A cancellation that arrives just as a call ends can be lost, in grpc.aio and in asyncio.gather alike."""
    task = asyncio.current_task()
    if task and task.cancelling():
        raise asyncio.CancelledError
