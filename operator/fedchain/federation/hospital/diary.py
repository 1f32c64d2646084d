"""Each round as a hospital saw it, so that it can tell a rewritten ledger from the true one."""

from contextlib import suppress
from pathlib import Path
from typing import Literal

from pydantic import ValidationError

from fedchain.api.base import Model
from fedchain.audit.history import History
from fedchain_chaincode.records import Closing, Receipt


class _Entry(Model):
    version: Literal[1] = 1
    signed: Receipt | Closing


class Diary:
    def __init__(self, state: Path, task: str) -> None:
        self._path = state / "signed" / f"{task}.jsonl"

    def note(self, signed: Receipt | Closing) -> None:
        self._path.parent.mkdir(exist_ok=True)
        with self._path.open("a") as file:
            # The break comes first, so a line that a crash cut short spoils no other.
            file.write(f"\n{_Entry(signed=signed).model_dump_json()}")

    def entries(self) -> list[Receipt | Closing]:
        found = []
        for line in self._path.read_bytes().splitlines() if self._path.exists() else ():
            with suppress(ValidationError):
                found.append(_Entry.model_validate_json(line).signed)
        return found

    def difference(self, history: History, hospital: str, public_key: str) -> str | None:
        if any(each.hospital == hospital and each.public_key != public_key for each in history.members):
            return f"it gives {hospital} another key"
        rounds = {each.number: each for each in history.rounds}
        for signed in self.entries():
            if not (recorded := rounds.get(signed.round)):
                # A task can be cancelled in the middle of a round.
                if signed.round > len(rounds) + (history.standing.phase != "Succeeded"):
                    return f"it lacks round {signed.round}"
            elif isinstance(signed, Receipt) and signed.checkpoint != recorded.checkpoint:
                return f"round {signed.round} started from another checkpoint"
            elif isinstance(signed, Closing) and not (recorded.total and recorded.total.cid == signed.total):
                return f"round {signed.round} had another total"
        return None
