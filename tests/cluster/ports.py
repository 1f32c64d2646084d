"""Ports on loopback."""

import random
import socket
from contextlib import suppress

from tests.cluster.network import LOOPBACK

# Above the fixed ports of Kubernetes' own components.
_UNUSED_PORTS = iter(random.SystemRandom().sample(range(11_000, 32_000), 21_000))


def free_ports(count):
    """None of them twice, and below those that the kernel hands out, which other nodes could take meanwhile."""
    ports = []
    while len(ports) < count:
        with suppress(OSError), socket.create_server((LOOPBACK, port := next(_UNUSED_PORTS))):
            ports.append(port)
    return ports


def accepts_connections(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((LOOPBACK, port)) == 0
