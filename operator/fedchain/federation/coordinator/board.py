"""One task as the coordinator knows it, and the views of it that others follow."""

import asyncio
from dataclasses import dataclass, field

from fedchain.aggregation.checkpoint import Card
from fedchain.aggregation.encoding import Encoding, Sum
from fedchain.api.task import Phase, TaskSpec
from fedchain.data.schema import Schema, name_key
from fedchain.errors import FedChainError
from fedchain.federation import messages as m
from fedchain.federation.changes import Changes
from fedchain.federation.coordinator.admission import Admission, Wait, admit
from fedchain.federation.coordinator.evaluation import Published, agreed_schema
from fedchain.learning.recipe import recipe_for
from fedchain.learning.scores import Figures
from fedchain.store.base import Store
from fedchain_chaincode.records import Member, Receipt, Round, Standing, Submission, Task


@dataclass
class Collection:
    """The zone sums of the open round, added as they come."""

    round: Round
    assignment: m.Assignment
    encoding: Encoding
    total: Sum
    received: dict[str, Submission] = field(default_factory=dict)
    dropped: set[str] = field(default_factory=set)
    """Hospitals that are no longer waited for."""
    closed: bool = False
    adding: asyncio.Lock = field(default_factory=asyncio.Lock)

    def awaited(self) -> dict[str, str]:
        hospitals = self.round.hospitals.items()
        return {name: zone for name, zone in hospitals if zone not in self.received and name not in self.dropped}


@dataclass(frozen=True)
class Started:
    task: Task
    offer: m.Offer
    card: Card


@dataclass
class Board:
    uid: str
    declared: m.DeclaredTask
    zones: dict[str, str]
    changes: Changes

    heard: dict[str, m.Heard] = field(default_factory=dict)
    published: dict[tuple[str, str], Published | str] = field(default_factory=dict)
    """By the digest of `spec.evaluation` and the use; a string says why the set cannot be read."""

    loaded: bool = False
    """Whether what follows reflects the ledger."""
    started: Started | None = None
    standing: Standing | None = None
    members: dict[str, Member] = field(default_factory=dict)
    receipts: dict[str, Receipt] = field(default_factory=dict)
    collection: Collection | None = None
    cached: tuple[str, bytes] | None = None
    """A checkpoint, by its CID."""
    scoring: bool = False
    wait: Wait | None = None

    @property
    def spec(self) -> TaskSpec:
        return self.started.offer.spec if self.started else self.declared.spec.fixed()

    @property
    def needed(self) -> int:
        if self.started:
            return self.started.task.min_hospitals
        return self.spec.min_hospitals or max(1, len(self.declared.hospitals))

    @property
    def ended(self) -> bool:
        return bool(self.standing and self.standing.settled)

    async def checkpoint(self, store: Store) -> bytes:
        """The newest committed one."""
        assert self.standing
        cid = self.standing.checkpoint
        if self.cached and self.cached[0] == cid:
            return self.cached[1]
        self.cached = cid, await asyncio.to_thread(store.get, cid)
        return self.cached[1]

    def note(self, submission: Submission) -> None:
        self.receipts |= {each.receipt.hospital: each.receipt for each in submission.receipts}

    def show(self, wait: Wait | None) -> None:
        if wait != self.wait:
            self.wait = wait
            self.changes.notify()

    def evaluation(self) -> tuple[dict[str, Published], Schema | None] | Wait:
        """The evaluation sets of a task that has not started, and their schema."""
        if not (wanted := self.spec.evaluation):
            return {}, None
        found = {use: self.published.get((wanted.digest(), use)) for use in wanted.sources()}
        for use, each in found.items():
            if each is None:
                return Wait("WaitingForEvaluationData", f"the {use} set has not been read yet")
            if isinstance(each, str):
                return Wait("BadEvaluationData", f"the {use} set cannot be used: {each}", stuck=True)
        sets = {use: each for use, each in found.items() if isinstance(each, Published)}
        try:
            return sets, agreed_schema(self.spec, sets)
        except FedChainError as error:
            return Wait("BadEvaluationData", str(error), stuck=True)

    def proposal(self) -> tuple[m.Offer, Schema | None] | Wait:
        """What hospitals are asked to accept, and the schema if it is already fixed."""
        if self.started:
            return self.started.offer, self.started.card.data
        if self.spec.classes and len(set(map(name_key, self.spec.classes))) < len(self.spec.classes):
            return Wait("BadClasses", "two of the task's classes differ only in case or spacing", stuck=True)
        if isinstance(evaluation := self.evaluation(), Wait):
            return evaluation
        _, schema = evaluation
        classes = schema.classes if schema else self.spec.classes
        return m.Offer(task=self.uid, spec=self.spec, recipe=recipe_for(self.spec), classes=classes), schema

    def admission(self, offer: m.Offer, schema: Schema | None) -> Admission:
        digest = offer.digest()
        heard = {hospital: each for hospital, each in self.heard.items() if each.report.offer == digest}
        # A hospital whose zone is gone counts as silent, whatever it said before.
        placed = self.zones.keys()
        members = {hospital: each for hospital, each in self.members.items() if hospital in placed}
        return admit(self.declared.hospitals, {name: heard[name] for name in heard.keys() & placed}, members, schema)

    def zone_task(self, zone: str) -> m.ZoneTask:
        proposal, collection = self.proposal(), self.collection
        common = m.HospitalView(
            offer=None if isinstance(proposal, Wait) else proposal[0],
            assignment=collection.assignment if collection else None,
            score=self.standing.checkpoint if self.standing and self.scoring else None,
            ended=self.ended,
        )
        held = {
            hospital: m.Held(
                report=self.heard[hospital].report.digest() if hospital in self.heard else None,
                steps=self.receipts[hospital].steps if hospital in self.receipts else 0,
            )
            for hospital in self.declared.hospitals
            if self.zones.get(hospital) == zone
        }
        awaited = [
            self.members[name] for name, home in (collection.awaited() if collection else {}).items() if home == zone
        ]
        return m.ZoneTask(common=common, held=held, awaited=awaited)

    def _phase(self) -> tuple[Phase, Wait]:
        if self.standing and self.ended:
            return self.standing.phase, Wait(self.standing.phase, self.standing.reason)
        if self.declared.spec.suspend:
            return "Suspended", Wait("Suspended", "spec.suspend is true", stuck=True)
        if self.started:
            return "Running", self.wait or Wait("Training", "the hospitals are training")
        return "Pending", self.wait or Wait("Starting", "the task is starting")

    def progress(self) -> m.TaskProgress:
        (phase, wait), proposal = self._phase(), self.proposal()
        declined = "" if isinstance(proposal, Wait) else self.admission(*proposal).reasons()
        progress = m.TaskProgress(
            phase=phase,
            reason=wait.reason,
            message=wait.message,
            stuck=wait.stuck,
            spec=self.spec.digest(),
            declined=declined,
        )
        if not (self.started and self.standing):
            return progress.model_copy(update={"needs_evaluation": isinstance(self.evaluation(), Wait)})
        classes = self.started.card.data.classes
        spent = [float(receipt.spend.epsilon) for receipt in self.receipts.values() if receipt.spend]
        return progress.model_copy(
            update={
                "round": self.standing.closed,
                "validation": Figures.of(self.standing.validation, classes),
                "test": Figures.of(self.standing.test, classes),
                "epsilon": max(spent, default=None),
                "checkpoint": self.standing.checkpoint,
                "started_at": self.started.task.started_at,
            }
        )
