"""What the parts say to each other.

Each part follows a view of what is wanted from it now. So after any crash, the next view puts it back to work.
"""

from fractions import Fraction
from typing import Annotated, Literal

from pydantic import Field

from fedchain.api.base import Model
from fedchain.api.task import Phase, TaskSpec
from fedchain.data.schema import Layout
from fedchain.learning.recipe import Recipe
from fedchain.learning.scores import Figures
from fedchain_chaincode.records import Cid, Count, Digest, Hex, Identifier, Member, Positive, Reason, SignedReceipt


class Nothing(Model):
    pass


class DeclaredTask(Model):
    name: Identifier
    spec: TaskSpec
    hospitals: list[Identifier]


class Declaration(Model):
    """A consortium as its resources describe it."""

    zones: dict[Identifier, Identifier] = Field(default_factory=dict)
    """Each hospital's zone."""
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
    needs_evaluation: bool = False
    round: int = 0
    validation: Figures | None = None
    test: Figures | None = None
    epsilon: float | None = None
    checkpoint: Cid | None = None
    started_at: str | None = None


class Progress(Model):
    tasks: dict[Identifier, TaskProgress]


class Publication(Model):
    """One of the publisher's evaluation sets, or why it cannot be read."""

    task: Identifier
    evaluation: Digest
    use: Literal["validation", "test"]
    size: Count
    problem: Reason | None = None


class Offer(Model):
    """What a hospital agrees to."""

    task: Identifier
    spec: TaskSpec
    recipe: Recipe
    classes: list[str] | None


class Acceptance(Model):
    layout: Layout
    examples: Positive
    patients: Positive
    trial: bool


class Decline(Model):
    reason: Reason
    final: bool = False


class Report(Model):
    """A hospital's standing answer to an offer. It holds only what is public or noised."""

    task: Identifier
    offer: Digest
    answer: Acceptance | Decline
    score: list[list[Annotated[int, Field(gt=-(2**40), lt=2**40)]]] | None = None


class Heard(Model):
    """A report, and who the edge found it to be from."""

    hospital: Identifier
    public_key: Hex
    report: Report


class Assignment(Model):
    number: Positive
    checkpoint: Cid
    size: Positive
    """Of an update, in values."""
    examples: Positive
    """At all the round's hospitals together."""
    measure_on: Cid | None = None
    """The validation set, when the edge is to measure each update's improvement."""

    def share(self, examples: int) -> Fraction:
        return Fraction(examples, self.examples)


class Held(Model):
    """What the coordinator holds from one hospital."""

    report: Digest | None = None
    steps: Count = 0


class HospitalView(Model):
    offer: Offer | None = None
    held: Held = Held()
    assignment: Assignment | None = None
    score: Cid | None = None
    """The final checkpoint, when a score on held-out data is wanted."""
    ended: bool = False


class ZoneTask(Model):
    common: HospitalView
    held: dict[Identifier, Held]
    """For each hospital of the zone that the task asks."""
    awaited: list[Member]
    """Those whose sum the coordinator still lacks."""


class ZoneView(Model):
    hospitals: frozenset[Identifier]
    tasks: dict[Identifier, ZoneTask]


class About(Model):
    task: Identifier


class Content(Model):
    task: Identifier
    cid: Cid


class Upload(Model):
    signed: SignedReceipt
    size: Count


class ZoneSum(Model):
    task: Identifier
    round: Positive
    size: Count


class Application(Model):
    hospital: Identifier
    public_key: Hex


class Certificate(Model):
    pem: str


class Invocation(Model):
    function: str
    arguments: str


class Returned(Model):
    result: str
