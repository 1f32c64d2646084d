"""The contract's view of a ledger: typed records under keys, and who is calling."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Protocol, TypeVar

from fedchain_chaincode.records import FORMAT_VERSION, Record

R = TypeVar("R", bound=Record)
Key = str | int


class Refused(Exception):
    """The contract does not allow the call; nothing of it is kept."""


def require(condition: object, otherwise: str) -> None:
    if not condition:
        raise Refused(otherwise)


class State(Protocol):
    """As in Fabric, a call cannot read what it has itself written."""

    def get(self, key: str) -> bytes | None: ...

    def put(self, key: str, value: bytes) -> None: ...

    def scan(self, start: str, end: str) -> Iterable[bytes]:
        """The values from `start` up to but not including `end`, in key order."""


@dataclass(frozen=True)
class Caller:
    role: str
    name: str


def _key(kind: type[Record], parts: tuple[Key, ...]) -> str:
    steps = [f"{part:016d}" if isinstance(part, int) else part for part in parts]
    return "/".join([f"v{FORMAT_VERSION}", kind.__name__, *steps])


@dataclass(frozen=True)
class World:
    state: State
    caller: Caller

    def find(self, kind: type[R], *key: Key) -> R | None:
        value = self.state.get(_key(kind, key))
        return None if value is None else kind.model_validate_json(value)

    def get(self, kind: type[R], *key: Key) -> R:
        record = self.find(kind, *key)
        if record is None:
            raise Refused(f"there is no {kind.__name__.lower()} {'/'.join(map(str, key))}")
        return record

    def put(self, record: R, *key: Key) -> R:
        self.state.put(_key(type(record), key), record.canonical())
        return record

    def under(self, kind: type[R], *key: Key) -> list[R]:
        prefix = _key(kind, key)
        # "0" is the character after the separator.
        return [kind.model_validate_json(value) for value in self.state.scan(f"{prefix}/", f"{prefix}0")]
