"""A real consortium in one event loop, over gRPC on loopback, whose parts a test can stop and start."""

import asyncio
import uuid
from contextlib import asynccontextmanager

from fedchain.api.hospital import Dataset
from fedchain.api.task import TaskSpec
from fedchain.federation import settings as s
from fedchain.federation.changes import Changes
from fedchain.federation.coordinator.server import run_coordinator
from fedchain.federation.director import Director
from fedchain.federation.edge.server import run_edge
from fedchain.federation.hospital.client import run_hospital
from fedchain.federation.messages import Declaration, DeclaredTask
from fedchain.federation.publisher import run_publisher
from fedchain.federation.records import Records
from fedchain.federation.results import find_result
from fedchain.identity.authority import Authority
from fedchain.identity.credentials import Role
from tests import samples

ZONES = {"a": "north", "b": "north", "c": "south"}


class Federation:
    def __init__(self, folder, dataset=None, **spec):
        self.folder, self.dataset, self.uid = folder, dataset or {}, str(uuid.uuid4())
        self.spec, self.zones = TaskSpec(**samples.task(**spec)["spec"]), dict(ZONES)
        self.authority, self.changes = Authority.create("cardio"), Changes()
        self.director = Director(self.declaration(), self.changes.notify)
        self.parts, self.addresses, self.details = {}, {}, []

    def declaration(self):
        return Declaration(
            zones=self.zones, tasks={self.uid: DeclaredTask(name="study", spec=self.spec, hospitals=list(self.zones))}
        )

    def edit(self, **changes):
        self.spec = self.spec.model_copy(update=changes)
        self.director.declare(self.declaration())

    async def start(self, name):
        issue, listening = self.authority.issue, asyncio.get_running_loop().create_future()
        listen, coordinator = self.addresses.get(name, "127.0.0.1:0"), self.addresses.get("coordinator")
        if name == "coordinator":
            settings = s.CoordinatorSettings(listen=listen, folder=self.folder / self.uid)
            work = run_coordinator(
                settings, issue(Role.COORDINATOR, "cardio", "127.0.0.1"), self.authority, listening.set_result
            )
        elif name in ZONES.values():
            work = run_edge(
                s.EdgeSettings(listen=listen, coordinator=coordinator),
                issue(Role.EDGE, name, "127.0.0.1"),
                listening.set_result,
            )
        elif name == "director":
            work = self.director.run(coordinator, issue(Role.OPERATOR, "test"))
        elif name == "publisher":
            paths = {use: self.folder / each.path for use, each in self.spec.evaluation.sources().items()}
            settings = s.PublisherSettings(
                coordinator=coordinator, task=self.uid, evaluation=self.spec.evaluation, paths=paths
            )
            work = run_publisher(settings, issue(Role.PUBLISHER, "cardio"))
        else:
            dataset = Dataset(**samples.hospital(name, **self.dataset)["spec"]["datasets"][0])
            settings = s.HospitalSettings(
                edge=self.addresses[ZONES[name]],
                task=self.uid,
                dataset=dataset,
                path=self.folder / dataset.path,
                state=self.folder / "state" / name,
            )
            work = run_hospital(settings, issue(Role.APPLICANT, name), self.details.append)
        self.parts[name] = asyncio.create_task(work)
        if name == "coordinator" or name in ZONES.values():
            self.addresses[name] = f"127.0.0.1:{await asyncio.wait_for(listening, 10)}"

    async def stop(self, name):
        self.parts[name].cancel()
        (outcome,) = await asyncio.gather(self.parts.pop(name), return_exceptions=True)
        if isinstance(outcome, Exception):
            raise outcome

    @property
    def progress(self):
        return self.director.progress.get(self.uid)

    async def until(self, holds):
        try:
            async with asyncio.timeout(60):
                await self.changes.until(lambda: self.progress and holds(self.progress))
        except TimeoutError:
            raise AssertionError(f"still {self.progress}") from None
        return self.progress

    async def finished(self):
        await self.until(lambda progress: progress.phase in ("Succeeded", "Failed"))
        return await find_result(Records(self.folder / self.uid), "study", self.uid)


@asynccontextmanager
async def running(folder, without=(), **options):
    federation = Federation(folder, **options)
    try:
        for name in (
            "coordinator",
            "director",
            "north",
            "south",
            *ZONES,
            *(["publisher"] if federation.spec.evaluation else []),
        ):
            if name not in without:
                await federation.start(name)
        yield federation
    finally:
        for name in reversed(list(federation.parts)):
            await federation.stop(name)
