"""The consortium's hospitals: those that the operator declares, with the keys that the ledger holds for them."""

import asyncio
from collections import defaultdict
from collections.abc import Callable

from fedchain.federation import messages as m
from fedchain.federation import seats
from fedchain.identity.authority import Authority
from fedchain.identity.credentials import Identity, Role
from fedchain.ledger.base import Ledger
from fedchain_chaincode.queries import ListEnrolments
from fedchain_chaincode.records import Enrolment
from fedchain_chaincode.transactions import EnrolHospital
from fedchain_chaincode.world import Refused, require

_ORDINARY = m.Seat()


class Roll:
    def __init__(self, authority: Authority, ledger: Ledger, on_change: Callable[[], None]) -> None:
        self._authority, self._ledger, self._on_change = authority, ledger, on_change
        self._declaration: m.Declaration | None = None
        self._enrolments: dict[str, Enrolment] | None = None
        self._enrolling = asyncio.Lock()
        self.by_zone: defaultdict[str, dict[str, m.Seat]] | None = None
        """Once both the operator and, if it matters, the ledger have been heard."""
        self.remote: dict[str, m.Seat] = {}

    def zone_of(self, hospital: str) -> str | None:
        return self._declaration.zones.get(hospital) if self._declaration else None

    def _seat(self, hospital: str) -> m.Seat | None:
        return self.by_zone[zone].get(hospital) if self.by_zone and (zone := self.zone_of(hospital)) else None

    def holds(self, caller: Identity) -> bool:
        return caller.role == Role.HOSPITAL and not seats.objection(caller, self._seat(caller.name), "")

    def declare(self, declaration: m.Declaration) -> None:
        self._declaration = declaration
        self._arrange()

    async def load(self) -> None:
        async with self._enrolling:
            self._enrolments = {each.hospital: each for each in await self._ledger.all(ListEnrolments())}
        self._arrange()

    def _arrange(self) -> None:
        if not (declared := self._declaration):
            return
        remote = {name: seat for name, seat in declared.seats.items() if seat.is_remote}
        if remote and self._enrolments is None:
            return
        asked: defaultdict[str, dict[str, str]] = defaultdict(dict)
        for uid, task in declared.tasks.items():
            for name in remote.keys() & set(task.hospitals):
                asked[name][uid] = task.spec.dataset
        for name, seat in remote.items():
            enrolment = (self._enrolments or {}).get(name)
            key = enrolment.public_key if enrolment and enrolment.membership == seat.membership else None
            remote[name] = seat.model_copy(update={"key": key, "tasks": asked[name]})
        self.remote, self.by_zone = remote, defaultdict(dict)
        for name, zone in declared.zones.items():
            self.by_zone[zone][name] = remote.get(name) or declared.seats.get(name, _ORDINARY)
        self._on_change()

    async def certify(self, petition: m.Petition) -> m.Certificate:
        name, key, seat = petition.hospital, petition.public_key, self._seat(petition.hospital)
        if not seat or seat.membership != petition.membership:
            raise Refused(f"{name} is no longer a member")
        try:
            pem = self._authority.certify(Role.HOSPITAL, name, key, membership=seat.membership)
        except ValueError:
            raise Refused("the public key is not a P-256 point") from None
        if petition.invitation:
            # Once the ledger has it, the roll must too, even if the hospital hangs up.
            await asyncio.shield(self._enrol(Enrolment(**dict(petition))))
        else:
            require(not seat.is_remote or seat.key == key, f"{name} has joined with another key")
        return m.Certificate(pem=pem.decode())

    async def _enrol(self, enrolment: Enrolment) -> None:
        assert self._enrolments is not None
        async with self._enrolling:
            self._enrolments[enrolment.hospital] = await self._ledger.call(EnrolHospital(enrolment=enrolment))
        self._arrange()
