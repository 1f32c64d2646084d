"""A run's `--out` folder, which remembers the task so that the same command resumes it."""

import uuid
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager, closing, contextmanager, suppress
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any, Literal

from filelock import FileLock, Timeout
from pydantic import ValidationError

from fedchain.api.base import Model
from fedchain.audit.bundle import HISTORY_FILE, RESULT_FILE, SEAL_FILE
from fedchain.audit.damage import owners, saved_in
from fedchain.audit.history import History
from fedchain.audit.sameness import changes, leaves
from fedchain.blob import Blob
from fedchain.durable import read_model, write_file
from fedchain.errors import FedChainError, listing
from fedchain.federation.records import LEDGER_FILE, STORE_FOLDER, Records, open_records
from fedchain.ledger.embedded import Database, LedgerDamaged
from fedchain.store.base import StoreError
from fedchain_chaincode.records import Standing
from fedchain_chaincode.world import Refused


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

    @property
    def ledger(self) -> Path:
        return self.records / LEDGER_FILE

    @property
    def _memo_file(self) -> Path:
        return self.records / "run.json"

    def _require_own(self) -> None:
        """Saved files that name no task are compared with the ledger's later, before any is overwritten."""
        if not (saved := saved_in(self.path)):
            return
        if not (uid := self.uid()):
            missing = self._memo_file if self.records.exists() else self.records
            raise FedChainError(
                f"{self.path} holds {listing(saved, ', ', len(saved))}, but {missing} is missing. If a run made them, "
                "restore that; a model can be used without it. Another --out trains again, and spends the budget again"
            )
        if (found := owners(self.path)) and uid not in found:
            raise FedChainError(
                f"{self.path} holds the result of another task than {self._memo_file} names, or one of them is "
                "damaged. Restore the files that belong together; nothing is overwritten"
            )

    @contextmanager
    def claimed(self) -> Iterator[None]:
        self._require_own()
        try:
            lock = FileLock(self.records / "lock").acquire(timeout=1)
        except Timeout:
            raise FedChainError(f"another run is using {self.path}") from None
        with lock:
            yield

    def adopt(self, earlier: RunFolder) -> None:
        """Copy in another run's ledger and store, as a consortium's tasks share theirs."""
        if not earlier.uid():
            raise FedChainError(f"{earlier.path} is not the --out folder of an earlier run")
        for file in (earlier.records / STORE_FOLDER).glob("b*"):
            if not (copy := self.records / STORE_FOLDER / file.name).exists():
                write_file(copy, Blob.open(file))
        with closing(Database(earlier.ledger, creates=False)) as theirs, closing(Database(self.ledger)) as ours:
            ours.adopt(theirs)

    @asynccontextmanager
    async def opened(self, creates: bool) -> AsyncIterator[Records]:
        try:
            async with open_records(self.records, self.records, creates) as records:
                yield records
        except Refused as error:
            raise LedgerDamaged(self.ledger, f"is damaged ({error})") from None
        except StoreError as error:
            raise FedChainError(
                f"{self.records / STORE_FOLDER} is incomplete or damaged ({error}): restore it. Nothing is "
                "overwritten, and a saved model can be used without it"
            ) from None

    def has_result(self) -> bool:
        return any((self.path / name).exists() for name in (RESULT_FILE, HISTORY_FILE, SEAL_FILE))

    def require_current(self, standing: Standing | None, trained_for: int) -> None:
        """A ledger that has lost its newest records looks like one of a task that has work left."""
        if self.has_result() and not (standing and standing.settled):
            raise LedgerDamaged(self.ledger, f"lacks the end of the task whose result is in {self.path}")
        if trained_for > (standing.opened if standing else 0):
            raise LedgerDamaged(self.ledger, f"lacks round {trained_for}, for which a hospital has trained")

    def require_same_history(self, files: dict[str, bytes]) -> None:
        """As the audit bundle that is already here, if that can be read."""
        with suppress(FileNotFoundError, ValidationError):
            saved, found = map(
                History.model_validate_json, ((self.path / HISTORY_FILE).read_bytes(), files[HISTORY_FILE])
            )
            if saved.model_copy(update={"version": found.version}) != found:
                raise FedChainError(
                    f"{self.ledger} and {self.path / HISTORY_FILE} differ, and nothing is overwritten. If fedchain "
                    "audit verify holds, the first is damaged; otherwise remove the second, and run this again"
                )

    def _memo(self) -> _Memo | None:
        return read_model(_Memo, self._memo_file) if self._memo_file.exists() else None

    def uid(self) -> str | None:
        memo = self._memo()
        return memo.uid if memo else None

    def begin(self, authority: str, settings: dict[str, Any]) -> str:
        memo = _Memo(uid=str(uuid.uuid4()), authority=authority, settings=settings)
        write_file(self._memo_file, memo.model_dump_json(indent=1).encode())
        return memo.uid

    def require_unchanged(self, authority: str, settings: dict[str, Any], of_spec: Sequence[str] = ()) -> None:
        """Compares only the groups of settings that are given. `of_spec` are the changes to the task's own."""
        memo = self._memo()
        assert memo
        old = {group: memo.settings.get(group) for group in settings}
        if change := next(chain(changes(dict(leaves(old)), dict(leaves(settings))), of_spec), None):
            raise FedChainError(
                f"{self.path} holds a task that has started, and {change}. Undo that, or choose another --out"
            )
        if authority != memo.authority:
            raise FedChainError(f"{self.path} holds a task that started with another --state; use that one")
