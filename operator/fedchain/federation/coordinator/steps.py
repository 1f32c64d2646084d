"""What the coordinator gathers during a round. It can all be gathered again."""

import asyncio
from dataclasses import dataclass, field

from fedchain.aggregation.gathering import Gathering
from fedchain.blob import Blob
from fedchain.federation.messages import Assignment, Opening
from fedchain_chaincode.records import Round, SignedClosing, Submission


@dataclass(frozen=True)
class KeyRequest:
    sender: str
    readers: dict[str, str]
    """Each one's envelope key."""


@dataclass
class Collection:
    """The zone sums of the open round, added as they come."""

    round: Round
    assignment: Assignment
    gathering: Gathering
    received: dict[str, Submission] = field(default_factory=dict)
    dropped: set[str] = field(default_factory=set)
    """Hospitals that are no longer waited for."""
    closed: bool = False
    adding: asyncio.Lock = field(default_factory=asyncio.Lock)

    def awaited(self) -> dict[str, str]:
        hospitals = self.round.hospitals.items()
        return {name: zone for name, zone in hospitals if zone not in self.received and name not in self.dropped}

    def present(self) -> set[str]:
        return {each.receipt.hospital for submission in self.received.values() for each in submission.receipts}


@dataclass
class Ballot:
    """What the members of an encrypted round have made of its total."""

    opening: Opening
    members: set[str]
    total: Blob
    asked: set[str]
    """For the sealed checkpoint."""
    closings: dict[str, SignedClosing] = field(default_factory=dict)
    uploads: dict[str, tuple[str, Blob]] = field(default_factory=dict)
    """One from each that was asked, with its CID."""

    def checkpoint(self, cid: str) -> Blob | None:
        return dict(self.uploads.values()).get(cid)
