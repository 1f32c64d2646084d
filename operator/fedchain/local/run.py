"""Play the operator's part on one machine: issue credentials, start the processes, declare the task, follow it."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fedchain.api.hospital import HospitalClient
from fedchain.api.manifests import Manifests
from fedchain.api.task import ENDINGS, TaskSpec, TrainingTask
from fedchain.audit import bundle, damage, unsealing
from fedchain.audit.history import find_task, spec_of
from fedchain.audit.result import Result
from fedchain.audit.sameness import spec_changes
from fedchain.audit.spending import Recorded
from fedchain.errors import FedChainError
from fedchain.federation.changes import Changes
from fedchain.federation.coordinator.ending import end_task
from fedchain.federation.director import Director
from fedchain.federation.hospital.notices import notice_file
from fedchain.federation.hospital.volume import last_round
from fedchain.federation.messages import Declaration, DeclaredTask, TaskProgress, Wanted
from fedchain.federation.parts import hospital_folder
from fedchain.federation.publisher import read_publications, run_publisher
from fedchain.federation.settings import CoordinatorSettings, EdgeSettings, HospitalSettings, PublisherSettings
from fedchain.identity.authority import Authority, fingerprint
from fedchain.identity.credentials import Role
from fedchain.identity.envelope import PUBLISHER_FILE, Opener, openers_in
from fedchain.local.exposure import public_paths
from fedchain.local.folder import RunFolder
from fedchain.local.processes import Child, Processes, Stopped
from fedchain.local.witness import Witness
from fedchain_chaincode.queries import FindTask, GetStanding
from fedchain_chaincode.records import Task

_LOOPBACK = "127.0.0.1"


@dataclass
class LocalRun:
    manifests: Manifests
    task: TrainingTask
    folder: RunFolder
    state: Path
    on_progress: Callable[[TaskProgress], None]
    earlier: RunFolder | None = None

    def _hospitals(self) -> list[HospitalClient]:
        """Those that the task asks. What a cluster would wait for is an error here."""
        spec = self.task.spec
        hospitals = self.manifests.asked(self.task)
        if len(hospitals) < (needed := spec.needed_to_start(len(hospitals))):
            advice = ""
            if spec.encryption.is_on and 0 < len(hospitals) < spec.encryption.min_group:
                choice = f"encryption.minGroup: {len(hospitals)}, or " if len(hospitals) > 1 else ""
                advice = f" for an encrypted total: add hospitals, or set {choice}encryption.scheme: None"
            raise FedChainError(
                f"{len(hospitals)} hospitals of {spec.consortium} offer the dataset {spec.dataset} and match the task; "
                f"it needs {needed}{advice}"
            )
        if spec.suspend:
            raise FedChainError(f"TrainingTask {self.task.name} is suspended: set spec.suspend to false")
        return hospitals

    def _settings(self, hospitals: list[HospitalClient]) -> dict[str, Any]:
        """What must stay the same for a run to resume. Each hospital also checks its data's content."""
        described = {
            each.name: {
                "zone": each.spec.zone,
                **self.task.dataset_at(each).model_dump(exclude={"budget", "allowances", "cohort"}),
            }
            for each in hospitals
        }
        return {"metadata": {"name": self.task.name}, "hospitals": described}

    def _spec(self) -> TaskSpec:
        """Whoever runs it here is its publisher, unless it names another."""
        spec = self.task.spec
        if not spec.encryption.is_on or spec.encryption.publisher_key:
            return spec
        own = {"publisher_key": Opener.kept_in(self.state / PUBLISHER_FILE).public_key}
        return spec.model_copy(update={"encryption": spec.encryption.model_copy(update=own)})

    def _spec_changes(self, task: Task) -> list[str]:
        """A manifest that names no publisher's key has had whichever one was here."""
        spec = self.task.spec
        key = {"publisher_key": spec.encryption.publisher_key or spec_of(task).encryption.publisher_key}
        return spec_changes(task, spec.model_copy(update={"encryption": spec.encryption.model_copy(update=key)}))

    async def run(self, cancel: bool) -> tuple[Result, bool]:
        """The result, and whether there was any training left to do."""
        hospitals, consortium = [] if cancel else self._hospitals(), self.task.spec.consortium
        authority = Authority.kept_in(self.state / "consortia" / consortium, consortium)
        mark, settings = fingerprint(authority.root.certificate), self._settings(hospitals)
        with self.folder.claimed():
            uid = self.folder.uid()
            trained_for = max((last_round(each, uid) for each in self.state.glob("hospitals/*") if uid), default=0)
            has_started = bool(trained_for) or self.folder.has_result()
            if self.earlier and not has_started:
                self.folder.adopt(self.earlier)
            async with self.folder.opened(creates=not has_started) as records:
                ledger = records.ledger
                task = await ledger.call(FindTask(task=uid)) if uid else None
                self.folder.require_current(
                    await ledger.call(GetStanding(task=task.uid)) if task else None, trained_for
                )
                if task and cancel:
                    self.folder.require_unchanged(mark, {"metadata": settings["metadata"]})
                elif task:
                    self.folder.require_unchanged(mark, settings, self._spec_changes(task))
                witness, private = (
                    Witness(self.state),
                    [each.name for each in hospitals if self.task.dataset_at(each).budget],
                )
                if cancel:
                    if not task:
                        raise FedChainError(f"{self.folder.path} holds no task that has started")
                    await end_task(ledger, records.store, task, "Cancelled", "the task was cancelled")
                if trained := not task or not (await ledger.call(GetStanding(task=task.uid))).settled:
                    if task:
                        # So that a damaged store is named before any process starts.
                        records.store.get((await ledger.call(GetStanding(task=task.uid))).checkpoint)
                    uid = task.uid if task else self.folder.begin(mark, settings)
                    witness.watch(uid, self.folder.path, private)
                    with Processes() as processes:
                        await self._train(uid, hospitals, authority, processes, not task)
                    task = await find_task(ledger, uid)
                assert task
                witness.watch(task.uid, self.folder.path, private)
                await witness.recorded()
                files = await bundle.gather(task, ledger, records.store, authority.issue(Role.COORDINATOR, consortium))
            self.folder.require_same_history(files)
            files, locked = unsealing.with_model(files, lambda _: openers_in(self.state))
            damage.require_intact(self.folder.path, files)
            bundle.save(self.folder.path, files)
            if locked:
                raise FedChainError(unsealing.no_key(locked, self.state))
            return bundle.result_in(files), trained

    def notices(self) -> dict[str, str]:
        """By hospital. They are in no result, and whoever runs the task here holds every hospital's files."""
        uid = self.folder.uid() or ""
        files = {name: notice_file(hospital_folder(self.state, name), uid) for name in self.manifests.hospitalclients}
        return {name: file.read_text(encoding="utf-8") for name, file in files.items() if file.exists()}

    async def _train(
        self, uid: str, hospitals: list[HospitalClient], authority: Authority, processes: Processes, is_new: bool
    ) -> None:
        spec = self._spec()
        listen, records = f"{_LOOPBACK}:0", self.folder.records.resolve()

        declared = DeclaredTask(
            name=self.task.name, spec=spec, hospitals=[each.name for each in hospitals], is_explicit=True
        )
        changes = Changes()
        director = Director(
            Declaration(zones={each.name: each.spec.zone for each in hospitals}, tasks={uid: declared}), changes.notify
        )
        paths = public_paths(self.manifests, self.task, self.state)
        # While the parts are still importing.
        wanted = Wanted(evaluation=spec.evaluation, model=spec.model)
        reading = asyncio.create_task(read_publications(wanted, paths if is_new else {}))
        work: list[asyncio.Task[Any]] = [reading]
        try:
            settings = CoordinatorSettings(listen=listen, ledger=records, store=records, state=self.state.resolve())
            credentials = authority.issue(Role.COORDINATOR, spec.consortium, _LOOPBACK)
            child = await processes.start("coordinator", "the coordinator", settings, credentials, authority)
            coordinator = f"{_LOOPBACK}:{await child.port()}"
            work.append(asyncio.create_task(director.run(coordinator, authority.issue(Role.OPERATOR, "local"))))
            if paths:
                publisher = PublisherSettings(coordinator=coordinator, task=uid, paths=paths, **dict(wanted))
                credentials = authority.issue(Role.PUBLISHER, spec.consortium)
                work.append(asyncio.create_task(run_publisher(publisher, credentials, reading)))
            edges = {}
            for zone in sorted({each.spec.zone for each in hospitals}):
                edge = EdgeSettings(listen=listen, coordinator=coordinator)
                child = await processes.start(
                    "edge", f"the edge of {zone}", edge, authority.issue(Role.EDGE, zone, _LOOPBACK)
                )
                edges[zone] = f"{_LOOPBACK}:{await child.port()}"
            witnessed = await Witness(self.state).recorded()
            trainers = [
                await self._start_hospital(each, uid, edges, witnessed, authority, processes) for each in hospitals
            ]

            following = asyncio.create_task(self._follow(uid, director, changes, trainers))
            leaving = {each.title: asyncio.create_task(each.watch()) for each in processes.children}
            work += [following, *leaving.values()]
            for next_done in asyncio.as_completed(work):
                await next_done
                if following.done():
                    following.result()
                    # Hospitals tidy their state as they leave.
                    await asyncio.wait([leaving[each.title] for each in trainers], timeout=2)
                    return
        except Stopped as error:
            raise FedChainError(f"{error}. Nothing is lost: the same command resumes the task") from None
        finally:
            for each in work:
                each.cancel()
            await asyncio.gather(*work, return_exceptions=True)

    async def _start_hospital(
        self,
        hospital: HospitalClient,
        uid: str,
        edges: dict[str, str],
        witnessed: dict[str, list[Recorded]],
        authority: Authority,
        processes: Processes,
    ) -> Child:
        dataset, sources = (
            self.task.dataset_at(hospital),
            self.task.spec.evaluation.sources() if self.task.spec.evaluation else {},
        )
        settings = HospitalSettings(
            edge=edges[hospital.spec.zone],
            task=uid,
            dataset=dataset,
            private_datasets=hospital.private_datasets,
            witnessed=witnessed.get(hospital.name, []),
            path=self.manifests.locate(hospital, dataset),
            state=hospital_folder(self.state.resolve(), hospital.name),
            evaluation={
                use: each.model_copy(update={"path": str(self.manifests.locate(self.task, each))})
                for use, each in sources.items()
            },
        )
        return await processes.start(
            "hospital", hospital.name, settings, authority.issue(Role.APPLICANT, hospital.name)
        )

    async def _follow(self, uid: str, director: Director, changes: Changes, hospitals: list[Child]) -> None:
        async for progress in changes.follow(lambda: director.progress.get(uid)):
            if progress.stuck:
                details = [f"\n  at {each.title}: {said}" for each in hospitals if (said := each.said())]
                raise FedChainError(progress.message + "".join(details))
            self.on_progress(progress)
            if progress.phase in ENDINGS:
                return
