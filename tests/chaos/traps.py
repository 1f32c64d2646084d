"""A part's process, which holds its round at a named step until a fault has been dealt there.

A file named after the step arms the trap. The coordinator renames it to `sprung`, and waits until that has gone.
"""

import asyncio
import logging
from contextlib import suppress
from importlib import import_module

from fedchain.federation.coordinator.server import Coordinator
from fedchain.federation.hospital import client
from fedchain.federation.hospital.participant import Participant
from fedchain.federation.parts import ENTRY_POINTS
from fedchain.ledger.base import Ledger

STEPS = ("open", "collect", "fix", "close", "commit")
_WRITES = {"OpenRound": "open", "FixTotal": "fix", "EvaluateAndAggregate": "commit"}


def _set_traps(folder):
    async def reach(place):
        with suppress(FileNotFoundError):
            (folder / place).rename(folder / "sprung")
        while (folder / "sprung").exists():  # noqa: ASYNC110
            await asyncio.sleep(0.005)

    def around(owner, method, step_of):
        original = getattr(owner, method)

        async def trapped(self, *arguments):
            if not (step := step_of(arguments[0])):
                return await original(self, *arguments)
            await reach(f"before {step}")
            result = await original(self, *arguments)
            await reach(f"after {step}")
            return result

        setattr(owner, method, trapped)

    around(Ledger, "call", lambda call: _WRITES.get(type(call).__name__))
    around(Coordinator, "_take_sum", lambda _: "collect")
    around(Coordinator, "_take_closing", lambda _: "close")


def _record_openings(folder):
    original = Participant.note_opening

    def noted(self, number, total):
        original(self, number, total)
        (folder / f"opened {number} {total}").touch()

    Participant.note_opening = noted


def main(part, arguments, folder, name):
    logging.basicConfig(filename=folder / f"{name}.log", level="INFO", format="%(asctime)s %(message)s")
    logging.raiseExceptions, client._RECONSIDER_SECONDS = False, 0.5
    if part == "coordinator":
        _set_traps(folder)
    _record_openings(folder)
    module, function = ENTRY_POINTS[part]
    asyncio.run(getattr(import_module(module), function)(*arguments, lambda _: None))
