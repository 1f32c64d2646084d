"""Keeps each managed Fabric network's channel and chaincode set up, in the background."""

import asyncio
import logging
from collections.abc import Callable
from dataclasses import dataclass

from fedchain.controllers import fabric
from fedchain.controllers.plan import Finding, good, pending, problem
from fedchain.controllers.snapshot import Snapshot
from fedchain.errors import FedChainError, Unreachable
from fedchain.ledger.fabric.network import Network
from fedchain.ledger.fabric.setup import converge

log = logging.getLogger(__name__)

_RETRY_SECONDS = 0.5
_RECHECK_SECONDS = 30
# Until then a set-up that waits is only starting, and its changing reasons would be noise.
_PATIENCE_SECONDS = 60


@dataclass
class _Keeper:
    network: Network
    on_change: Callable[[], None]
    finding: Finding | None = None

    async def run(self) -> None:
        clock = asyncio.get_running_loop().time
        worked_at = clock()
        while True:
            try:
                await converge(self.network)
            except Unreachable as error:
                log.info("setting up Fabric: %s", error)
                late = clock() - worked_at > _PATIENCE_SECONDS
                self._find(
                    problem("LedgerNotReady", str(error))
                    if late
                    else pending("SettingUpLedger", "Fabric's channel and chaincode are being set up")
                )
            except FedChainError as error:
                self._find(problem("OrganisationsDiffer", str(error)))
            except Exception as error:
                log.exception("setting up Fabric failed")
                self._find(problem("LedgerNotReady", repr(error)))
                await asyncio.sleep(_RECHECK_SECONDS)
            else:
                self._find(good("Ready", "the contract answers on every peer"))
                await asyncio.sleep(_RECHECK_SECONDS)
                worked_at = clock()
            await asyncio.sleep(_RETRY_SECONDS)

    def _find(self, finding: Finding) -> None:
        if finding != self.finding:
            self.finding = finding
            self.on_change()


class Channels:
    def __init__(self, on_change: Callable[[], None]) -> None:
        self._keepers: dict[str, tuple[_Keeper, asyncio.Task[None]]] = {}
        self._on_change = on_change

    def update(self, snapshot: Snapshot) -> None:
        consortia = snapshot.resources.consortia
        networks = {
            name: found
            for name, each in consortia.items()
            if not each.spec.suspend and (found := fabric.network_of(each, snapshot))
        }
        for name, (keeper, running) in list(self._keepers.items()):
            if running.done() or networks.get(name) != keeper.network:
                self._keepers.pop(name)[1].cancel()
        for name, network in networks.items():
            # A name that is looked up too early is remembered as missing.
            if name not in self._keepers and all(
                snapshot.pods_by_workload[node] for node in fabric.claims(consortia[name])
            ):
                keeper = _Keeper(network, self._on_change)
                self._keepers[name] = keeper, asyncio.create_task(keeper.run())
        snapshot.channels = {name: keeper.finding for name, (keeper, _) in self._keepers.items() if keeper.finding}
