"""An encrypted task whose parts are real processes, with a seeded fault at each turn."""

import asyncio
import multiprocessing
import random
import resource
from collections import Counter
from itertools import cycle, islice

from fedchain.audit import bundle
from fedchain.audit.verify import Audit
from tests.chaos import traps
from tests.chaos.link import Link
from tests.cluster.ports import free_ports
from tests.federation import SERVERS, Federation, running

KILLS = ("kill a hospital", "kill an edge", "kill the coordinator", "kill every part", "partition")
ON_EMBEDDED = (*KILLS, "a hospital's disk is full", "the coordinator's disk is full", "damage the checkpoint")
ON_FABRIC = (*KILLS, "kill a peer", "kill an orderer", "kill IPFS")
_STEPS_A_ROUND, _POOL = 2, 1000

_context = multiprocessing.get_context("forkserver")
_context.set_forkserver_preload(["fedchain.local.preload"])


class _Separate(Federation):
    """Like a cluster, it starts again any part that ends."""

    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options)
        self.traps, self.processes, self.held = self.folder / f"traps-{self.uid}", {}, set()
        self.traps.mkdir()
        (self.traps / "before open").touch()
        ports = iter(free_ports(2 * len(SERVERS)))
        own = {name: next(ports) for name in SERVERS}
        self.addresses = {name: f"127.0.0.1:{port}" for name, port in own.items()}
        self.links = {name: Link(next(ports), port) for name, port in own.items()}

    def route(self, server):
        return self.links[server].address

    async def start(self, name):
        if name in ("director", "publisher"):
            await super().start(name)
            return
        if name in self.links:
            await self.links[name].mend()
        self.parts[name] = asyncio.create_task(self._keep(name))

    async def _keep(self, name):
        try:
            while True:
                process = self.processes.get(name)
                if name not in self.held and (not process or process.exitcode):
                    process = _context.Process(
                        target=traps.main, args=(*self.part(name), self.traps, name), daemon=True
                    )
                    process.start()
                    self.processes[name] = process
                await asyncio.sleep(0.02)
        finally:
            self.kill(name)
            if name in self.links:
                self.links[name].cut()

    def kill(self, *names):
        self.held.update(names)
        for name in names:
            self.processes[name].kill()
            self.processes[name].join()

    async def sprung(self):
        for _ in range(12_000):
            if (self.traps / "sprung").exists():
                return
            await asyncio.sleep(0.005)
        raise AssertionError(f"the task is stuck, with logs in {self.traps}: {self.progress}")

    def go_on_to(self, place):
        if place:
            (self.traps / place).touch()
        (self.traps / "sprung").unlink()


async def _deal(task, fault, chance, go_on):
    """Returns once whatever was broken is back."""
    hospital, moment = chance.choice(sorted(task.zones)), chance.uniform(0, 0.3)
    if "disk" in fault:
        name = hospital if "hospital" in fault else "coordinator"
        pid, limits = task.processes[name].pid, resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.prlimit(pid, resource.RLIMIT_FSIZE, (0, limits[1]))
        go_on()
        await asyncio.sleep(0.3 + moment)
        if task.processes[name].pid == pid and task.processes[name].is_alive():
            resource.prlimit(pid, resource.RLIMIT_FSIZE, limits)
    elif fault == "partition":
        (link := task.links[chance.choice(SERVERS)]).cut()
        go_on()
        await asyncio.sleep(moment)
        await link.mend()
    elif fault == "damage the checkpoint":
        store = task.folder / task.uid / "store"
        whole = {path: path.read_bytes() for path in store.glob("baf*")}
        for path, content in whole.items():
            path.write_bytes(content[:-1] + bytes([content[-1] ^ 1]))
        task.kill("coordinator", hospital)
        task.held.clear()
        go_on()
        await task.until(lambda progress: "is damaged" in progress.message)
        for path, content in whole.items():
            path.write_bytes(content)
    elif fault in KILLS:
        victims = [[hospital], [task.zones[hospital]], ["coordinator"], list(task.processes)][KILLS.index(fault)]
        task.kill(*victims)
        go_on()
        await asyncio.sleep(moment)
        task.held.clear()
    else:
        group = task.kubo if "IPFS" in fault else task.fabric
        prefix = {"kill a peer": "org", "kill an orderer": "orderer", "kill IPFS": "ipfs"}[fault]
        group.kill(name := chance.choice(sorted(each for each in group.running if each.startswith(prefix))))
        go_on()
        await asyncio.sleep(moment)
        group.start(name)


async def survive(folder, count, seed, is_private, **backends):
    """Raises unless the task ends as if nothing had happened. Returns how many faults of each kind were dealt."""
    chance, kinds = random.Random(seed), ON_FABRIC if backends else ON_EMBEDDED
    # Eight kinds and five steps, so any forty in a row are every kind at every step.
    faults = list(islice(zip(cycle(chance.sample(kinds, 8)), cycle(chance.sample(traps.STEPS, 5))), count))
    chance.shuffle(faults)
    places = [f"{chance.choice(['before', 'after'])} {step}" for _, step in faults]
    options = {
        "rounds": count + 2,
        "privacy": {"epsilon": 8} if is_private else {"enabled": False},
        "training": {"localSteps": _STEPS_A_ROUND, "batchSize": 32},
        "rewards": {"pool": _POOL},
    }
    async with running(folder, **options) as task:
        expected, model = await task.finished()
    async with running(folder, kind=_Separate, **backends, **options) as task:
        await task.sprung()
        task.go_on_to(places[0])
        for (fault, _), following in zip(faults, [*places[1:], None], strict=True):
            await task.sprung()
            await _deal(task, fault, chance, lambda place=following: task.go_on_to(place))
        result, disturbed = await task.finished()
        bundle.save(folder / task.uid / "out", await task.files())
    assert [each.verdict for each in result.rounds] == ["Committed"] * (count + 2), result.rounds
    assert result.hospitals == expected.hospitals
    assert all(each.steps == _STEPS_A_ROUND * (count + 2) for each in result.hospitals.values())
    assert sum(each.reward for each in result.hospitals.values()) == _POOL
    assert all(each.epsilon <= 8 for each in result.hospitals.values()) if is_private else disturbed == model
    opened = Counter(path.name.split()[1] for path in task.traps.glob("opened *"))
    assert opened == {str(number): 1 for number in range(1, count + 3)}
    assert all(check.holds for check in Audit(folder / task.uid / "out", None).checks())
    return dict(Counter(fault for fault, _ in faults))
