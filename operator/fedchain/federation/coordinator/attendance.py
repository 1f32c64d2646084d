"""Which hospitals the edges can hear, for as long as the coordinator can hear the edges."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from fedchain.federation.messages import Attendance, Contact, Presence

_NOBODY = Presence()


class Register:
    def __init__(self) -> None:
        self._lines: Counter[str] = Counter()
        self._zones: dict[str, Attendance] = {}

    @contextmanager
    def line_to(self, zone: str) -> Iterator[None]:
        self._lines[zone] += 1
        try:
            yield
        finally:
            self._lines[zone] -= 1

    def note(self, zone: str, attendance: Attendance) -> None:
        self._zones[zone] = attendance

    def presence(self, zone: str | None, task: str) -> Presence:
        return self._zones[zone].tasks.get(task, _NOBODY) if zone in self._zones and self._lines[zone] else _NOBODY

    def contact(self, zone: str | None, hospital: str) -> Contact:
        return (
            self._zones[zone].contacts.get(hospital, Contact())
            if zone in self._zones and self._lines[zone]
            else Contact()
        )
