"""One task as the coordinator knows it."""

import asyncio
import time
from collections.abc import Awaitable, Sequence, Set
from dataclasses import dataclass, field
from functools import cached_property

from fedchain.aggregation.checkpoint import Card
from fedchain.aggregation.strategies import strategy_for
from fedchain.api.task import TaskSpec
from fedchain.blob import Blob
from fedchain.data.naming import merged
from fedchain.data.schema import Schema
from fedchain.errors import FedChainError
from fedchain.federation import messages as m
from fedchain.federation.changes import Changes
from fedchain.federation.coordinator.admission import Admission, Wait, admit
from fedchain.federation.coordinator.attendance import Register
from fedchain.federation.coordinator.evaluation import Published, agreed_schema
from fedchain.federation.coordinator.inheritance import Earlier
from fedchain.federation.coordinator.referee import Referee
from fedchain.federation.coordinator.roster import RosterCache
from fedchain.federation.coordinator.steps import Ballot, Collection, KeyRequest
from fedchain.identity.envelope import wrap
from fedchain.metrics import STEPS
from fedchain.store.base import Store
from fedchain_chaincode.records import Handover, Member, Receipt, SignedHandover, Standing, Submission, Task


@dataclass(frozen=True)
class Started:
    task: Task
    offer: m.Offer
    card: Card
    referee: Referee

    @cached_property
    def digests(self) -> tuple[str, str]:
        """Of the offer and of its spec."""
        return self.offer.digest(), self.offer.spec.digest()


@dataclass
class Board:
    uid: str
    declared: m.DeclaredTask
    zones: dict[str, str]
    changes: Changes
    """To any view."""
    arrivals: Changes
    """Those, and whatever else a step waits for."""
    register: Register

    heard: dict[str, m.Heard] = field(default_factory=dict)
    published: dict[tuple[str, str], Published | str] = field(default_factory=dict)
    """By the digest of what is wanted, and the use; a string says why it cannot be read."""
    earlier: Earlier | Wait | None = None

    finished_run: Board | None = None
    """Of a task with the same name and spec, whose result stands for this one's."""
    compared: TaskSpec | None = None
    """The spec for which the ledger has no such run."""
    loaded: bool = False
    """Whether what follows reflects the ledger."""
    started: Started | None = None
    standing: Standing | None = None
    members: dict[str, Member] = field(default_factory=dict)
    receipts: dict[str, Receipt] = field(default_factory=dict)
    submissions: dict[str, Submission] = field(default_factory=dict)
    """Of the open round, by zone."""
    missing: set[str] = field(default_factory=set)
    """Given up on, until they report again."""
    unreadable: dict[str, str] = field(default_factory=dict)
    """Why the store cannot give what an edge has asked for, by CID."""
    handovers: list[Handover] = field(default_factory=list)
    envelopes: dict[str, list[str]] = field(default_factory=dict)
    rosters: RosterCache = field(default_factory=RosterCache)
    sharing: asyncio.Lock = field(default_factory=asyncio.Lock)
    asked_for_key: set[str] = field(default_factory=set)
    key_request: KeyRequest | None = None
    collection: Collection | None = None
    ballot: Ballot | None = None
    scoring: m.Scoring | None = None
    cached: tuple[str, Blob] | None = None
    """A checkpoint, by its CID."""
    wait: Wait | None = None
    took: dict[str, float] = field(default_factory=dict)
    """Seconds, for each step of a round."""

    @property
    def spec(self) -> TaskSpec:
        return self.started.offer.spec if self.started else self.declared.spec.fixed()

    @property
    def needed(self) -> int:
        return self.started.task.quorum if self.started else self.spec.needed_to_start(len(self.declared.hospitals))

    @property
    def classes(self) -> int:
        assert self.started
        return len(self.started.task.classes)

    @property
    def slack(self) -> float:
        """How long news of one hospital may wait for more. Acting on it means looking at them all."""
        return len(self.declared.hospitals) // 20 / 100

    @property
    def ended(self) -> bool:
        return bool(self.finished_run or (self.standing and self.standing.settled))

    async def checkpoint(self, store: Store) -> Blob:
        """The newest committed one."""
        assert self.standing
        cid = self.standing.checkpoint
        if self.cached and self.cached[0] == cid:
            return self.cached[1]
        self.cached = cid, await asyncio.to_thread(store.get, cid)
        return self.cached[1]

    async def timed[T](self, step: str, work: Awaitable[T]) -> T:
        began, result = time.monotonic(), await work
        self.took[step] = time.monotonic() - began
        STEPS.labels(step).observe(self.took[step])
        return result

    def note(self, submission: Submission) -> None:
        self.receipts |= {each.receipt.hospital: each.receipt for each in submission.receipts}
        self.submissions[submission.zone] = submission

    def note_handovers(self, recorded: Sequence[SignedHandover]) -> None:
        self.rosters.handover = recorded[0] if recorded else None
        self.handovers = [each.handover for each in recorded]
        self.envelopes = m.envelopes_in(self.handovers)

    def roster(self) -> tuple[str, Blob]:
        return self.rosters.stored(self.declared.hospitals, self.members)

    def may_make_key(self, hospital: str) -> bool:
        """With an inheritance, only one that can open it."""
        return not (isinstance(self.earlier, Earlier) and self.earlier.sealed) or hospital in self.earlier.envelopes

    def holds_key(self, hospital: str) -> bool:
        return len(self.envelopes.get(hospital, ())) > (
            self.heard[hospital].report.unopened if hospital in self.heard else 0
        )

    def has_wrapped(self, sender: str, readers: Set[str]) -> bool:
        """If those envelopes did not open, there is no point in asking it again."""
        return any(each.sender == sender and readers <= each.envelopes.keys() for each in self.handovers)

    def is_connected(self, hospital: str) -> bool:
        return hospital in self.register.presence(self.zones.get(hospital), self.uid).connected

    def has_delivered(self, hospital: str, number: int) -> bool:
        presence = self.register.presence(self.zones.get(hospital), self.uid)
        return presence.round == number and hospital in presence.delivered

    def hear(self, heard: m.Heard) -> None:
        self.heard[heard.hospital] = heard
        self.rosters.note(heard)
        self.missing.discard(heard.hospital)
        self.changes.notify_within(self.slack)

    def mark_missing(self, hospitals: set[str]) -> None:
        """A hospital that sees its report forgotten sends it again, and so rejoins by itself."""
        if silent := hospitals - self.admitted().declined.keys() - self.missing:
            self.missing |= silent
            self.heard = {name: each for name, each in self.heard.items() if name not in silent}
            self.changes.notify()

    def clear_round(self) -> None:
        if self.key_request or self.collection or self.ballot or self.scoring:
            self.key_request = self.collection = self.ballot = self.scoring = None
            self.changes.notify()

    def show(self, wait: Wait | None) -> None:
        if wait != self.wait:
            self.wait = wait
            self.changes.notify()

    def show_unreadable(self, cid: str, why: str | None) -> None:
        earlier = self.unreadable.pop(cid, None)
        self.unreadable |= {cid: why} if why else {}
        if why != earlier:
            self.changes.notify()

    def publications(self) -> dict[str, Published] | Wait:
        """Of a task that has not started."""
        wanted, found = m.Wanted(evaluation=self.spec.evaluation, model=self.spec.model).digest(), {}
        for use in self.spec.publications():
            what = "model.weights" if use == "weights" else f"the {use} set"
            if (each := self.published.get((wanted, use))) is None:
                return Wait("WaitingForEvaluationData", f"{what} has not been read yet")
            if isinstance(each, str):
                return Wait("BadEvaluationData", f"{what} cannot be used: {each}", stuck=True)
            found[use] = each
        return found

    def _schema(self, earlier: Earlier | None) -> Schema | Wait | None:
        if isinstance(published := self.publications(), Wait):
            return published
        inherited = earlier.checkpoint.card.data if earlier else None
        outlines = {use: each.outline for use, each in published.items() if each.outline}
        try:
            return agreed_schema(self.spec, outlines, inherited) if outlines or inherited else None
        except FedChainError as error:
            return Wait("BadEvaluationData", str(error), stuck=True)

    def _strategy_objection(self) -> Wait | None:
        try:
            if strategy_for(self.spec.strategy).needs_single_updates and self.spec.encryption.is_on:
                raise FedChainError(f"{self.spec.strategy.name} compares single updates, which encryption hides")
        except FedChainError as error:
            return Wait("BadStrategy", str(error), stuck=True)
        return None

    def proposal(self) -> tuple[m.Offer, Schema | None] | Wait:
        """What hospitals are asked to accept, and the schema if it is already fixed."""
        if self.started:
            return self.started.offer, self.started.card.data
        if self.compared != self.spec:
            return Wait("Starting", "the task is starting")
        if self.spec.classes and len(merged(self.spec.classes, self.spec.classes)) < len(self.spec.classes):
            return Wait("BadClasses", "two of the task's classes differ only in spacing or punctuation", stuck=True)
        if (publisher := self.spec.encryption.publisher_key) and not wrap(b"", publisher, ""):
            return Wait("BadPublisherKey", "encryption.publisherKey is not a key from fedchain keygen", stuck=True)
        earlier = self.earlier if self.spec.model.start_from else None
        if isinstance(earlier, Wait):
            return earlier
        if self.spec.model.start_from != (earlier and earlier.name):
            return Wait("WaitingForEarlierTask", f"looking for the task {self.spec.model.start_from}")
        if objection := self._strategy_objection() or (earlier.objection(self.spec) if earlier else None):
            return objection
        if isinstance(schema := self._schema(earlier), Wait):
            return schema
        selected, sealed = len(self.declared.hospitals), earlier.sealed if earlier else None
        return m.Offer.of(self.uid, self.declared.name, self.spec, selected, schema, sealed), schema

    def admission(self, offer: m.Offer, schema: Schema | None) -> Admission:
        digest = self.started.digests[0] if self.started else offer.digest()
        heard = {hospital: each for hospital, each in self.heard.items() if each.report.offer == digest}
        # A hospital whose zone is gone counts as silent, whatever it said before.
        placed = self.zones.keys()
        members = {
            hospital: each
            for hospital, each in self.members.items()
            if hospital in placed and hospital not in self.missing
        }
        admission = admit(
            self.declared.hospitals, {name: heard[name] for name in heard.keys() & placed}, members, schema
        )
        for name, reason in self.started.referee.barred.items() if self.started else ():
            admission.bar(name, reason)
        return admission

    def admitted(self) -> Admission:
        assert self.started
        return self.admission(self.started.offer, self.started.card.data)

    def available(self) -> Admission:
        """For a new round."""
        assert self.started
        admission = self.admitted()
        for name, turns in self.started.referee.turns.items():
            if turns >= self.started.offer.turns:
                admission.bar(name, "it has taken all the turns that its noise was set for")
        return admission

    def shortfall(self, admission: Admission) -> Wait | None:
        wait, encryption = admission.shortfall(self.needed), self.spec.encryption
        most = len(admission.accepted) if self.started else len(self.declared.hospitals)
        if not (wait or self.handovers or any(map(self.may_make_key, admission.accepted))):
            return Wait(
                "WaitingForKey", "no hospital that is ready can open the earlier task's model", not admission.silent
            )
        if wait and wait.reason != "Declined" and encryption.is_on and 0 < most < encryption.min_group:
            rule = f"an encrypted total needs encryption.minGroup = {encryption.min_group} hospitals"
            return Wait("GroupTooSmall", f"{rule}: {wait.message}", wait.stuck)
        return wait

    def is_hopeless(self, admission: Admission | None = None) -> bool:
        gone = sum(decline.final for decline in (admission or self.admitted()).declined.values())
        return bool(gone) and len(self.declared.hospitals) - gone < self.needed
