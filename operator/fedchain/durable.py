"""Writes that survive a crash whole, or not at all."""

import os
import sqlite3
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock
from pydantic import BaseModel, ValidationError

from fedchain.blob import Blob
from fedchain.errors import FedChainError, require_version


def write_file(path: Path, content: bytes | memoryview | Blob, mode: int = 0o666) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{uuid.uuid4().hex}.draft")
    try:
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            file.writelines(content.chunks() if isinstance(content, Blob) else [content])
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)


def read_model[Stored: BaseModel](kind: type[Stored], path: Path) -> Stored:
    try:
        return kind.model_validate_json(path.read_bytes())
    except ValidationError:
        raise FedChainError(f"{path} is damaged, or is from a later FedChain") from None


def kept_secret(path: Path, make: Callable[[], bytes]) -> bytes:
    """Made once, whoever asks first, and never replaced."""
    path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
    with FileLock(path.with_name(f".{path.name}.lock")):
        if not path.exists():
            write_file(path, make(), mode=0o600)
    return path.read_bytes()


def is_damage(error: sqlite3.DatabaseError) -> bool:
    """Of the file, and not of the disk or a lock. An error with no name is Python's own, on text that is not UTF-8."""
    name = getattr(error, "sqlite_errorname", "SQLITE_CORRUPT" if isinstance(error, sqlite3.OperationalError) else "")
    return name.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB", "SQLITE_ERROR"))


def open_database(path: Path, tables: str, version: int) -> sqlite3.Connection:
    """Open a SQLite file whose commits reach the disk. The caller keeps threads from using it at once."""
    path.parent.mkdir(parents=True, exist_ok=True)
    database = sqlite3.connect(path, timeout=60, isolation_level=None, check_same_thread=False)
    database.execute("PRAGMA page_size = 16384")
    database.execute("PRAGMA journal_mode = WAL")
    database.execute("PRAGMA synchronous = FULL")
    with transaction(database):
        (found,) = database.execute("PRAGMA user_version").fetchone()
        if found == 0:
            for statement in tables.split(";"):
                database.execute(statement)
            database.execute(f"PRAGMA user_version = {version}")
        elif 0 < found < version:
            # Every earlier version reads as it is. The new number keeps its release from misreading what is added.
            database.execute(f"PRAGMA user_version = {version}")
        else:
            require_version(found, version, str(path))
    return database


@contextmanager
def transaction(database: sqlite3.Connection) -> Iterator[None]:
    # Taking the write lock first means that nothing read here can change before the commit.
    database.execute("BEGIN IMMEDIATE")
    with database:
        yield
