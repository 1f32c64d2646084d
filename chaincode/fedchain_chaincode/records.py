"""What the ledger holds. There are no floats, whose text could differ between endorsers."""

import json
from collections.abc import Iterable
from fractions import Fraction
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field
from pydantic.alias_generators import to_camel

FORMAT_VERSION = 1

# Identifiers become parts of keys, so none may hold the separator.
Identifier = Annotated[str, Field(pattern="^[a-z0-9][-a-z0-9]*$", max_length=63)]
Cid = Annotated[str, Field(pattern="^b[a-z2-7]{58}$")]
Digest = Annotated[str, Field(pattern="^[0-9a-f]{64}$")]
Decimal = Annotated[str, Field(pattern=r"^[0-9]+(\.[0-9]+)?(e[-+]?[0-9]{1,2})?$", max_length=32)]
Hex = Annotated[str, Field(pattern="^([0-9a-f]{2})+$", max_length=512)]
EnvelopeKey = Annotated[str, Field(pattern="^[A-Za-z0-9+/]{43}=$", max_length=44)]
Count = Annotated[int, Field(ge=0, lt=2**53)]
Positive = Annotated[int, Field(ge=1, lt=2**53)]
Reason = Annotated[str, Field(max_length=4096)]
Phase = Literal["Running", "Succeeded", "Failed", "Cancelled"]

MILLION = 10**6
FULL_TRUST = 1000


class Record(BaseModel):
    model_config = ConfigDict(
        alias_generator=to_camel,
        validate_by_name=True,
        serialize_by_alias=True,
        extra="forbid",
        frozen=True,
        defer_build=True,
    )

    def canonical(self) -> bytes:
        """The one spelling that is stored and signed."""
        return json.dumps(
            self.model_dump(mode="json", exclude_none=True), sort_keys=True, separators=(",", ":")
        ).encode()


class Score(Record):
    confusion: list[list[int]]
    """Counts by true class, then by predicted class."""
    noised: bool = False

    def accuracy(self) -> Fraction:
        right = sum(count for true, row in enumerate(self.confusion) for count in row[true : true + 1])
        return Fraction(right, max(1, sum(map(sum, self.confusion))))

    def fits(self, classes: int) -> bool:
        return [len(row) for row in self.confusion] == [classes] * classes and all(
            abs(count) < 2**40 for row in self.confusion for count in row
        )

    def is_exact(self, classes: int) -> bool:
        return self.fits(classes) and not self.noised and min(map(min, self.confusion)) >= 0


def median_score(scores: Iterable[Score | None]) -> Score | None:
    """Of two in the middle the lower, and none of a lone one, so that no one hospital can raise it."""
    ranked = sorted(filter(None, scores), key=lambda each: (each.accuracy(), each.confusion, each.noised))
    return ranked[(len(ranked) - 1) // 2] if len(ranked) > 1 else None


class Fall(Record):
    """In millionths."""

    mean: Annotated[int, Field(gt=-(2**32), lt=2**32)] = 0
    standard_error: Annotated[int, Field(ge=0, lt=2**32)] = 0
    """From sampling the validation set."""
    noise: Annotated[int, Field(ge=0, lt=2**32)] | None = None
    """How far an honest update's randomness moves the mean. It is measured only where a decision may rest on it."""


class Effect(Record):
    """How far a move lowers the model's chance of a wrong answer on the validation set."""

    plain: Fall = Fall()
    calibrated: Fall = Fall()
    """Leaving out what it does by favouring whole classes."""
    loss: Fall = Fall()
    """The same for the cross-entropy, which goes on rising where answers are wrong already."""


class Weights(Record):
    """How much of the pool follows each measure of a hospital's part."""

    examples: Count = 0
    improvement: Count = 0
    rounds: Count = 0


class Task(Record):
    version: Literal[2] | None = None
    """Version 1 has none."""
    uid: Identifier
    name: Identifier
    terms: str
    """What the hospitals accepted, as JSON that the contract does not read."""
    defaulted: list[str] | None = None
    """The fields of its spec that were at the release's defaults."""
    parent: Identifier | None = None
    """The task whose model it starts from."""
    left_out_columns: list[str] | None = None
    rounds: Positive
    quorum: Positive
    min_group: Positive | None = None
    """Set when the task is encrypted, and so its rounds are closed by the hospitals."""
    classes: list[str]
    max_staleness: Count = 0
    """How many rounds late an update may be."""
    initial_checkpoint: Cid
    target_accuracy: Count | None = None
    """On the validation set, in millionths."""
    pool: Count = 0
    weights: Weights = Weights()
    validation_set: Cid | None = None
    test_set: Cid | None = None
    started_at: Annotated[str, Field(max_length=40)]


class Testing(Record):
    """A hospital's score of an encrypted task's final model on the test set."""

    task: Identifier
    hospital: Identifier
    checkpoint: Cid
    score: Score


class SignedTesting(Record):
    testing: Testing
    signature: Hex


class Release(Record):
    """A member's envelope, for the publisher, of the key that opens an ended task's last checkpoint alone."""

    task: Identifier
    hospital: Identifier
    checkpoint: Cid
    envelope: Hex


class SignedRelease(Record):
    release: Release
    signature: Hex


class Standing(Record):
    """How far a task has come."""

    task: Identifier
    phase: Phase = "Running"
    checkpoint: Cid
    opened: Count = 0
    closed: Count = 0
    committed: Count = 0
    discarded_in_a_row: Count = 0
    validation: Score | None = None
    test: Score | None = None
    testings: list[SignedTesting] = Field(default_factory=list)
    releases: list[SignedRelease] | None = None
    reason: Reason = ""
    model: Digest | None = None
    """Of `model.safetensors`: after each round if the task is encrypted, and otherwise at the end."""
    settled: bool = False

    def has_reached_target(self, task: Task) -> bool:
        return bool(
            task.target_accuracy and self.validation and self.validation.accuracy() * MILLION >= task.target_accuracy
        )


class Member(Record):
    """A hospital in a task. Its key and its weight are fixed when it first takes part."""

    hospital: Identifier
    public_key: Hex
    envelope_key: EnvelopeKey
    examples: Positive
    patients: Positive
    trial: bool


class Handover(Record):
    """A member's envelopes of the task's key, which only their readers can open."""

    task: Identifier
    sender: Identifier
    key: Digest
    """Its fingerprint."""
    scheme_key: Cid
    """The homomorphic scheme's secret key, sealed with it."""
    terms: Digest | None = None
    """Of the offer that the sender accepted, which all who take the key must have too. Release 0.1 signed none."""
    envelopes: dict[Identifier, Hex]
    publisher: Hex | None = None
    """Only in tasks that release 0.1 started, which gave the publisher the task's key."""


class SignedHandover(Record):
    handover: Handover
    signature: Hex


class Spend(Record):
    """A hospital's privacy spend on a task so far."""

    epsilon: Decimal
    delta: Decimal
    noise_multiplier: Decimal
    sample_rate: Decimal
    planned_steps: Count = 0
    unit: Literal["Patient", "Example"] | None = None
    """None where every patient has one example."""


class Receipt(Record):
    """A hospital's statement of one update."""

    task: Identifier
    round: Positive
    hospital: Identifier
    checkpoint: Cid
    update: Digest
    examples: Positive
    steps: Positive
    """Taken in this task so far."""
    spend: Spend | None = None


class SignedReceipt(Record):
    receipt: Receipt
    signature: Hex


class Submission(Record):
    """One zone's part of a round."""

    task: Identifier
    round: Positive
    zone: Identifier
    receipts: list[SignedReceipt]
    rejected: dict[Identifier, Reason] = Field(default_factory=dict)
    """Those of the receipts whose updates are not in the sum, and why."""
    improvements: dict[Identifier, Annotated[int, Field(gt=-(2**32), lt=2**32)]] = Field(default_factory=dict)
    """How far each one's part of the sum lowers the chance of an error, in millionths, by the edge's measure."""
    conduct: dict[Identifier, Annotated[int, Field(gt=-(2**32), lt=2**32)]] = Field(default_factory=dict)
    """The same as screening judges it, and for rejected updates too."""
    lengths: dict[Identifier, Count] = Field(default_factory=dict)
    doubted: list[Identifier] = Field(default_factory=list)
    """Those of the rejected that had no fault of form."""
    sum: Digest

    def accepted(self) -> list[str]:
        return [each.receipt.hospital for each in self.receipts if each.receipt.hospital not in self.rejected]


class Total(Record):
    cid: Cid
    zones: list[Identifier]
    members: list[Identifier]


class Conclusion(Record):
    verdict: Literal["Committed", "Discarded"]
    checkpoint: Cid
    """What the next round starts from."""
    reason: Reason = ""
    model: Digest | None = None
    """Of the model inside a sealed checkpoint."""

    def conclusion(self) -> Conclusion:
        """The part that all honest hospitals reach to the bit. Their scores can differ with their processors."""
        return Conclusion(verdict=self.verdict, checkpoint=self.checkpoint, reason=self.reason, model=self.model)


class Closing(Conclusion):
    """What a hospital made of an encrypted round's total."""

    task: Identifier
    round: Positive
    hospital: Identifier
    total: Cid
    validation: Score | None = None
    effect: Effect | None = None


class SignedClosing(Record):
    closing: Closing
    signature: Hex


class Outcome(Conclusion):
    validation: Score | None = None
    closings: list[SignedClosing] = Field(default_factory=list)
    effect: Effect | None = None
    """Of an encrypted total."""
    barred: dict[Identifier, Reason] = Field(default_factory=dict)
    """Who is left out of the task from now on, and why."""
    milliseconds: Count = 0


class Round(Record):
    task: Identifier
    number: Positive
    checkpoint: Cid
    hospitals: dict[Identifier, Identifier]
    """The zone of each hospital that was picked."""
    cap: Positive | None = None
    """The most examples that any of them counts for."""
    total: Total | None = None
    outcome: Outcome | None = None

    def weight_of(self, member: Member | Receipt) -> int:
        return min(member.examples, self.cap or member.examples)


class Tally(Record):
    """A hospital's part in a task so far. Only updates in committed rounds count."""

    task: Identifier
    hospital: Identifier
    trial: bool = False
    steps: Count = 0
    """With the spend, from its newest receipt, whether or not that counted."""
    spend: Spend | None = None
    rounds: Count = 0
    examples: Count = 0
    improvement: int = 0
    rejected: Count = 0
    counted: Count = 0
    """The round that its last counted update was made for."""
    barred: bool = False
    payout: Count | None = None


class Participation(Record):
    """Lets a hospital's tasks be found."""

    task: Identifier


class Trust(Record):
    """Over all of a consortium's tasks."""

    hospital: Identifier
    score: Count = FULL_TRUST


class Settlement(Record):
    payouts: dict[Identifier, Count]
    refunded: Count
    weights: Weights
    """Those in force: zero for a measure that told nothing, whose part went to the others."""


class Enrolment(Record):
    """The one key of a hospital on its own premises."""

    hospital: Identifier
    membership: Annotated[str, Field(max_length=64)]
    public_key: Hex
    invitation: Hex
    """The serial number of the one that it came with."""


class UsedInvitation(Record):
    hospital: Identifier


class Contribution(Record):
    """One hospital's entry in a submission."""

    zone: Identifier
    receipt: Receipt
    rejected: Reason | None = None
    improvement: int | None = None


class Page[Item](Record):
    items: list[Item]
    next: str | None = None
    """Pass it as `after` for the next page."""
