"""End a task and settle it, once, whether it succeeded, failed or was deleted."""

import asyncio
from collections.abc import Callable
from typing import Literal

from fedchain.aggregation.checkpoint import Checkpoint
from fedchain.audit.history import find_task
from fedchain.errors import FedChainError
from fedchain.federation.coordinator.finale import Finale
from fedchain.federation.coordinator.retention import release_rounds
from fedchain.ledger.base import Ledger
from fedchain.store.base import Store, StoreError
from fedchain_chaincode.queries import GetStanding, ListRounds, ListStandings
from fedchain_chaincode.records import Outcome, Standing, Task
from fedchain_chaincode.transactions import DistributeReward, EvaluateAndAggregate, FinishTask
from fedchain_chaincode.world import Refused

Ending = Literal["Succeeded", "Failed", "Cancelled"]


async def end_task(
    ledger: Ledger, store: Store, task: Task, phase: Ending, reason: str, finale: Finale | None = None
) -> Standing:
    """A task that has already ended keeps its ending."""
    uid = task.uid
    standing = await ledger.call(GetStanding(task=uid))
    if standing.opened > standing.closed:
        outcome = Outcome(verdict="Discarded", checkpoint=standing.checkpoint, reason=reason[:4000])
        standing = await ledger.call(EvaluateAndAggregate(task=uid, number=standing.opened, outcome=outcome))
    if standing.phase == "Running":
        model = standing.model if task.min_group else await _model_digest(store, standing, phase)
        await ledger.call(
            FinishTask(task=uid, phase=phase, model=model, reason=reason[:4000], **vars(finale or Finale()))
        )
    # Before settling, which marks the task as needing nothing more.
    await release_rounds(store, task, await ledger.all(ListRounds(task=uid)))
    await ledger.call(DistributeReward(task=uid))
    return await ledger.call(GetStanding(task=uid))


async def _model_digest(store: Store, standing: Standing, phase: Ending) -> str | None:
    try:
        return await asyncio.to_thread(lambda: Checkpoint.unpack(store.get(standing.checkpoint)).model_digest())
    except StoreError:
        # The hospitals are paid even if their work has been lost.
        if phase == "Succeeded":
            raise
        return None


async def cancel_undeclared(ledger: Ledger, store: Store, is_declared: Callable[[str], bool]) -> None:
    """One that cannot be settled now does not hold up the others."""
    trouble = None
    for standing in await ledger.all(ListStandings()):
        if not standing.settled and not is_declared(standing.task):
            try:
                await end_task(
                    ledger, store, await find_task(ledger, standing.task), "Cancelled", "the task was deleted"
                )
            except (FedChainError, Refused) as error:
                trouble = error
    if trouble:
        raise trouble
