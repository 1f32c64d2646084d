"""The earlier task whose model a task starts from."""

import asyncio
from dataclasses import dataclass, replace

from fedchain.aggregation.checkpoint import Card, Checkpoint
from fedchain.api.task import TaskSpec
from fedchain.audit.history import UnknownTask, find_task, spec_of
from fedchain.data.examples import Examples
from fedchain.federation.coordinator.admission import Wait
from fedchain.federation.messages import Inheritance, envelopes_in
from fedchain.learning.beat_forms import allows_context
from fedchain.learning.table_features import anonymised
from fedchain.ledger.base import Ledger
from fedchain.store.base import Store
from fedchain_chaincode.queries import GetStanding, ListHandovers, ListMembers, ListTasks
from fedchain_chaincode.records import Task


@dataclass(frozen=True)
class Earlier:
    name: str
    uid: str
    spec: TaskSpec
    checkpoint: Checkpoint
    """Its last or, if that is sealed, its first, which has the same card."""
    sealed: Inheritance | None
    envelopes: dict[str, list[str]]

    def objection(self, spec: TaskSpec) -> Wait | None:
        if not spec.model.is_like(self.spec.model):
            words = f"model must be as in {self.name}: {self.spec.model.plain()}"
        elif spec.classes not in (None, self.checkpoint.card.data.classes):
            words = f"classes must be those of {self.name}, in the same order"
        elif self.checkpoint.card.data.beat_form == "InContext" and not allows_context(spec.privacy):
            words = f"the model of {self.name} reads each beat's record as context, so privacy.unit must be Patient"
        elif self.sealed and not spec.encryption.reveals_no_more_than(self.spec.encryption):
            words = f"the model of {self.name} is sealed, so this task must be encrypted, for no other publisherKey"
        else:
            return None
        return Wait("BadEarlierTask", words, stuck=True)


async def _ancestors(task: Task, ledger: Ledger) -> list[Task]:
    """The tasks that its model comes from, newest first."""
    found: list[Task] = []
    while wanted := task.parent or spec_of(task).model.start_from:
        # Version 1 has only the name, which meant the newest task that had it then.
        earlier = (each for each in await ledger.all(ListTasks()) if each.started_at < task.started_at or task.parent)
        if not (alike := [each for each in earlier if wanted in (each.uid, each.name)]):
            break
        found.append(task := max(alike, key=lambda each: (each.uid == wanted, each.started_at)))
    return found


async def lineage_of(task: Task, ledger: Ledger) -> dict[str, list[str]]:
    """The members of each task that its model comes from."""
    return {
        each.uid: [member.hospital for member in await ledger.all(ListMembers(task=each.uid))]
        for each in await _ancestors(task, ledger)
    }


async def _anonymised(card: Card, task: Task, ledger: Ledger, store: Store) -> Card:
    """Version 1 stored every value of the validation set, and a task that starts from it would carry them on."""
    cid = [task, *await _ancestors(task, ledger)][-1].validation_set
    if card.version > 1 or not (cid and card.scaling) or card.embedding:
        return card
    return await asyncio.to_thread(
        lambda: anonymised(card, Examples.unpack(store.get(cid).read()).conformed(card.data))
    )


async def find_earlier(name: str, ledger: Ledger, store: Store) -> Earlier | Wait:
    try:
        task = await find_task(ledger, name)
    except UnknownTask as error:
        return Wait("BadEarlierTask", f"{error}; under fedchain run, give its folder as --earlier", stuck=True)
    standing = await ledger.call(GetStanding(task=task.uid))
    if standing.phase == "Running":
        return Wait("WaitingForEarlierTask", f"the task {name} has not ended")
    if not standing.model or standing.checkpoint == task.initial_checkpoint:
        return Wait("BadEarlierTask", f"the task {name} ended with no model", stuck=True)
    cid = task.initial_checkpoint if task.min_group else standing.checkpoint
    checkpoint = await asyncio.to_thread(lambda: Checkpoint.unpack(store.get(cid)))
    checkpoint = replace(checkpoint, card=await _anonymised(checkpoint.card, task, ledger, store))
    handovers = [each.handover for each in await ledger.all(ListHandovers(task=task.uid))]
    if not handovers:
        return Earlier(name, task.uid, spec_of(task), checkpoint, None, {})
    about = {"checkpoint": standing.checkpoint, "model": standing.model, "size": checkpoint.card.size}
    sealed = Inheritance.model_validate({"task": task.uid, "key": handovers[0].key} | about)
    return Earlier(name, task.uid, spec_of(task), checkpoint, sealed, envelopes_in(handovers))
