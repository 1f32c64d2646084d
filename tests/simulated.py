"""A task's rounds with the real terms, screening and Referee, but no network, ledger or cipher. All of it is seeded."""

from dataclasses import dataclass, field, replace
from functools import cache
from types import SimpleNamespace

import numpy as np

from fedchain.aggregation import screening
from fedchain.aggregation.carriers.plain import Plain
from fedchain.aggregation.checkpoint import Stamp
from fedchain.aggregation.closing import Closer
from fedchain.aggregation.gathering import gathering_for
from fedchain.aggregation.quantising import Quantiser
from fedchain.aggregation.strategies import strategy_for
from fedchain.aggregation.weights import weight_cap
from fedchain.api.task import TaskSpec
from fedchain.blob import Blob
from fedchain.data.cache import Cache
from fedchain.data.examples import Examples
from fedchain.errors import Withdrawal
from fedchain.federation.coordinator.board import Started
from fedchain.federation.coordinator.referee import Referee
from fedchain.federation.coordinator.rounds import Rounds
from fedchain.federation.coordinator.terms import assignment_of, group_of, is_total_harmful
from fedchain.federation.edge.collector import Collector
from fedchain.federation.edge.gauge import Gauge
from fedchain.federation.edge.inspector import Inspector
from fedchain.federation.hospital.closer import close
from fedchain.federation.messages import Offer
from fedchain.learning import accounting
from fedchain.learning.beginning import begin
from fedchain.learning.network import Scorer
from fedchain.learning.trainer import Prepared, Sampling, Trainer, groups_of
from fedchain.store.cid import cid_of
from fedchain_chaincode.records import Member, Outcome, Receipt, Round, Score, SignedReceipt, Total
from tests import samples
from tests.misbehaviour import UPDATES

_calibrate = cache(accounting.calibrate)
_CID = cid_of(Blob(b""))
_KEYRING = SimpleNamespace(carrier=Plain, key=SimpleNamespace(seal=lambda content: content))


@dataclass
class Run:
    rounds: int = 0
    discarded: int = 0
    updates: int = 0
    rejected: int = 0
    searches: int = 0
    """Rounds that a hospital sat out, although it was not left out and the task picks all."""
    left_out: dict[str, int] = field(default_factory=dict)
    """With the round."""
    test: Score | None = None


def rows_of(examples, rows):
    return replace(examples, inputs=examples.inputs[rows], labels=examples.labels[rows], records=examples.records[rows])


class _Hospital:
    def __init__(self, name, examples, offer, card, kind):
        privacy, self._change = offer.spec.privacy, UPDATES.get(kind)
        if kind == "flipped labels":
            examples = replace(examples, labels=len(examples.schema.classes) - 1 - examples.labels)
        sampling = Sampling.of(groups_of(examples.records, privacy), offer.recipe)
        self._trainer = trainer = Trainer(card, Prepared.of(card, examples), sampling, offer.recipe)
        if self._change:
            honest = trainer.train
            trainer.train = lambda *arguments: self._change(honest(*arguments))
        terms = privacy.epsilon, privacy.delta, sampling.rate, offer.turns * trainer.steps
        self._noise = _calibrate(*terms).noise_multiplier if privacy.enabled else None
        self.member = Member.model_construct(hospital=name, examples=len(examples), patients=examples.patients)
        self._strategy = strategy_for(offer.spec.strategy)
        self._owed = self._memory = self._offered = None
        self._last = 0

    def update(self, assignment, checkpoint, counted, random):
        if counted == self._last:
            self._memory = self._offered
        start = checkpoint if self._owed is None else replace(checkpoint, weights=checkpoint.weights + self._owed)
        memory, self._last = self._memory if checkpoint.state else None, assignment.number
        moved, self._offered = self._trainer.round(self._strategy, start, memory, assignment.pace, self._noise, random)
        quantiser, examples = Quantiser(assignment.encoding, checkpoint.scales), self.member.examples
        codes, self._owed = quantiser.codes(moved, examples, self._owed)
        upload = Blob.of(Plain(assignment.encoding).encode(codes))
        receipt = Receipt.model_construct(
            hospital=self.member.hospital, round=assignment.number, update=upload.digest, examples=examples
        )
        return SignedReceipt.model_construct(receipt=receipt), upload


class Task:
    def __init__(self, hospitals: list[Examples], validation: Examples, seed=0, bad=None, **spec):
        """The hospitals are h0, h1 and so on. `bad` gives some a kind of misbehaviour."""
        self._spec = spec = TaskSpec(**samples.task(seed=seed, **spec)["spec"])
        self._first = self.checkpoint = begin(
            spec, validation.schema, {"validation": validation}, None, Cache()
        ).checkpoint
        card, offer = self._first.card, Offer.of("task", "task", spec, len(hospitals), validation.schema)
        self._hospitals = {
            name: _Hospital(name, examples, offer, card, (bad or {}).get(name))
            for name, examples in ((f"h{number}", each) for number, each in enumerate(hospitals))
        }
        self._quorum = spec.needed_in_a_round(len(hospitals))
        self._offer, self._referee = offer, Referee(spec, self._quorum)
        self._task = SimpleNamespace(pool=0, validation_set=_CID, rounds=spec.rounds, initial_checkpoint=_CID)
        self._board = SimpleNamespace(
            uid="task",
            spec=spec,
            started=Started(self._task, offer, card, self._referee),
            members={name: each.member for name, each in self._hospitals.items()},
            handovers=[],
        )
        self._scorer, self._random = Scorer(card, validation), np.random.default_rng(seed)
        self._gauge = None if spec.encryption.is_on else Gauge(self._packed(), Blob(validation.pack()), None)

    def _packed(self):
        return self.checkpoint.pack(Stamp(task="task", round=0))

    async def run(self, test: Examples | None = None) -> Run:
        run, referee = Run(), self._referee
        for number in range(1, self._spec.rounds + 1):
            present = [
                name for name in self._hospitals.keys() - referee.barred if referee.turns[name] < self._offer.turns
            ]
            if len(present) < self._quorum:
                break
            picked = referee.pick(present, number)
            cap = min(weight_cap(self._board.members[name].examples for name in each) for each in (present, picked))
            current = Round(task="task", number=number, checkpoint=_CID, hospitals=dict.fromkeys(picked, "z"), cap=cap)
            try:
                outcome, submission = await self._round(current)
            except Withdrawal:
                # Training has diverged, which is no decision of screening.
                break
            run.rounds, run.updates = run.rounds + 1, run.updates + len(picked)
            run.discarded += outcome.verdict == "Discarded"
            run.rejected += len(submission.rejected)
            run.searches += self._spec.fraction == 1 and len(picked) < len(present)
            run.left_out |= dict.fromkeys(outcome.barred, number)
        run.test = test and Scorer(self._first.card, test).score(self.checkpoint.weights)
        return run

    async def _round(self, current):
        submission, total = await self._collected(current)
        outcome, following = Outcome(verdict="Discarded", checkpoint=_CID), None
        if len(members := submission.accepted()) >= self._quorum:
            current = current.model_copy(update={"total": Total(cid=_CID, zones=["z"], members=members)})
            outcome, following = (self._opened if self._spec.encryption.is_on else self._closed)(current, total)
        self._board.submissions = {"z": submission}
        outcome = Rounds._judged(self, current, outcome)
        if outcome.verdict == "Committed":
            self.checkpoint = following
        elif outcome.reason.startswith("training starts again"):
            self.checkpoint, current = self._first, current.model_copy(update={"checkpoint": "another"})
        self._referee.enforce(current, outcome)
        return outcome, submission

    async def _collected(self, current):
        assignment, referee = assignment_of(self._board, current), self._referee
        plain = assignment.model_copy(update={"encoding": assignment.encoding.model_copy(update={"scheme": "None"})})
        collector = Collector(plain, [self._board.members[name] for name in current.hospitals])
        collector.inspector = self._gauge and Inspector(assignment, self._packed(), self._gauge)
        for name in current.hospitals:
            signed, upload = self._hospitals[name].update(
                plain, self.checkpoint, referee.counted.get(name, 0), self._random
            )
            await collector.add(signed, upload, referee.is_suspect(name))
        submission, total = await collector.finish("z")
        if plain.keeps_each and submission.accepted():
            gathering = gathering_for(collector.carrier, True)
            gathering.add(total, {name: self._board.members[name].examples for name in submission.accepted()})
            total = gathering.total(strategy_for(self._spec.strategy))
        return submission, total

    def _closed(self, current, total):
        assignment, strategy = assignment_of(self._board, current), strategy_for(self._spec.strategy)
        closer = Closer(total, group_of(self._board, current), Plain(assignment.encoding), strategy, assignment.pace)
        return Outcome(verdict="Committed", checkpoint=_CID), closer.in_memory(self.checkpoint).checkpoint

    def _opened(self, current, total):
        assignment = assignment_of(self._board, current)
        assignment = assignment.model_copy(
            update={"encoding": assignment.encoding.model_copy(update={"scheme": "None"})}
        )
        opening = SimpleNamespace(assignment=assignment, total=_CID, group=group_of(self._board, current))
        closed = close("h0", self._offer, _KEYRING, opening, self.checkpoint, total, self._scorer)
        effect = closed.closing.effect if closed.sealed else screening.GARBAGE
        if effect and is_total_harmful(self._board, current, effect):
            return Outcome(verdict="Discarded", checkpoint=_CID, effect=effect), None
        validation = closed.closing.validation
        return Outcome(verdict="Committed", checkpoint=_CID, effect=effect, validation=validation), closed.checkpoint
