"""The contract on SQLite."""

import asyncio
import sqlite3
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from pydantic import ValidationError

from fedchain.durable import is_damage, open_database, transaction
from fedchain.errors import FedChainError
from fedchain.ledger.base import Ledger
from fedchain_chaincode.contract import invoke
from fedchain_chaincode.records import FORMAT_VERSION
from fedchain_chaincode.world import Caller

_TABLES = "CREATE TABLE state (key TEXT PRIMARY KEY, value BLOB NOT NULL) WITHOUT ROWID"


class LedgerDamaged(FedChainError):
    def __init__(self, path: Path, cause: str) -> None:
        super().__init__(
            f"the ledger {path} {cause}: restore it, with its -wal file if it had one. Nothing is overwritten"
        )


def _require_whole(path: Path) -> None:
    """It only reads, so what can be restored stays as it was found."""
    if not path.is_file():
        raise LedgerDamaged(path, "is missing")
    with closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True, timeout=60)) as database:
        if database.execute("PRAGMA user_version").fetchone() == (0,):
            raise LedgerDamaged(path, "is empty")
        if database.execute("PRAGMA integrity_check(1)").fetchone() != ("ok",):
            raise LedgerDamaged(path, "is damaged")


class Database:
    def __init__(self, path: Path, creates: bool = True) -> None:
        self._path, self._lock = path, threading.RLock()
        with self._using():
            if not creates:
                _require_whole(path)
            self._connection = open_database(path, _TABLES, FORMAT_VERSION)
        self._writes: dict[str, bytes] = {}

    @contextmanager
    def _using(self) -> Iterator[None]:
        try:
            with self._lock:
                yield
        except (sqlite3.DatabaseError, ValidationError, UnicodeDecodeError) as error:
            if isinstance(error, sqlite3.DatabaseError) and not is_damage(error):
                raise
            raise LedgerDamaged(self._path, "is damaged") from None

    def close(self) -> None:
        """The last to close it moves the write-ahead log into the file, which then holds the whole ledger."""
        with self._lock:
            self._connection.close()

    def get(self, keys: Sequence[str]) -> list[bytes | None]:
        rows = (self._connection.execute("SELECT value FROM state WHERE key = ?", (key,)).fetchone() for key in keys)
        return [row[0] if row else None for row in rows]

    def put(self, key: str, value: bytes) -> None:
        self._writes[key] = value

    def scan(self, start: str, end: str) -> Iterable[tuple[str, bytes]]:
        return self._connection.execute("SELECT * FROM state WHERE key >= ? AND key < ? ORDER BY key", (start, end))

    def adopt(self, other: Database) -> None:
        """Its records, where there are none under their keys."""
        with other._using():
            records = list(other.scan("", "~"))
        with self._using(), transaction(self._connection):
            self._connection.executemany("INSERT OR IGNORE INTO state VALUES (?, ?)", records)

    def execute(self, caller: Caller, function: str, arguments: bytes) -> bytes:
        with self._using(), transaction(self._connection):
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
