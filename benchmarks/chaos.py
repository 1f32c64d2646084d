"""Every kind of fault at every step of a round, on both pairs of ledger and store, with privacy and without."""

import tempfile
import time
from pathlib import Path
from typing import Any

from benchmarks.common import say
from tests import samples
from tests.backends.fabric import Fabric
from tests.backends.kubo import Kubo
from tests.chaos import survive

FAULTS = 40


async def measure() -> dict[str, Any]:
    figures = {}

    async def run(name: str, seed: int, is_private: bool, **backends: object) -> None:
        say(name)
        began = time.perf_counter()
        faults = await survive(folder, FAULTS, seed, is_private, **backends)
        figures[name] = {"faults": faults, "seconds": round(time.perf_counter() - began)}

    with tempfile.TemporaryDirectory() as name:
        samples.write_tables(folder := Path(name))
        await run("embedded, privacy off", 1, False)
        await run("embedded, private", 2, True)
        with Fabric(folder / "fabric") as fabric, Kubo(folder / "kubo") as kubo:
            await fabric.set_up()
            await run("Fabric and IPFS, privacy off", 3, False, fabric=fabric, kubo=kubo.wait())
    return {"cases": [], "figures": figures}
