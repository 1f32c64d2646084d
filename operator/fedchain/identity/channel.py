"""A gRPC channel with mutual TLS, to a part that may start late or restart."""

import asyncio
from typing import Any

import grpc

from fedchain.identity.credentials import Credentials

_OPTIONS = [
    ("grpc.keepalive_timeout_ms", 20_000),
    ("grpc.http2.max_pings_without_data", 0),
    # Parts start in any order, so look for them again soon. The "min" backoff is gRPC's name for the connect timeout.
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 1_000),
    ("grpc.min_reconnect_backoff_ms", 3_000),
    ("grpc.dns_min_time_between_resolutions_ms", 1_000),
    ("grpc.service_config_disable_resolution", 1),
    ("grpc.enable_http_proxy", 0),
]
MAX_MESSAGE = ("grpc.max_receive_message_length", 32 << 20)


def open_channel(address: str, credentials: Credentials, ping_seconds: int) -> Any:
    """A server hangs up on a client that pings more often than it allows."""
    tls = grpc.ssl_channel_credentials(credentials.authority, credentials.key, credentials.certificate)
    return grpc.aio.secure_channel(
        address, tls, [*_OPTIONS, MAX_MESSAGE, ("grpc.keepalive_time_ms", 1000 * ping_seconds)]
    )


def honour_cancellation() -> None:
    """A cancellation that arrives just as a call ends can be lost, in grpc.aio and in asyncio.gather alike."""
    task = asyncio.current_task()
    if task and task.cancelling():
        raise asyncio.CancelledError
