"""One task's account and newest update, on the hospital's own volume."""

import sqlite3
import uuid
from collections.abc import Callable, Mapping
from typing import Literal

from fedchain.api.base import Model
from fedchain.blob import Blob
from fedchain.durable import write_file
from fedchain.federation.hospital.book import Book
from fedchain.federation.hospital.budget import Spending
from fedchain.federation.hospital.holdout import Split
from fedchain.federation.messages import Assignment, Offer
from fedchain.tensors import Array
from fedchain_chaincode.records import SignedRelease

_IN_A_ROW = 1 << 20


class Account(Model):
    """A task as this hospital accepted it, and what it has released."""

    version: Literal[1, 2] = 1
    """Of the record when the task was first accepted."""
    offer: Offer
    data: str
    spending: Spending
    epsilon: float | None
    """After all the task's steps."""
    hold_out_key: str
    """For the noise of the score and, with no `split`, for the coins that held patients out."""
    split: Split | None = None
    """None in a task that began to train under version 1."""
    newest: Assignment | None = None
    """The last that it trained for."""
    opened: tuple[int, str] | None = None
    """The last round whose total it opened, and that total."""
    score: list[list[int]] | None = None
    released: SignedRelease | None = None
    """Of the one checkpoint that it has opened to the publisher."""


class TaskState:
    def __init__(self, record: Book, uid: str) -> None:
        self.book, self._uid, self._folder = record, uid, record.parts_folder(uid)

    def account(self) -> Account | None:
        rows = list(self.book.rows("SELECT account FROM accounts WHERE uid = ?", self._uid))
        return Account.model_validate_json(rows[0][0]) if rows else None

    def part(self, name: str) -> Blob | None:
        """One of the things that were saved with the newest update."""
        rows = list(self.book.rows("SELECT content, file FROM parts WHERE uid = ? AND name = ?", self._uid, name))
        return next((Blob.open(self._folder / file) if file else Blob(content) for content, file in rows), None)

    def _write(self, database: sqlite3.Connection, account: Account) -> None:
        self.book.write(self._uid, account.spending)
        database.execute("REPLACE INTO accounts VALUES (?, ?)", (self._uid, account.model_dump_json()))

    def reserve(self, decide: Callable[[Spending | None, list[Spending]], Account]) -> Account:
        """Given its own spending and the other tasks', with no room for another task in between."""
        with self.book.transaction() as database:
            others = self.book.spendings()
            account = decide(others.pop(self._uid, None), list(others.values()))
            self._write(database, account)
        return account

    def _row(self, content: Blob | Array) -> tuple[bytes | None, str | None]:
        """SQLite would write a large one twice. A file counts only once a row names it."""
        view = content if isinstance(content, Blob) else content.data
        if (content.size if isinstance(content, Blob) else content.nbytes) <= _IN_A_ROW:
            return content.read() if isinstance(content, Blob) else content.tobytes(), None
        write_file(self._folder / (file := uuid.uuid4().hex), view)
        return None, file

    def save(self, account: Account, parts: Mapping[str, Blob | Array | None] | None = None) -> None:
        """One transaction, so an update never exists without its spend. None removes a part."""
        rows = [(self._uid, name, *self._row(each)) for name, each in (parts or {}).items() if each is not None]
        with self.book.transaction() as database:
            self._write(database, account)
            database.executemany(
                "DELETE FROM parts WHERE uid = ? AND name = ?", [(self._uid, each) for each in parts or ()]
            )
            database.executemany("INSERT INTO parts VALUES (?, ?, ?, ?)", rows)
        if self._folder.exists():
            named = {file for (file,) in self.book.rows("SELECT file FROM parts WHERE uid = ?", self._uid)}
            for file in self._folder.iterdir():
                if file.name not in named:
                    file.unlink()

    def withdraw(self) -> None:
        """A task that has trained may yet go on, so it keeps its reservation."""
        own = self.book.spendings().get(self._uid)
        if own and not own.has_released:
            self.book.release([self._uid], is_own=True)
