"""The contract's view of a ledger: typed records under keys, and who is calling."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

from fedchain_chaincode.records import FORMAT_VERSION, Record

Key = str | int


class Refused(Exception):
    """The contract does not allow the call; nothing of it is kept."""


def require(condition: object, otherwise: str) -> None:
    if not condition:
        raise Refused(otherwise)


class State(Protocol):
    """As in Fabric, a call cannot read what it has itself written."""

    def get(self, keys: Sequence[str]) -> list[bytes | None]: ...

    def put(self, key: str, value: bytes) -> None: ...

    def scan(self, start: str, end: str) -> Iterable[tuple[str, bytes]]:
        """The entries from `start` up to but not including `end`, in key order."""


@dataclass(frozen=True)
class Caller:
    role: str
    name: str


def place(*parts: Key) -> str:
    """Numbers are padded, so that keys sort as they do."""
    return "/".join(f"{part:016d}" if isinstance(part, int) else part for part in parts)


def _key(kind: type[Record], parts: tuple[Key, ...]) -> str:
    return place(f"v{FORMAT_VERSION}", kind.__name__, *parts)


@dataclass(frozen=True)
class World:
    state: State
    caller: Caller

    def find[R: Record](self, kind: type[R], *key: Key) -> R | None:
        return self.find_all(kind, [key])[0]

    def find_all[R: Record](self, kind: type[R], keys: Iterable[tuple[Key, ...]]) -> list[R | None]:
        """In one round trip to the peer."""
        values = self.state.get([_key(kind, key) for key in keys])
        return [None if value is None else kind.model_validate_json(value) for value in values]

    def get[R: Record](self, kind: type[R], *key: Key) -> R:
        record = self.find(kind, *key)
        if record is None:
            raise Refused(f"there is no {kind.__name__.lower()} {'/'.join(map(str, key))}")
        return record

    def put[R: Record](self, record: R, *key: Key) -> R:
        self.state.put(_key(type(record), key), record.canonical())
        return record

    def scan[R: Record](self, kind: type[R], *key: Key, start: str = "") -> Iterator[tuple[str, R]]:
        """The records under a key, from `start` on, each with the rest of its own key."""
        prefix = _key(kind, key)
        # "0" is the character after the separator.
        for found, value in self.state.scan(f"{prefix}/{start}", f"{prefix}0"):
            yield found[len(prefix) + 1 :], kind.model_validate_json(value)

    def under[R: Record](self, kind: type[R], *key: Key) -> list[R]:
        return [record for _, record in self.scan(kind, *key)]
