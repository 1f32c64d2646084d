"""What the store may let go of. A task's first and newest checkpoints, and its evaluation sets, always stay."""

import asyncio
import logging
from collections.abc import Iterable

from fedchain.errors import FedChainError
from fedchain.store.base import Store
from fedchain_chaincode.records import Round, Task

log = logging.getLogger(__name__)


async def release_rounds(store: Store, task: Task, rounds: Iterable[Round]) -> None:
    """Recovery needs only the open round, so a closed one's total can go, and a checkpoint once it has a successor.

    Each names its own task and round, so no other shares its CID.
    """
    spent = []
    for each in rounds:
        if each.outcome and each.total:
            spent.append(each.total.cid)
        if each.outcome and each.checkpoint not in (each.outcome.checkpoint, task.initial_checkpoint):
            spent.append(each.checkpoint)
    try:
        await asyncio.to_thread(store.release, spent)
    except FedChainError as error:
        log.warning("old checkpoints stay for now: %s", error)
