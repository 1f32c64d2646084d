"""Which hospitals an edge lets in, and what it has heard of those on their own premises."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from fedchain.errors import Unreachable
from fedchain.federation import seats
from fedchain.federation.changes import Changes
from fedchain.federation.messages import Contact, Seat
from fedchain.identity.credentials import Identity, Role
from fedchain_chaincode.world import Refused

_STARTING_SECONDS = 2


class Door:
    def __init__(self, zone: str) -> None:
        self._zone = zone
        self.seats: dict[str, Seat] | None = None
        self._arranged = Changes()
        self._releases: dict[str, str] = {}
        self._newest: dict[str, Identity] = {}
        self._lines: Counter[str] = Counter()

    def objection(self, caller: Identity) -> str | None:
        return seats.objection(caller, (self.seats or {}).get(caller.name), f"the zone {self._zone}")

    def arrange(self, given: dict[str, Seat]) -> None:
        self.seats = given
        self._arranged.notify()

    async def admit(self, caller: Identity, release: str) -> None:
        if self.seats is None:
            await self._arranged.wait(_STARTING_SECONDS)
        if self.seats is None:
            raise Unreachable(f"the edge of {self._zone} has not heard from the coordinator yet")
        if words := self.objection(caller):
            raise Refused(words)
        if self.seats[caller.name].is_remote:
            self._releases[caller.name] = release
            self.note(caller)

    def note(self, holder: Identity) -> None:
        known = self._newest.get(holder.name)
        if holder.role == Role.HOSPITAL and (not known or known.expires < holder.expires or self.objection(known)):
            self._newest[holder.name] = holder

    @contextmanager
    def line_to(self, hospital: str) -> Iterator[None]:
        self._lines[hospital] += 1
        try:
            yield
        finally:
            self._lines[hospital] -= 1

    def contacts(self) -> dict[str, Contact]:
        return {
            name: Contact(
                connected=bool(self._lines[name]),
                release=release,
                certified_until=self._newest[name].expires if name in self._newest else None,
            )
            for name, release in self._releases.items()
            if name in (self.seats or ())
        }
