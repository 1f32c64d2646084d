"""What the ledger holds. There are no floats, whose text could differ between endorsers."""

import json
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
Count = Annotated[int, Field(ge=0, lt=2**53)]
Positive = Annotated[int, Field(ge=1, lt=2**53)]
Reason = Annotated[str, Field(max_length=4096)]


class Record(BaseModel):
    model_config = ConfigDict(
        alias_generator=to_camel,
        validate_by_name=True,
        serialize_by_alias=True,
        extra="forbid",
        frozen=True,
        use_attribute_docstrings=True,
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


class Task(Record):
    uid: Identifier
    name: Identifier
    terms: str
    """What the hospitals accepted, as JSON that the contract does not read."""
    rounds: Positive
    min_hospitals: Positive
    initial_checkpoint: Cid
    validation_set: Cid | None = None
    test_set: Cid | None = None
    started_at: Annotated[str, Field(max_length=40)]


class Standing(Record):
    """How far a task has come."""

    phase: Literal["Running", "Succeeded", "Failed"] = "Running"
    checkpoint: Cid
    opened: Count = 0
    closed: Count = 0
    validation: Score | None = None
    test: Score | None = None
    reason: Reason = ""


class Member(Record):
    """A hospital in a task. Its key and its weight are fixed when it first takes part."""

    hospital: Identifier
    public_key: Hex
    examples: Positive
    patients: Positive
    trial: bool


class Spend(Record):
    """A hospital's privacy spend on a task so far."""

    epsilon: Decimal
    delta: Decimal
    noise_multiplier: Decimal
    sample_rate: Decimal


class Receipt(Record):
    """A hospital's statement of one update."""

    task: Identifier
    round: Positive
    hospital: Identifier
    checkpoint: Cid
    update: Digest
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
    sum: Digest

    def accepted(self) -> list[str]:
        return [each.receipt.hospital for each in self.receipts if each.receipt.hospital not in self.rejected]


class Total(Record):
    cid: Cid
    zones: list[Identifier]
    members: list[Identifier]


class Outcome(Record):
    verdict: Literal["Committed", "Discarded"]
    checkpoint: Cid
    """What the next round starts from."""
    reason: Reason = ""
    validation: Score | None = None
    milliseconds: Count


class Round(Record):
    task: Identifier
    number: Positive
    checkpoint: Cid
    hospitals: dict[Identifier, Identifier]
    """The zone of each hospital that was picked."""
    total: Total | None = None
    outcome: Outcome | None = None
