"""The long-lived process: it keeps the certificate fresh, and a process going for each task that asks the hospital."""

import asyncio
import logging
from pathlib import Path

from filelock import FileLock, Timeout

from fedchain.api.policy import Policy
from fedchain.errors import FedChainError
from fedchain.federation import protocol
from fedchain.federation.changes import Changes, together
from fedchain.federation.hospital.approvals import Approvals
from fedchain.federation.hospital.certificate import keep_renewed
from fedchain.federation.messages import Nothing
from fedchain.federation.settings import HospitalSettings
from fedchain.federation.transport import Client, persist
from fedchain.identity.credentials import Identity, Reread
from fedchain.local.processes import Processes
from fedchain.premises.membership import Membership
from fedchain.premises.policy import read_policy
from fedchain_chaincode.world import Refused

log = logging.getLogger(__name__)

MAX_TASKS = 32
_LOOK_SECONDS, _RESTART_SECONDS = 1, 10


class Service:
    def __init__(self, state: Path, policy: Path) -> None:
        self._membership, self._file = Membership(state), policy
        self._policy: Policy | None = read_policy(policy)
        self._holder, self._changes = Reread(self._membership.credentials), Changes()
        self._asked: dict[str, str] | None = None
        self._running: dict[str, tuple[HospitalSettings, asyncio.Task[None]]] = {}
        self._fault = ""

    async def run(self) -> None:
        try:
            with FileLock(self._membership.folder / "serving").acquire(blocking=False):
                await together(
                    persist(self._listen, log.warning), self._supervise(), keep_renewed(self._holder, self._renew)
                )
        except Timeout:
            raise FedChainError(f"another process already serves from {self._membership.state}") from None
        finally:
            await self._stop(list(self._running))

    async def _renew(self) -> None:
        await self._membership.renew()
        log.info("renewed the certificate")

    async def _listen(self) -> None:
        try:
            self._membership.require_current()
        except FedChainError as error:
            self._asked = {}
            raise Refused(str(error)) from None
        record = self._membership.record()
        try:
            await together(self._follow(record.edge), self._until_rejoined(record.invitation))
        except Refused:
            self._asked = {}
            self._changes.notify()
            raise

    async def _follow(self, address: str) -> None:
        greeted = False
        async with Client(address, self._holder, is_far=True) as edge:
            async for seat in edge.follow(protocol.FOLLOW_SEAT, Nothing()):
                if not greeted:
                    log.info("serving as %s, through %s", Identity.of(self._holder.now().certificate).name, address)
                self._asked, greeted = seat.tasks, True
                self._changes.notify()

    async def _until_rejoined(self, invitation: str) -> None:
        while self._membership.record().invitation == invitation:
            await self._changes.wait(_LOOK_SECONDS)
        self._holder.forget()
        raise Refused("the hospital has joined anew, and leaves the tasks that it had")

    def _reread_policy(self) -> None:
        """One that cannot be read allows nothing."""
        try:
            self._policy, fault = read_policy(self._file), ""
        except (FedChainError, OSError) as error:
            self._policy, fault = None, str(error)
        if fault and fault != self._fault:
            log.error("serving no task until the policy is put right: %s", fault)
        self._fault = fault

    def _wanted(self) -> dict[str, HospitalSettings]:
        if not (policy := self._policy):
            return {}
        datasets, wanted = {each.name: each for each in policy.datasets}, {}
        for uid, name in sorted((self._asked or {}).items(), key=lambda each: each[0] not in self._running)[:MAX_TASKS]:
            # Given another dataset than the task's, its process declines, and says so.
            dataset = datasets.get(name, policy.datasets[0])
            wanted[uid] = HospitalSettings(
                edge=self._membership.record().edge,
                task=uid,
                dataset=dataset,
                path=Path(dataset.path),
                state=self._membership.folder,
                private_datasets=[each for each in policy.datasets if each.budget],
                terms=policy.terms,
            )
        return wanted

    async def _supervise(self) -> None:
        while True:
            self._reread_policy()
            wanted = self._wanted()
            await self._stop([uid for uid, (settings, _) in self._running.items() if wanted.get(uid) != settings])
            for uid in wanted.keys() - self._running.keys():
                self._running[uid] = wanted[uid], asyncio.create_task(self._see_through(wanted[uid]))
            if self._asked is not None:
                Approvals(self._membership.folder).forget_all_but(self._asked)
            await self._changes.wait(_LOOK_SECONDS)

    async def _stop(self, tasks: list[str]) -> None:
        for uid in tasks:
            (running := self._running.pop(uid)[1]).cancel()
            await asyncio.wait([running])

    async def _see_through(self, settings: HospitalSettings) -> None:
        while True:
            title = f"task {settings.task[:8]}"
            try:
                with Processes() as processes:
                    await (await processes.start("premises", title, settings, self._membership.state)).watch()
                return log.info("%s: ended", title)
            except (FedChainError, OSError) as error:
                log.error("%s; starting it again in %d s", error, _RESTART_SECONDS)
            await asyncio.sleep(_RESTART_SECONDS)
