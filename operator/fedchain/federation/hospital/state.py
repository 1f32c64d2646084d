"""One task's account and newest update, on the hospital's own volume."""

import sqlite3
from collections.abc import Callable, Mapping

from fedchain.api.base import Model
from fedchain.blob import Blob
from fedchain.federation.hospital.book import Book
from fedchain.federation.hospital.budget import Spending
from fedchain.federation.messages import Assignment, Offer


class Account(Model):
    """A task as this hospital accepted it, and what it has released."""

    offer: Offer
    data: str
    spending: Spending
    epsilon: float | None
    """After all the task's steps."""
    hold_out_key: str
    newest: Assignment | None = None
    """The last that it trained for."""
    opened: tuple[int, str] | None = None
    """The last round whose total it opened, and that total."""
    score: list[list[int]] | None = None


class TaskState:
    def __init__(self, record: Book, uid: str) -> None:
        self.book, self._uid = record, uid

    def account(self) -> Account | None:
        rows = list(self.book.rows("SELECT account FROM accounts WHERE uid = ?", self._uid))
        return Account.model_validate_json(rows[0][0]) if rows else None

    def part(self, name: str) -> Blob | None:
        """One of the things that were saved with the newest update."""
        query = "SELECT content FROM parts WHERE uid = ? AND name = ? ORDER BY place"
        found = Blob.of(content for (content,) in self.book.rows(query, self._uid, name))
        return found if found.size else None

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

    def save(self, account: Account, parts: Mapping[str, Blob | None] | None = None) -> None:
        """One transaction, so an update never exists without its spend. None removes a part."""
        with self.book.transaction() as database:
            self._write(database, account)
            for name, content in (parts or {}).items():
                database.execute("DELETE FROM parts WHERE uid = ? AND name = ?", (self._uid, name))
                rows = ((self._uid, name, *each) for each in enumerate(content.chunks() if content else ()))
                database.executemany("INSERT INTO parts VALUES (?, ?, ?, ?)", rows)

    def withdraw(self) -> None:
        """A task that has trained may yet go on, so it keeps its reservation."""
        own = self.book.spendings().get(self._uid)
        if own and not own.has_released:
            self.book.release([self._uid], is_own=True)
