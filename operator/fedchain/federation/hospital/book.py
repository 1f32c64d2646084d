"""A hospital's lifetime record of what every task has spent. All its tasks share it."""

import hashlib
import shutil
import sqlite3
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from fedchain.api.hospital import Balance, Dataset
from fedchain.durable import is_damage, transaction
from fedchain.errors import FedChainError
from fedchain.federation.hospital.budget import Spending, pools
from fedchain.federation.hospital.volume import FILE, open_record


class Unreconciled(FedChainError):
    def __init__(self, cause: str) -> None:
        super().__init__(
            f"the hospital's record of privacy spend {cause}: restore it, or run fedchain privacy reconcile"
        )


def _checksum(uid: str, text: str) -> str:
    return hashlib.sha256(f"{uid} {text}".encode()).hexdigest()


def lock_of(folder: Path, uid: str) -> FileLock:
    """Held by the task's process."""
    return FileLock(folder / "running" / uid, thread_local=False)


class Book:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        # A training thread can outlive the coroutine that closes this.
        self._in_use = threading.RLock()
        if not (folder / FILE).is_file() or not (folder / FILE).stat().st_size:
            raise Unreconciled("is missing")
        with self._reading():
            self._database = open_record(folder)
        self._inode = (folder / FILE).stat().st_ino

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            with self._in_use:
                yield
        except sqlite3.DatabaseError as error:
            if is_damage(error):
                raise Unreconciled("is damaged") from None
            raise

    def close(self) -> None:
        with self._in_use:
            self._database.close()

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        with self._reading(), transaction(self._database):
            yield self._database
        # After the commit: either reconciling has seen this write, or nothing that depends on it is released.
        if not (self._folder / FILE).exists() or (self._folder / FILE).stat().st_ino != self._inode:
            raise Unreconciled("has been replaced while the task ran")

    def rows(self, statement: str, *values: object) -> Iterator[Any]:
        with self._reading():
            yield from self._database.execute(statement, values)

    def entries(self) -> Iterator[tuple[str, Spending | None]]:
        """None for one that is damaged."""
        for uid, text, checksum in list(self.rows("SELECT * FROM spendings")):
            yield uid, Spending.model_validate_json(text) if checksum == _checksum(uid, text) else None

    def spendings(self) -> dict[str, Spending]:
        found = {}
        for uid, spending in self.entries():
            if not spending:
                raise Unreconciled("is damaged")
            # A task that has released nothing holds its reservation only while its process lives.
            is_idle = spending.reserved and not spending.has_released and not self.is_running(uid)
            found[uid] = spending.model_copy(update={"reserved": False}) if is_idle else spending
        return found

    def parts_folder(self, uid: str) -> Path:
        """For what is saved with a task's newest update, where that is large."""
        return self._folder / "updates" / uid

    def is_running(self, uid: str) -> bool:
        try:
            with lock_of(self._folder, uid).acquire(blocking=False):
                return False
        except Timeout:
            return True

    def write(self, uid: str, spending: Spending) -> None:
        text = spending.model_dump_json()
        with self._reading():
            self._database.execute("REPLACE INTO spendings VALUES (?, ?, ?)", (uid, text, _checksum(uid, text)))

    def release(self, uids: Iterable[str], for_good: bool = False, is_own: bool = False) -> None:
        """Give back what these tasks have not used. One that may go on still needs its saved update.

        While a task's process lives it can still train, so only that process can free its room.
        """
        spent = []
        with self.transaction() as database:
            spendings = self.spendings()
            for uid in [each for each in spendings.keys() & set(uids) if is_own or not self.is_running(each)]:
                if spendings[uid].reserved:
                    self.write(uid, spendings[uid].model_copy(update={"reserved": False}))
                if for_good:
                    database.execute("DELETE FROM parts WHERE uid = ?", (uid,))
                    spent.append(self.parts_folder(uid))
        for folder in spent:
            shutil.rmtree(folder, ignore_errors=True)

    def note_datasets(self, datasets: Sequence[Dataset]) -> None:
        """So that the balances can be shown without a manifest."""
        with self.transaction() as database:
            database.execute("DELETE FROM datasets")
            database.executemany("INSERT INTO datasets VALUES (?)", [(each.model_dump_json(),) for each in datasets])

    def datasets(self) -> list[Dataset]:
        return [Dataset.model_validate_json(text) for (text,) in list(self.rows("SELECT * FROM datasets"))]

    def balances(self, datasets: Sequence[Dataset]) -> list[Balance]:
        spendings = list(self.spendings().values())
        return [pool.balance(spendings) for pool in pools(datasets)]
