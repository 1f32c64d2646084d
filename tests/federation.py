"""A real consortium in one event loop, over gRPC on loopback, whose parts a test can stop and start."""

import asyncio
import uuid
from contextlib import asynccontextmanager
from datetime import timedelta
from functools import wraps

from fedchain.api.hospital import Dataset
from fedchain.api.task import TaskSpec
from fedchain.audit import bundle, unsealing
from fedchain.audit.history import find_task
from fedchain.federation import settings as s
from fedchain.federation.changes import Changes
from fedchain.federation.coordinator.server import run_coordinator
from fedchain.federation.director import Director
from fedchain.federation.edge.server import run_edge
from fedchain.federation.hospital.client import run_hospital
from fedchain.federation.messages import Declaration, DeclaredTask, Seat
from fedchain.federation.publisher import run_publisher
from fedchain.federation.records import open_records
from fedchain.identity.authority import Authority
from fedchain.identity.credentials import Role
from fedchain.identity.envelope import HOSPITAL_FILE, Opener
from fedchain.identity.invitation import Invitation
from tests import samples
from tests.cluster.ports import free_ports

ZONES = {"a": "north", "b": "north", "c": "south"}
FIVE = ZONES | {"d": "south", "e": "north"}
SERVERS = ("coordinator", "north", "south")
PLAIN = {"scheme": "None"}


class Federation:
    def __init__(self, folder, dataset=None, fabric=None, kubo=None, attended=True, zones=ZONES, remote=(), **spec):
        self.fabric, self.kubo, self.attended = fabric, kubo, attended
        self.folder, self.dataset, self.uid = folder, dataset or {}, str(uuid.uuid4())
        self.spec, self.zones = TaskSpec(**samples.task(**spec)["spec"]), dict(zones)
        self.home, self.host = self.uid, "127.0.0.1"
        self.seats = {name: Seat(membership=str(uuid.uuid4()), is_remote=True) for name in remote}
        self.authority, self.changes = Authority.create("cardio"), Changes()
        self.director = Director(self.declaration(), self.changes.notify)
        self.parts, self.addresses, self.details = {}, {}, []
        self.metrics = {}
        self.audit = f"127.0.0.1:{free_ports(1)[0]}"

    def records(self):
        own = self.folder / self.home
        return {
            "ledger": self.identity(Role.COORDINATOR, self.home) or own,
            "store": self.kubo.settings if self.kubo else own,
        }

    def identity(self, role, name):
        return self.fabric and self.fabric.settings(self.home, role, name)

    def declaration(self):
        return Declaration(
            zones=self.zones,
            seats=self.seats,
            tasks={self.uid: DeclaredTask(name="study", spec=self.spec, hospitals=list(self.zones))},
        )

    def edit(self, **changes):
        self.spec = self.spec.model_copy(update=changes)
        self.director.declare(self.declaration())

    async def follow_with(self, zones, start=True, **spec):
        """Another task of the same consortium."""
        for name in self.parts.keys() - {*SERVERS, "director"}:
            await self.stop(name)
        self.uid, self.zones, self.spec = str(uuid.uuid4()), dict(zones), TaskSpec(**samples.task(**spec)["spec"])
        self.edit()
        for name in (*zones, "publisher") if start else ():
            await self.start(name)

    def issue(self, *holder):
        return self.authority.issue(*holder)

    def invite(self, name="c", seconds=60, authority=None):
        issuer = (authority or self.authority).lasting(timedelta(seconds=seconds))
        credentials = issuer.issue(Role.INVITEE, name, membership=self.seats[name].membership)
        return Invitation(self.addresses[self.zones[name]], credentials)

    def route(self, server):
        return self.addresses[server]

    def part(self, name):
        """Its kind, and what its entry point takes."""
        issue, listen = self.issue, self.addresses.get(name, f"{self.host}:0")
        if name == "coordinator":
            settings = s.CoordinatorSettings(
                listen=listen, audit=self.audit, metrics=self.metrics.get(name), **self.records()
            )
            return name, (settings, issue(Role.COORDINATOR, "cardio", self.host.strip("[]")), self.authority)
        if name in ZONES.values():
            ledger = self.identity(Role.EDGE, name)
            settings = s.EdgeSettings(
                listen=listen, metrics=self.metrics.get(name), coordinator=self.route("coordinator"), ledger=ledger
            )
            return "edge", (settings, issue(Role.EDGE, name, self.host.strip("[]")))
        dataset = Dataset(**samples.hospital(name, **self.dataset)["spec"]["datasets"][0])
        settings = s.HospitalSettings(
            edge=self.route(self.zones[name]),
            task=self.uid,
            dataset=dataset,
            private_datasets=[dataset] if dataset.budget else [],
            path=self.folder / dataset.path,
            state=self.folder / "state" / name,
        )
        return "hospital", (settings, issue(Role.APPLICANT, name))

    async def start(self, name):
        issue, listening = self.issue, asyncio.get_running_loop().create_future()
        if name == "director":
            work = self.director.run(self.addresses["coordinator"], issue(Role.OPERATOR, "test"))
        elif name == "publisher":
            paths = {use: self.folder / each.path for use, each in self.spec.publications().items()}
            settings = s.PublisherSettings(
                coordinator=self.addresses["coordinator"],
                task=self.uid,
                evaluation=self.spec.evaluation,
                model=self.spec.model,
                paths=paths,
            )
            work = run_publisher(settings, issue(Role.PUBLISHER, "cardio"))
        elif (part := self.part(name))[0] == "hospital":
            work = run_hospital(*part[1], self.details.append if self.attended else None)
        else:
            work = (run_edge if part[0] == "edge" else run_coordinator)(*part[1], listening.set_result)
        self.parts[name] = asyncio.create_task(work)
        if name in SERVERS:
            self.addresses[name] = f"{self.host}:{await asyncio.wait_for(listening, 10)}"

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
                while not (self.progress and holds(self.progress)):
                    await self.changes.wait()
        except TimeoutError:
            raise AssertionError(f"still {self.progress}") from None
        return self.progress

    async def finished(self):
        await self.until(lambda progress: progress.phase in ("Succeeded", "Failed"))
        files = await self.files()
        return bundle.result_in(files), files.get(bundle.MODEL_FILE)

    async def result(self):
        return bundle.result_in(await self.gathered())

    async def files(self):
        openers = [Opener.read(path) for path in self.folder.glob(f"state/*/{HOSPITAL_FILE}")]
        return unsealing.with_model(await self.gathered(), lambda _: openers)[0]

    async def gathered(self):
        async with open_records(**self.records()) as records:
            coordinator = self.authority.issue(Role.COORDINATOR, "cardio")
            return await bundle.gather(
                await find_task(records.ledger, self.uid), records.ledger, records.store, coordinator
            )


@asynccontextmanager
async def running(folder, without=(), kind=Federation, **options):
    federation = kind(folder, **options)
    try:
        for name in (
            "coordinator",
            "director",
            "north",
            "south",
            *federation.zones,
            *(["publisher"] if federation.spec.publications() else []),
        ):
            if name not in (*without, *federation.seats):
                await federation.start(name)
        yield federation
    finally:
        for name in reversed(list(federation.parts)):
            await federation.stop(name)


def in_a_loop(test):
    return wraps(test)(lambda *arguments, **fixtures: asyncio.run(test(*arguments, **fixtures)))
