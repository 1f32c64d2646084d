"""A hub of real processes, and many hospitals that run the real program with the training left out."""

import asyncio
import logging
import multiprocessing
import time
import uuid
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

import numpy as np
import psutil

from fedchain.api.hospital import Dataset
from fedchain.api.task import TaskSpec
from fedchain.federation import settings as s
from fedchain.federation.changes import Changes
from fedchain.federation.director import Director
from fedchain.federation.messages import Declaration, DeclaredTask
from fedchain.identity.authority import Authority
from fedchain.identity.credentials import Role
from fedchain.local.processes import Processes, warm_up
from tests import samples

_LOOPBACK = "127.0.0.1"


@cache
def _move(size):
    return np.random.default_rng(0).standard_normal(size, np.float32) * np.float32(size**-0.5)


class _Idle:
    steps = 1

    def round(self, strategy, checkpoint, *_):
        return _move(len(checkpoint.weights)), None


def _host(hospitals):
    from fedchain.federation.hospital.client import run_hospital
    from fedchain.federation.hospital.participant import Participant

    async def serve():
        running = []
        for each in hospitals:
            running.append(asyncio.create_task(run_hospital(*each)))
            # Thousands of handshakes at once, on one thread, would all time out.
            await asyncio.sleep(0.01)
        await asyncio.gather(*running)

    logging.disable(logging.INFO)
    Participant._trainer_for = lambda *_: _Idle()
    asyncio.run(serve())


def linear_task(table, size, **spec):
    """A task whose model has about so many weights. Writes the table that all its hospitals hold."""
    classes = [f"c{number}" for number in range(min(1000, size // 1000))]
    # With no validation set, each column gives three inputs.
    samples.write_table(table, 20, columns=[f"x{each}" for each in range(size // len(classes) // 3)], classes=classes)
    fixed = {"classes": classes, "evaluation": None, "privacy": {"enabled": False}, "rounds": 100_000}
    return samples.task(**fixed | spec)


@dataclass
class Crowd:
    uid: str
    records: Path
    director: Director
    changes: Changes
    hub: dict[str, psutil.Process] = field(default_factory=dict)
    idle: dict[str, int] = field(default_factory=dict)
    """Each one's memory before it had a task."""

    async def reach(self, number, patience=900):
        """Returns the moment at which that round was committed."""
        async with asyncio.timeout(patience):
            async for progress in self.changes.follow(lambda: self.director.progress.get(self.uid)):
                assert not progress.stuck and progress.phase != "Failed", progress
                if progress.round >= number:
                    break
        return time.perf_counter()


@asynccontextmanager
async def crowded(folder, hospitals, zones, size, hosts=2, route=None, **spec):
    """The hospitals share so many processes. `route(part, address)` gives the address that its callers dial."""
    warm_up()
    uid, authority, listen = str(uuid.uuid4()), Authority.create("cardio"), f"{_LOOPBACK}:0"
    own, changes = folder / uid, Changes()
    task = TaskSpec(**linear_task(own / "table.csv", size, **spec)["spec"])
    homes = {f"hospital-{number}": f"zone-{number % zones}" for number in range(hospitals)}
    declared = DeclaredTask(name="study", spec=task, hospitals=list(homes))
    crowd = Crowd(uid, own, Director(Declaration(zones=homes, tasks={uid: declared}), changes.notify), changes)
    dataset, addresses = Dataset(**samples.hospital("table")["spec"]["datasets"][0]), {}
    dialled = {} if route else addresses

    async def start(part, name, role, settings, *rest):
        child = await processes.start(part, name, settings, authority.issue(role, name, _LOOPBACK), *rest)
        addresses[name], crowd.hub[name] = f"{_LOOPBACK}:{await child.port()}", psutil.Process(child.process.pid)
        if route:
            dialled[name] = await route(part, addresses[name])
        crowd.idle[name] = crowd.hub[name].memory_info().rss

    def hospital(name):
        places = {"edge": dialled[homes[name]], "path": own / "table.csv", "state": own / "state" / name}
        settings = s.HospitalSettings(task=uid, dataset=dataset, private_datasets=[], **places)
        return settings, authority.issue(Role.APPLICANT, name)

    # As in a Pod, each of the hub's parts imports only what it needs.
    with Processes("spawn") as processes:
        settings = s.CoordinatorSettings(listen=listen, ledger=own, store=own)
        await start("coordinator", "coordinator", Role.COORDINATOR, settings, authority)
        for zone in sorted(set(homes.values())):
            await start("edge", zone, Role.EDGE, s.EdgeSettings(listen=listen, coordinator=dialled["coordinator"]))
        everyone, context = list(map(hospital, homes)), multiprocessing.get_context("forkserver")
        running = [context.Process(target=_host, args=[everyone[each::hosts]], daemon=True) for each in range(hosts)]
        directing = asyncio.create_task(
            crowd.director.run(addresses["coordinator"], authority.issue(Role.OPERATOR, "crowd"))
        )
        try:
            for host in running:
                await asyncio.to_thread(host.start)
            yield crowd
        finally:
            directing.cancel()
            await asyncio.gather(directing, return_exceptions=True)
            for host in filter(lambda each: each.pid, running):
                host.kill()
                host.join()
