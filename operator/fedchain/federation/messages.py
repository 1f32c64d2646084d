"""What the parts say to each other.

Each part follows a view of what is wanted from it now. So after any crash, the next view puts it back to work.
"""

import hashlib
from collections.abc import Iterable
from functools import cached_property
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from fedchain.aggregation.encoding import Encoding, Group
from fedchain.aggregation.screening import Lengths, NoiseLimit
from fedchain.aggregation.strategies.base import Pace
from fedchain.api.base import Model
from fedchain.api.hospital import Balance
from fedchain.api.task import Evaluation, ModelSpec, Phase, TaskSpec
from fedchain.audit.spending import Recorded
from fedchain.data.beats import BeatForm
from fedchain.data.schema import Layout, Schema
from fedchain.learning.beat_forms import form_for
from fedchain.learning.recipe import Recipe, recipe_for
from fedchain.learning.scores import Figures
from fedchain.learning.update_noise import Spread, UpdateNoise
from fedchain_chaincode.records import (
    Cid,
    Count,
    Digest,
    EnvelopeKey,
    Handover,
    Hex,
    Identifier,
    Member,
    Positive,
    Reason,
    SignedHandover,
    SignedReceipt,
    SignedRelease,
    SignedTesting,
)

MAX_EVALUATION_BYTES = 2 << 30
MAX_BUDGETS = 128
_MAX_SCHEME_KEY, _CARD_ROOM = 1 << 20, 16 << 20


class Nothing(Model):
    pass


class DeclaredTask(Model):
    name: Identifier
    spec: TaskSpec
    hospitals: list[Identifier]
    is_explicit: bool = False
    """It is to train even if the ledger holds a finished task of its name and spec."""


class Seat(Model):
    """A hospital's place in the consortium."""

    membership: str = ""
    is_remote: bool = False
    key: Hex | None = None
    """Of a remote one that has joined."""
    tasks: dict[Identifier, Identifier] = Field(default_factory=dict)
    """The dataset that each task asks a remote one for, by UID."""


class Declaration(Model):
    """A consortium as its resources describe it."""

    zones: dict[Identifier, Identifier] = Field(default_factory=dict)
    """Each hospital's zone."""
    seats: dict[Identifier, Seat] = Field(default_factory=dict)
    """Where they differ from the default."""
    tasks: dict[Identifier, DeclaredTask] = Field(default_factory=dict)
    """By UID."""


class TaskProgress(Model):
    phase: Phase
    reason: str
    message: str
    stuck: bool = False
    """Nothing will happen until someone changes something."""
    spec: Digest
    """Of the spec that is in force."""
    declined: str = ""
    """Who has declined, and why."""
    silent: str = ""
    """Who has been given up on, until they are heard again."""
    warnings: str = ""
    needs_evaluation: bool = False
    round: int = 0
    validation: Figures | None = None
    test: Figures | None = None
    epsilon: float | None = None
    checkpoint: Cid | None = None
    started_at: str | None = None
    result_of: Identifier | None = None
    """The finished task whose result stands for this one's."""


class Progress(Model):
    tasks: dict[Identifier, TaskProgress]


class Wanted(Model):
    """The part of a task that decides what its publisher sends."""

    evaluation: Evaluation | None = None
    model: ModelSpec


class Publication(Model):
    """One of the publisher's evaluation sets or its pretrained weights, or why it cannot be read."""

    task: Identifier
    wanted: Digest
    use: Literal["validation", "test", "weights"]
    problem: Reason | None = None


class Inheritance(Model):
    """An earlier task's sealed model. One of its members seals it again with the new task's key."""

    task: Identifier
    key: Digest
    checkpoint: Cid
    model: Digest
    size: Positive


class Offer(Model):
    """What a hospital agrees to."""

    task: Identifier
    name: Identifier
    spec: TaskSpec
    recipe: Recipe
    classes: list[str] | None
    categories: list[str] | None = None
    """A Table's columns of them, where the evaluation data or an earlier task has shown which."""
    left_out_columns: list[str] | None = None
    """Those that the same have shown to identify people."""
    beat_form: BeatForm = Field(default="Marked", exclude_if=lambda form: form == "Marked")
    """How WFDB beats are to be read. A hospital declines context that the task's privacy does not allow."""
    inheritance: Inheritance | None = None
    turns: Positive
    """The most rounds that it will be picked for."""

    @classmethod
    def of(
        cls,
        uid: str,
        name: str,
        spec: TaskSpec,
        selected: int,
        schema: Schema | None,
        inheritance: Inheritance | None = None,
    ) -> Self:
        classes, categories = (schema.classes, schema.categories) if schema else (spec.classes, None)
        recipe = recipe_for(spec, spec.picks(spec.needed_to_start(selected), 1))
        return cls(
            task=uid,
            name=name,
            spec=spec,
            recipe=recipe,
            classes=classes,
            categories=categories,
            left_out_columns=schema.left_out or None if schema else None,
            beat_form=schema.beat_form if schema else form_for(spec.model, spec.privacy),
            inheritance=inheritance,
            turns=spec.turns(selected),
        )

    @property
    def max_sealed_key(self) -> int:
        return _MAX_SCHEME_KEY + (4 * self.inheritance.size + _CARD_ROOM if self.inheritance else 0)


class Acceptance(Model):
    layout: Layout
    examples: Positive
    patients: Positive
    trial: bool
    envelope_key: EnvelopeKey
    warning: Reason | None = None

    @model_validator(mode="after")
    def _is_possible(self) -> Self:
        if self.patients > self.examples:
            raise ValueError("there are more patients than examples")
        return self


class Decline(Model):
    reason: Reason
    final: bool = False
    envelope_key: EnvelopeKey | None = None
    """So that the others can see this hospital's fingerprint before it accepts."""


class Report(Model):
    """A hospital's standing answer to an offer. It holds only what is public or noised."""

    task: Identifier
    offer: Digest
    answer: Acceptance | Decline
    score: list[list[Annotated[int, Field(gt=-(2**40), lt=2**40)]]] | None = None
    """On its own held-out data."""
    testing: SignedTesting | None = None
    release: SignedRelease | None = None
    has_concluded: bool = False
    """It has answered the task's `Scoring`, if only with nothing."""
    unopened: Count = 0
    """How many of its envelopes did not hold the task's key."""


class Peer(Model):
    """A hospital's two public keys."""

    hospital: Identifier
    public_key: Hex
    envelope_key: EnvelopeKey

    @property
    def fingerprint(self) -> str:
        return f"sha256:{hashlib.sha256(f'{self.public_key} {self.envelope_key}'.encode()).hexdigest()}"


class Roster(Model):
    """A task's hospitals, by the hub's word, and the signed handover that made its key."""

    peers: list[Peer]
    handover: SignedHandover | None = None


class Heard(Model):
    """A report, and who the edge found it to be from."""

    hospital: Identifier
    public_key: Hex
    report: Report

    @cached_property
    def digest_of_report(self) -> str:
        return self.report.digest()

    @cached_property
    def member(self) -> Member:
        """Of one that has accepted."""
        answer = self.report.answer
        assert isinstance(answer, Acceptance)
        stated = {name: getattr(answer, name) for name in ("envelope_key", "examples", "patients", "trial")}
        return Member(hospital=self.hospital, public_key=self.public_key, **stated)


class Screen(Model):
    noise: NoiseLimit | None
    lengths: Lengths | None
    update_noise: UpdateNoise | None = None
    """For the edge, which judges unencrypted updates."""
    total_spread: Spread | None = None
    """Of an encrypted total, once its members are known."""
    needs_noise: bool | None = None
    """Whether jurors are to measure the noise even of a total that looks harmless."""


class Assignment(Model):
    checkpoint: Cid
    encoding: Encoding
    examples: Positive
    """At all the round's hospitals together."""
    pace: Pace
    earlier: dict[int, Cid] = Field(default_factory=dict)
    """The rounds whose updates may still come, with their checkpoints."""
    keeps_each: bool = False
    """The strategy needs every update, and not their sum."""
    screen: Screen | None = None
    measure_on: Cid | None = None
    """The validation set, when the edge is to measure each update's effect."""

    @property
    def number(self) -> int:
        return self.encoding.round


class Opening(Model):
    """An encrypted round's total, for its members to open."""

    assignment: Assignment
    total: Cid
    group: Group
    receipts: list[SignedReceipt]
    """Of the updates that the total is said to hold."""
    score_on: Cid | None
    jury: list[Identifier]
    """Who scores the new model on that set."""
    uploader: Identifier
    call: str
    """New with each coordinator, which has to hear the answers again."""

    @property
    def max_checkpoint(self) -> int:
        """The weights and a strategy's state, with room for the card."""
        return 5 * 4 * self.assignment.encoding.size + _CARD_ROOM


class Scoring(Model):
    """The end of a task: its last checkpoint, to score and to release to the publisher."""

    checkpoint: Cid
    test_set: Cid | None = None
    lineage: dict[Identifier, list[Identifier]] | None = None
    """Asks for scores on held-out patients. Holds the members of each task that the model comes from."""
    jury: list[Identifier] | None = None
    """Who is asked. Default: all."""


class Keys(Model):
    fingerprint: Digest
    scheme_key: Cid
    initial_checkpoint: Cid
    """The only one that is not sealed."""


class Own(Model):
    """What the coordinator holds from one hospital, and for it."""

    report: Digest | None = None
    steps: Count = 0
    counted: Count = 0
    """The round that its last counted update was made for."""
    heard: Count = 0
    """The same of its last update in a closed round, counted or not."""
    is_suspected: bool = False
    envelopes: list[Hex] = Field(default_factory=list)
    wrap_for: dict[Identifier, EnvelopeKey] | None = None
    earlier_envelopes: list[Hex] = Field(default_factory=list)
    """For the one that is to open an inheritance."""
    closes: bool = False


class HospitalView(Model):
    offer: Offer | None = None
    own: Own = Own()
    frozen: Cid | None = None
    roster: Cid | None = None
    evaluation: dict[Identifier, Cid] = Field(default_factory=dict, max_length=2)
    keys: Keys | None = None
    assignment: Assignment | None = None
    opening: Opening | None = None
    scoring: Scoring | None = None
    ended: bool = False

    def contents(self) -> list[str]:
        """The CIDs that its reader may need."""
        assignment, opening, scoring = self.assignment, self.opening, self.scoring
        inherited = self.offer.inheritance.checkpoint if self.offer and self.offer.inheritance else None
        named = [
            *(() if self.ended else (self.frozen, self.roster, self.keys.scheme_key if self.keys else inherited)),
            *(() if self.ended else self.evaluation.values()),
            *((assignment.checkpoint, assignment.measure_on) if assignment else ()),
            *((opening.assignment.checkpoint, opening.total, opening.score_on) if opening else ()),
            *((scoring.checkpoint, scoring.test_set) if scoring else ()),
        ]
        return list(filter(None, named))


class ZoneTask(Model):
    common: HospitalView
    own: dict[Identifier, Own]
    """For each hospital of the zone that the task asks."""
    awaited: list[Member]
    """Those whose sum the coordinator still lacks."""


class ZoneView(Model):
    hospitals: dict[Identifier, Seat]
    tasks: dict[Identifier, ZoneTask]


class About(Model):
    task: Identifier


class Content(Model):
    task: Identifier
    cid: Cid


class AboutRound(Model):
    task: Identifier
    round: Positive


class SealedCheckpoint(AboutRound):
    hospital: Identifier


class Presence(Model):
    connected: frozenset[Identifier] = frozenset()
    round: Count = 0
    delivered: frozenset[Identifier] = frozenset()
    """Whose updates for that round the edge holds."""
    trouble: Reason = ""


class Contact(Model):
    """What an edge has heard of a remote hospital."""

    connected: bool = False
    release: Annotated[str, Field(max_length=32)] | None = None
    certified_until: float | None = None


class Attendance(Model):
    tasks: dict[Identifier, Presence]
    contacts: dict[Identifier, Contact] = Field(default_factory=dict)


class AboutHospital(Model):
    hospital: Identifier


class Spendings(Model):
    tasks: list[Recorded]


class Statement(AboutHospital):
    budgets: Annotated[list[Balance], Field(max_length=MAX_BUDGETS)]


class Statements(Model):
    budgets: dict[Identifier, list[Balance]]
    contacts: dict[Identifier, Contact | None]
    """Of every remote hospital; None until it has joined."""


class Application(Model):
    hospital: Identifier
    public_key: Hex


class Petition(Application):
    """An application, with what the edge found in the caller's certificate."""

    membership: str
    invitation: Hex | None


class Certificate(Model):
    pem: str


class Invocation(Model):
    function: str
    arguments: str


class Returned(Model):
    result: str


def envelopes_in(handovers: Iterable[Handover]) -> dict[str, list[str]]:
    """By their reader."""
    found: dict[str, list[str]] = {}
    for handover in handovers:
        for name, envelope in handover.envelopes.items():
            found.setdefault(name, []).append(envelope)
    return found
