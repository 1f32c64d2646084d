"""What earlier runs' ledgers showed. On a cluster one ledger outlives all tasks; here each run has its own."""

import logging
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Literal

from fedchain.api.base import Model
from fedchain.audit.spending import Recorded, recorded_for
from fedchain.durable import read_model, write_file
from fedchain.errors import FedChainError
from fedchain.ledger.embedded import LedgerDamaged
from fedchain.local.folder import RunFolder

# A command reads the runs more than once.
_warn_once = cache(logging.getLogger(__name__).warning)


class _Run(Model):
    version: Literal[1] = 1
    out: Path
    hospitals: dict[str, list[Recorded]]
    ended: bool = False


@dataclass(frozen=True)
class Witness:
    state: Path

    def watch(self, uid: str, out: Path, hospitals: list[str]) -> None:
        if hospitals:
            file = self.state / "runs" / f"{uid}.json"
            known = read_model(_Run, file).hospitals if file.exists() else {}
            run = _Run(out=out.resolve(), hospitals={name: known.get(name, []) for name in hospitals})
            write_file(file, run.model_dump_json().encode())

    async def recorded(self) -> dict[str, list[Recorded]]:
        """By hospital."""
        found: dict[str, list[Recorded]] = {}
        for file in self.state.glob("runs/*.json"):
            run = read_model(_Run, file)
            try:
                if not run.ended and (newer := await _caught_up(file.stem, run)) != run:
                    write_file(file, (run := newer).model_dump_json().encode())
            except FedChainError as error:
                # The hospitals' own records still hold its spend, and its reservation.
                _warn_once(f"Warning: the run in {run.out} cannot be read: {error}.")
            for name, recorded in run.hospitals.items():
                found.setdefault(name, []).extend(recorded)
        return found


async def _caught_up(uid: str, run: _Run) -> _Run:
    if RunFolder(run.out).uid() != uid:
        # With its folder gone, what the task had reserved is free. If it was only moved, it must find the room again.
        known = {name: recorded or [Recorded(uid=uid, name="removed")] for name, recorded in run.hospitals.items()}
        ended = {name: [each.model_copy(update={"mislaid": True}) for each in known[name]] for name in known}
        return _Run(out=run.out, hospitals=ended, ended=True)
    async with RunFolder(run.out).opened(creates=False) as records:
        hospitals = {name: await recorded_for(records.ledger, name) for name in run.hospitals}
    for name, earlier in run.hospitals.items():
        steps = {each.uid: each.steps for each in hospitals[name]}
        if any(each.steps > steps.get(each.uid, 0) for each in earlier):
            raise LedgerDamaged(RunFolder(run.out).ledger, "has lost receipts that it had")
    tasks = [each for recorded in hospitals.values() for each in recorded]
    return _Run(out=run.out, hospitals=hospitals, ended=bool(tasks) and all(each.ended for each in tasks))
