"""A hospital's own volume: its key, and for each task its privacy spend and newest update."""

import sqlite3
import threading
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from fedchain.api.base import Model
from fedchain.blob import Blob
from fedchain.durable import kept_secret, open_database, transaction
from fedchain.errors import FedChainError
from fedchain.federation.hospital.budget import Charge
from fedchain.federation.messages import Assignment, Offer
from fedchain.identity.credentials import new_key

FORMAT_VERSION = 1
_TABLES = """
CREATE TABLE tasks (uid TEXT PRIMARY KEY, account TEXT NOT NULL);
CREATE TABLE parts (uid TEXT, name TEXT, place INTEGER, content BLOB NOT NULL, PRIMARY KEY (uid, name, place))
"""


class Noise(Model):
    multiplier: float
    epsilon: float
    """After all the task's steps."""


class Account(Model):
    """A task as this hospital accepted it, and what it has released."""

    offer: Offer
    data: str
    sample_rate: float
    noise: Noise | None
    charge: Charge | None
    """None for trial data."""
    hold_out_key: str
    steps: int = 0
    newest: Assignment | None = None
    """The last that it trained for."""
    opened: tuple[int, str] | None = None
    """The last round whose total it opened, and that total."""
    score: list[list[int]] | None = None

    @property
    def has_released(self) -> bool:
        return bool(self.newest or self.score)


def signing_key(folder: Path) -> bytes:
    return kept_secret(folder / "key.pem", new_key)


class TaskState:
    """One task's row. Only one process can hold it at a time."""

    def __init__(self, folder: Path, uid: str) -> None:
        self._folder, self._uid = folder, uid
        # A training thread can outlive the coroutine that closes this.
        self._in_use = threading.RLock()
        self._lock = self._lock_of(uid)
        self._lock.acquire()
        try:
            self._database = open_database(folder / "privacy.db", _TABLES, FORMAT_VERSION)
        except sqlite3.DatabaseError as error:
            self._lock.release()
            raise FedChainError(f"the hospital's record of privacy spend cannot be read: {error}") from None

    def _lock_of(self, uid: str) -> FileLock:
        return FileLock(self._folder / "running" / uid, thread_local=False)

    def _execute(self, statement: str, values: tuple[object, ...]) -> list[Any]:
        with self._in_use:
            return self._database.execute(statement, values).fetchall()

    def account(self) -> Account | None:
        rows = self._execute("SELECT account FROM tasks WHERE uid = ?", (self._uid,))
        return Account.model_validate_json(rows[0][0]) if rows else None

    def part(self, name: str) -> Blob | None:
        """One of the things that were saved with the newest update."""
        with self._in_use:
            query = "SELECT content FROM parts WHERE uid = ? AND name = ? ORDER BY place"
            found = Blob.of(content for (content,) in self._database.execute(query, (self._uid, name)))
        return found if found.size else None

    def reserve(self, account: Account, check: Callable[[list[Charge]], None]) -> None:
        """Save an account if `check` passes the other tasks' charges, with no room for another task in between."""
        with self._in_use, transaction(self._database):
            rows = self._execute("SELECT uid, account FROM tasks WHERE uid != ?", (self._uid,))
            others = {uid: Account.model_validate_json(text) for uid, text in rows}
            # A task that released nothing holds its reservation only while its process lives.
            check(
                [each.charge for uid, each in others.items() if each.charge and (each.has_released or self._runs(uid))]
            )
            self._write(account)

    def _runs(self, uid: str) -> bool:
        try:
            with self._lock_of(uid).acquire(blocking=False):
                return False
        except Timeout:
            return True

    def _write(self, account: Account) -> None:
        self._execute("REPLACE INTO tasks VALUES (?, ?)", (self._uid, account.model_dump_json()))

    def save(self, account: Account, parts: Mapping[str, Blob | None] | None = None) -> None:
        """One transaction, so an update never exists without its spend. None removes a part."""
        with self._in_use, transaction(self._database):
            self._write(account)
            for name, content in (parts or {}).items():
                self._execute("DELETE FROM parts WHERE uid = ? AND name = ?", (self._uid, name))
                rows = ((self._uid, name, *each) for each in enumerate(content.chunks() if content else ()))
                self._database.executemany("INSERT INTO parts VALUES (?, ?, ?, ?)", rows)

    def withdraw(self) -> None:
        account = self.account()
        if account and not account.has_released:
            self._execute("DELETE FROM tasks WHERE uid = ?", (self._uid,))

    def drop_update(self) -> None:
        self._execute("DELETE FROM parts WHERE uid = ?", (self._uid,))

    def close(self) -> None:
        with self._in_use:
            self._database.close()
        self._lock.release()
