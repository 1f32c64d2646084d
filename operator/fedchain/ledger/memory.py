"""The contract on a dictionary, for replaying a task's history."""

import bisect
from collections.abc import Iterable, Sequence

from fedchain_chaincode.call import Call
from fedchain_chaincode.world import Caller, World


class Memory:
    def __init__(self) -> None:
        self._values: dict[str, bytes] = {}
        self._keys: list[str] = []
        self._writes: dict[str, bytes] = {}

    def get(self, keys: Sequence[str]) -> list[bytes | None]:
        return [self._values.get(key) for key in keys]

    def put(self, key: str, value: bytes) -> None:
        self._writes[key] = value

    def scan(self, start: str, end: str) -> Iterable[tuple[str, bytes]]:
        keys = self._keys[bisect.bisect_left(self._keys, start) : bisect.bisect_left(self._keys, end)]
        return ((key, self._values[key]) for key in keys)

    def call[Result](self, call: Call[Result], caller: str = "") -> Result:
        self._writes = {}
        result = call.run(World(self, Caller(call.writer or "", caller)))
        for key in [each for each in self._writes if each not in self._values]:
            bisect.insort(self._keys, key)
        self._values |= self._writes
        return result
