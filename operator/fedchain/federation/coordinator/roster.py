"""The roster that a task's hospitals check each other's signatures against."""

from collections.abc import Iterable, Mapping

from fedchain.blob import Blob
from fedchain.federation.messages import Heard, Peer, Roster
from fedchain.store.cid import cid_of
from fedchain_chaincode.records import Member, SignedHandover


class RosterCache:
    """It grows with the hospitals and seldom changes, so views name it by CID."""

    def __init__(self) -> None:
        self.handover: SignedHandover | None = None
        self._answered: dict[str, Peer] = {}
        self._made_from: object = None
        self._stored = "", Blob(b"")

    def note(self, heard: Heard) -> None:
        if envelope_key := heard.report.answer.envelope_key:
            peer = Peer(hospital=heard.hospital, public_key=heard.public_key, envelope_key=envelope_key)
            self._answered[heard.hospital] = peer

    def stored(self, asked: Iterable[str], members: Mapping[str, Member]) -> tuple[str, Blob]:
        """The CID and the content. A member's keys are those on the ledger."""
        known = {name: self._answered[name] for name in asked if name in self._answered} | dict(members)
        if (known, self.handover) != self._made_from:
            peers = [Peer.model_validate(known[name], from_attributes=True) for name in sorted(known)]
            content = Blob(Roster(peers=peers, handover=self.handover).model_dump_json().encode())
            self._made_from, self._stored = (known, self.handover), (cid_of(content), content)
        return self._stored
