"""A hospital's own volume: its key, and for each task its privacy spend and newest update."""

import sqlite3
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from fedchain.api.base import Model
from fedchain.durable import open_database, transaction, write_file
from fedchain.errors import FedChainError
from fedchain.federation.hospital.budget import Charge
from fedchain.federation.messages import Offer
from fedchain.identity.credentials import new_key
from fedchain_chaincode.records import SignedReceipt

FORMAT_VERSION = 1
_TABLES = "CREATE TABLE tasks (uid TEXT PRIMARY KEY, account TEXT NOT NULL, newest_update BLOB)"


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
    newest: SignedReceipt | None = None
    score: list[list[int]] | None = None

    @property
    def steps(self) -> int:
        return self.newest.receipt.steps if self.newest else 0

    @property
    def has_released(self) -> bool:
        return bool(self.newest or self.score)


def signing_key(folder: Path) -> bytes:
    folder.mkdir(parents=True, exist_ok=True, mode=0o700)
    with FileLock(folder / "key.lock"):
        if not (folder / "key.pem").exists():
            write_file(folder / "key.pem", new_key(), mode=0o600)
    return (folder / "key.pem").read_bytes()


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

    def newest_update(self) -> bytes:
        return bytes(self._execute("SELECT newest_update FROM tasks WHERE uid = ?", (self._uid,))[0][0])

    def reserve(self, account: Account, check: Callable[[list[Charge]], None]) -> None:
        """Save an account if `check` passes the other tasks' charges, with no room for another task in between."""
        with self._in_use, transaction(self._database):
            rows = self._execute("SELECT uid, account FROM tasks WHERE uid != ?", (self._uid,))
            others = {uid: Account.model_validate_json(text) for uid, text in rows}
            # A task that released nothing holds its reservation only while its process lives.
            check(
                [each.charge for uid, each in others.items() if each.charge and (each.has_released or self._runs(uid))]
            )
            self.save(account)

    def _runs(self, uid: str) -> bool:
        try:
            with self._lock_of(uid).acquire(blocking=False):
                return False
        except Timeout:
            return True

    def save(self, account: Account, update: bytes | None = None) -> None:
        """One statement, so an update never exists without its spend."""
        self._execute("REPLACE INTO tasks VALUES (?, ?, ?)", (self._uid, account.model_dump_json(), update))

    def withdraw(self) -> None:
        account = self.account()
        if account and not account.has_released:
            self._execute("DELETE FROM tasks WHERE uid = ?", (self._uid,))

    def drop_update(self) -> None:
        self._execute("UPDATE tasks SET newest_update = NULL WHERE uid = ?", (self._uid,))

    def close(self) -> None:
        with self._in_use:
            self._database.close()
        self._lock.release()
