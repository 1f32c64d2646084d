"""Joining a consortium, and what that leaves in the state folder."""

import asyncio
import time
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

from fedchain.api.base import Model, Name
from fedchain.durable import read_model, write_file
from fedchain.errors import FedChainError, Unreachable
from fedchain.federation.hospital.certificate import apply_for
from fedchain.federation.hospital.volume import KEY_FILE, signing_key
from fedchain.federation.messages import Peer
from fedchain.federation.parts import hospital_folder
from fedchain.identity.authority import fingerprint
from fedchain.identity.credentials import Credentials, Identity
from fedchain.identity.envelope import HOSPITAL_FILE, Opener
from fedchain.identity.invitation import Invitation
from fedchain_chaincode.world import Refused

FILE = "membership.json"
_JOIN_SECONDS = 10


class _Record(Model):
    version: Literal[1] = 1
    edge: str
    authority: str
    certificate: str
    invitation: str
    """Its digest."""
    folder: Name
    """The first name that it joined under. A hub that invites it under another does not get a new budget."""


def moment(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d %H:%M} UTC"


@dataclass(frozen=True)
class Membership:
    state: Path

    def record(self) -> _Record:
        if not (self.state / FILE).exists():
            raise FedChainError(f"{self.state} has joined no consortium: run fedchain hospital join, or check --state")
        return read_model(_Record, self.state / FILE)

    @property
    def folder(self) -> Path:
        return hospital_folder(self.state, self.record().folder)

    def credentials(self) -> Credentials:
        record = self.record()
        key = (hospital_folder(self.state, record.folder) / KEY_FILE).read_bytes()
        return Credentials(record.authority.encode(), record.certificate.encode(), key)

    def peer(self) -> Peer:
        """This hospital, as the others see it."""
        identity, opener = Identity.of(self.credentials().certificate), Opener.kept_in(self.folder / HOSPITAL_FILE)
        return Peer(hospital=identity.name, public_key=identity.public_key, envelope_key=opener.public_key)

    def _write(self, record: _Record) -> None:
        write_file(self.state / FILE, record.model_dump_json().encode())

    def require_current(self) -> None:
        if (ends := self.credentials().expires) < time.time():
            name = Identity.of(self.credentials().certificate).name
            raise FedChainError(
                f"the certificate of {name} expired at {moment(ends)}. Ask the consortium for kubectl fedchain invite "
                f"{name}, and run its command with the same --state: the key and the budget stay as they are"
            )

    async def renew(self) -> None:
        record, held = self.record(), self.credentials()
        renewed = await apply_for(record.edge, held, held.key, is_far=True)
        if self.record() == record:
            self._write(record.model_copy(update={"certificate": renewed.certificate.decode()}))

    async def join(self, invitation: Invitation, replace: bool) -> bool:
        """False if this invitation has already served here."""
        earlier, shown = self.record() if (self.state / FILE).exists() else None, invitation.credentials
        if earlier and earlier.invitation == invitation.digest:
            return False
        if earlier and earlier.authority != shown.authority.decode() and not replace:
            raise FedChainError(
                f"{self.state} belongs to the consortium {fingerprint(earlier.authority.encode())}, and the invitation "
                "is another's: add --replace to leave that one. The budget stays as it is"
            )
        if shown.expires < time.time():
            raise FedChainError(f"the invitation expired at {moment(shown.expires)}: ask for a new one")
        folder = earlier.folder if earlier else Identity.of(shown.certificate).name
        certificate = await _enrolled(invitation, signing_key(hospital_folder(self.state, folder)))
        texts = {"authority": shown.authority.decode(), "certificate": certificate.decode()}
        self._write(_Record(edge=invitation.edge, invitation=invitation.digest, folder=folder, **texts))
        return True


async def _enrolled(invitation: Invitation, key: bytes) -> bytes:
    trouble = f"{invitation.edge} does not answer"
    with suppress(TimeoutError):
        async with asyncio.timeout(_JOIN_SECONDS):
            while True:
                try:
                    return (await apply_for(invitation.edge, invitation.credentials, key, is_far=True)).certificate
                except Refused as error:
                    raise FedChainError(f"the consortium refuses: {error}") from None
                except Unreachable as error:
                    trouble = str(error)
                await asyncio.sleep(0.5)
    raise FedChainError(
        f"{trouble}. Check the firewall and https_proxy; if TLS fails, the address is not this invitation's "
        "consortium's, or a proxy opens TLS. The same command can be run again"
    )
