"""A run's `--out` folder, which remembers the task so that the same command resumes it."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from filelock import FileLock, Timeout

from fedchain.api.base import Model
from fedchain.audit.bundle import require_room
from fedchain.blob import Blob
from fedchain.durable import read_model, write_file
from fedchain.errors import FedChainError
from fedchain.federation.records import LEDGER_FILE, STORE_FOLDER
from fedchain.ledger.embedded import Database


class _Memo(Model):
    version: Literal[1] = 1
    uid: str
    authority: str
    settings: dict[str, Any]


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @property
    def records(self) -> Path:
        return self.path / "records"

    @contextmanager
    def claimed(self) -> Iterator[None]:
        require_room(self.path, self.uid())
        try:
            lock = FileLock(self.records / "lock").acquire(timeout=1)
        except Timeout:
            raise FedChainError(f"another run is using {self.path}") from None
        with lock:
            yield

    def adopt(self, earlier: "RunFolder") -> None:
        """Copy in another run's ledger and store, as a consortium's tasks share theirs."""
        if not earlier.uid():
            raise FedChainError(f"{earlier.path} is not the --out folder of an earlier run")
        for file in (earlier.records / STORE_FOLDER).glob("b*"):
            if not (copy := self.records / STORE_FOLDER / file.name).exists():
                write_file(copy, Blob.open(file))
        Database(self.records / LEDGER_FILE).adopt(Database(earlier.records / LEDGER_FILE))

    def _memo(self) -> _Memo | None:
        file = self.records / "run.json"
        return read_model(_Memo, file) if file.exists() else None

    def uid(self) -> str | None:
        memo = self._memo()
        return memo.uid if memo else None

    def begin(self, authority: str, settings: dict[str, Any]) -> str:
        memo = _Memo(uid=str(uuid.uuid4()), authority=authority, settings=settings)
        write_file(self.records / "run.json", memo.model_dump_json(indent=1).encode())
        return memo.uid

    def require_unchanged(self, authority: str, settings: dict[str, Any]) -> None:
        """Compares only the groups of settings that are given."""
        memo = self._memo()
        assert memo
        if change := next(_changes({group: memo.settings.get(group) for group in settings}, settings, ""), None):
            raise FedChainError(
                f"{self.path} holds a task that has started, and {change}. Undo that, or choose another --out"
            )
        if authority != memo.authority:
            raise FedChainError(f"{self.path} holds a task that started with another --state; use that one")


def _changes(old: Any, new: Any, path: str) -> Iterator[str]:
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old | new:
            yield from _changes(old.get(key), new.get(key), f"{path}.{key}" if path else key)
    elif (old is None) != (new is None):
        yield f"{path} has been {'added' if old is None else 'removed'}"
    elif old != new:
        yield f"{path} has changed from {old!r} to {new!r}"
