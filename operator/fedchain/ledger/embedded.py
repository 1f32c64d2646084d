"""The contract on SQLite."""

import asyncio
import threading
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from fedchain.durable import open_database, transaction
from fedchain.ledger.base import Ledger
from fedchain_chaincode.contract import invoke
from fedchain_chaincode.records import FORMAT_VERSION
from fedchain_chaincode.world import Caller

_TABLES = "CREATE TABLE state (key TEXT PRIMARY KEY, value BLOB NOT NULL) WITHOUT ROWID"


class Database:
    def __init__(self, path: Path) -> None:
        self._connection = open_database(path, _TABLES, FORMAT_VERSION)
        self._lock = threading.Lock()
        self._writes: dict[str, bytes] = {}

    def get(self, keys: Sequence[str]) -> list[bytes | None]:
        rows = (self._connection.execute("SELECT value FROM state WHERE key = ?", (key,)).fetchone() for key in keys)
        return [row[0] if row else None for row in rows]

    def put(self, key: str, value: bytes) -> None:
        self._writes[key] = value

    def scan(self, start: str, end: str) -> Iterable[tuple[str, bytes]]:
        return self._connection.execute("SELECT * FROM state WHERE key >= ? AND key < ? ORDER BY key", (start, end))

    def adopt(self, other: "Database") -> None:
        """Its records, where there are none under their keys."""
        with self._lock, transaction(self._connection):
            self._connection.executemany("INSERT OR IGNORE INTO state VALUES (?, ?)", list(other.scan("", "~")))

    def execute(self, caller: Caller, function: str, arguments: bytes) -> bytes:
        with self._lock, transaction(self._connection):
            self._writes = {}
            result = invoke(self, caller, function, arguments)
            self._connection.executemany("REPLACE INTO state VALUES (?, ?)", self._writes.items())
        return result


@dataclass
class EmbeddedLedger(Ledger):
    database: Database
    caller: Caller

    async def invoke(self, function: str, arguments: bytes) -> bytes:
        return await asyncio.to_thread(self.database.execute, self.caller, function, arguments)
