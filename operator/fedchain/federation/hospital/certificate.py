"""A hospital's certificate, on a key that never leaves it."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field, replace

from fedchain.federation import protocol
from fedchain.federation.messages import Application
from fedchain.federation.transport import Client, persist
from fedchain.identity.authority import renewal_time
from fedchain.identity.credentials import Credentials, Holder, Identity, load_key
from fedchain_chaincode.signatures import public_key_text

# Against a clock that is wrong, and a machine that has slept.
_SOONEST_SECONDS, _LATEST_SECONDS = 0.5, 60


async def apply_for(edge: str, shown: Credentials, key: bytes, is_far: bool = False) -> Credentials:
    """`shown` is a ticket, an invitation, or the certificate that is to be renewed."""
    name, public_key = Identity.of(shown.certificate).name, public_key_text(load_key(key).public_key())
    async with Client(edge, shown, is_far) as client:
        certificate = await client.call(protocol.ENROL, Application(hospital=name, public_key=public_key))
    return replace(shown, certificate=certificate.pem.encode(), key=key)


async def keep_renewed(holder: Holder, renew: Callable[[], Awaitable[None]]) -> None:
    async def if_due() -> None:
        if renewal_time(holder.now().certificate) <= time.time():
            await renew()

    while True:
        wait = renewal_time(holder.now().certificate) - time.time()
        await asyncio.sleep(min(max(wait, _SOONEST_SECONDS), _LATEST_SECONDS))
        await persist(if_due)


@dataclass
class Ticketed:
    """In a cluster the operator keeps the ticket fresh, so a hospital can always enrol again."""

    edge: str
    ticket: Holder
    key: bytes = field(repr=False)
    _credentials: Credentials | None = None

    def now(self) -> Credentials:
        assert self._credentials
        return self._credentials

    async def renew(self) -> None:
        self._credentials = await apply_for(self.edge, self.ticket.now(), self.key)
