"""What a first enrolment puts on a hospital's own volume: an empty record of privacy spend, and its key."""

import sqlite3
from contextlib import closing, suppress
from pathlib import Path

from fedchain.durable import kept_secret, open_database
from fedchain.identity.credentials import new_key

# Version 2 adds fields to the accounts, which all have defaults.
FORMAT_VERSION = 2
FILE, KEY_FILE = "privacy.db", "key.pem"
_TABLES = """
CREATE TABLE spendings (uid TEXT PRIMARY KEY, spending TEXT NOT NULL, checksum TEXT NOT NULL);
CREATE TABLE accounts (uid TEXT PRIMARY KEY, account TEXT NOT NULL);
CREATE TABLE datasets (dataset TEXT NOT NULL);
CREATE TABLE parts (uid TEXT, name TEXT, content BLOB, file TEXT, PRIMARY KEY (uid, name))
"""


def open_record(folder: Path) -> sqlite3.Connection:
    return open_database(folder / FILE, _TABLES, FORMAT_VERSION)


def begin(folder: Path) -> None:
    """Only a first enrolment, or reconciling, starts a record."""
    with suppress(sqlite3.DatabaseError):
        open_record(folder).close()


def is_enrolled(folder: Path) -> bool:
    return any((folder / name).exists() for name in (KEY_FILE, FILE))


def signing_key(folder: Path) -> bytes:
    def enrol() -> bytes:
        # The record comes first, so a key without one always means that it has been lost.
        begin(folder)
        return new_key()

    return kept_secret(folder / KEY_FILE, enrol)


def last_round(folder: Path, uid: str) -> int:
    """The newest round of a task that the hospital has trained for, as far as its record can be read."""
    if (folder / FILE).is_file():
        with suppress(sqlite3.DatabaseError), closing(open_record(folder)) as database:
            query = "SELECT json_extract(account, '$.newest.encoding.round') FROM accounts WHERE uid = ?"
            return max((number or 0 for (number,) in database.execute(query, (uid,))), default=0)
    return 0
