"""The TrainingTask resource."""

import math
from collections.abc import Iterable
from typing import Annotated, Literal

from pydantic import Field
from pydantic.alias_generators import to_camel

from fedchain.api.base import Model, Name, PlugInName, Rule, Text, built_in_or_own
from fedchain.api.hospital import Dataset, HospitalClient
from fedchain.api.privacy import Privacy
from fedchain.api.resource import Resource
from fedchain.api.selector import Selector
from fedchain.api.source import Place, Source
from fedchain.api.status import Column, Status, condition_column

MAX_CLASSES = 1000
MAX_HOSPITALS = 100_000
Scheme = Literal["BFV", "CKKS", "None"]
BUILT_IN_MODELS = ["ecg", "cnn", "linear", "mlp"]
STRATEGY_NAMES = [
    "FedAvg",
    "FedAvgM",
    "FedOpt",
    "FedYogi",
    "FedProx",
    "FedNova",
    "SCAFFOLD",
    "TrimmedMean",
    "Median",
    "MultiKrum",
]
Phase = Literal["Pending", "Running", "Suspended", "Succeeded", "Failed", "Cancelled"]
ENDINGS = ("Succeeded", "Failed", "Cancelled")


class ModelSpec(Model):
    name: PlugInName
    """`ecg`, `cnn`, `linear` or `mlp`; an installed model of your own; or one of timm's, such as `resnet50`."""
    train: Literal["Head", "LastBlocks", "All"] | None = None
    """How much of a timm model learns. Default: Head."""
    blocks: Annotated[int, Field(ge=1, le=1000)] | None = None
    """How many stages `LastBlocks` trains. Default: 1."""
    weights: Place | None = None
    """A folder with a timm model's `model.safetensors`. Default: the coordinator downloads it from Hugging Face."""
    image_size: Annotated[int, Field(ge=16, le=2048)] | None = None
    """Pictures are resized to squares of this side. Default: 64 for the built-in models, and otherwise 224."""
    start_from: Name | None = None
    """The name or UID of an earlier task of the consortium, with the same model, whose result this one starts from."""

    rules = (
        Rule(
            f"!(self.name in {BUILT_IN_MODELS}) || !(has(self.train) || has(self.weights))",
            "train and weights apply only to timm's models",
        ),
        Rule("!has(self.blocks) || (has(self.train) && self.train == 'LastBlocks')", "blocks needs train: LastBlocks"),
        Rule("!(has(self.weights) && has(self.startFrom))", "set either weights or startFrom"),
    )

    @property
    def side(self) -> int:
        return self.image_size or (64 if self.name in BUILT_IN_MODELS else 224)

    def is_like(self, other: ModelSpec) -> bool:
        """Whether the weights of one fit the other."""
        ours, theirs = ((each.name, each.train or "Head", each.blocks or 1, each.side) for each in (self, other))
        return ours == theirs


Steps = Annotated[int, Field(ge=1, le=10_000)]
Epochs = Annotated[float, Field(gt=0, le=100)]
BatchSize = Annotated[int, Field(ge=1, le=1_000_000)]
Rate = Annotated[float, Field(gt=0, le=1000)]
ClipNorm = Annotated[float, Field(ge=0.001, le=1000)]


class Training(Model):
    """Each field overrides the model's own default."""

    local_steps: Steps | None = None
    """Steps that each hospital takes in a round."""
    local_epochs: Epochs | None = None
    """In place of `localSteps`: expected passes over its data, so that a larger hospital takes more steps."""
    batch_size: BatchSize | None = None
    """Expected patients, or under `unit: Example` or with privacy off, examples, in a step."""
    learning_rate: Rate | None = None
    """In the first round. It falls in a straight line over the rounds."""
    clip_norm: ClipNorm | None = None
    """The bound on one patient's, or one example's, gradient."""

    rules = (Rule("!(has(self.localSteps) && has(self.localEpochs))", "set either localSteps or localEpochs"),)


_ADAPTIVE = ["FedOpt", "FedYogi"]
_STRATEGY_FIELDS = {
    "momentum": ["FedAvgM"],
    "optimizer": ["FedOpt"],
    **dict.fromkeys(["serverLearningRate", "beta1", "beta2", "tau"], _ADAPTIVE),
    "mu": ["FedProx"],
    "trim": ["TrimmedMean"],
    "faulty": ["MultiKrum"],
}


class StrategySpec(Model):
    name: PlugInName = "FedAvgM"
    """One of those in the page on training, or an installed strategy, whose name has a dot."""
    momentum: Annotated[float, Field(ge=0, lt=1)] | None = None
    """FedAvgM's share of the last round's movement that is kept. Default: 0.7."""
    optimizer: Literal["Adam", "Adagrad"] | None = None
    """FedOpt's. Default: Adam."""
    server_learning_rate: Annotated[float, Field(ge=1e-9, le=64)] | None = None
    """For FedOpt and FedYogi: about how far a weight moves in a round. Default: the model's own."""
    beta1: Annotated[float, Field(ge=0, lt=1)] | None = None
    """For FedOpt and FedYogi. Default: 0.7."""
    beta2: Annotated[float, Field(gt=0, lt=1)] | None = None
    """For FedOpt and FedYogi. Default: 0.99."""
    tau: Annotated[float, Field(ge=1e-12, le=64)] | None = None
    """For FedOpt and FedYogi. Default: three tenths of the server's learning rate."""
    mu: Annotated[float, Field(ge=0, le=1000)] | None = None
    """FedProx's. Default: 0.01."""
    trim: Annotated[float, Field(gt=0, lt=0.5)] | None = None
    """The share of the hospitals that TrimmedMean leaves out at each end. Default: 0.3."""
    faulty: Annotated[int, Field(ge=0, le=MAX_HOSPITALS)] | None = None
    """How many of n updates MultiKrum leaves out. Default, and at most: (n - 3) / 2."""

    rules = (
        built_in_or_own("name", STRATEGY_NAMES),
        *(
            Rule(f"self.name in {names} || !has(self.{field})", f"{field} applies only to {' and '.join(names)}")
            for field, names in _STRATEGY_FIELDS.items()
        ),
    )


class Asynchronous(Model):
    """A round closes once enough updates are in. A slower hospital's joins a later round, at a lower weight."""

    buffer: Annotated[int, Field(ge=1, le=MAX_HOSPITALS)] | None = None
    """How many updates close a round. Default: three quarters of its hospitals, and at least `quorum`."""
    max_staleness: int = Field(default=20, ge=1, le=1000)
    """An update that is more rounds late than this is dropped. One that is s late counts 1 / √(1 + s)."""


class Screening(Model):
    enabled: bool = True
    """Whether updates, or encrypted totals, are judged by their effect, and their senders left out."""
    trust_counts: bool = False
    """Weigh hospitals by the sizes that they state, however uneven."""


class Encryption(Model):
    scheme: Scheme = "BFV"
    """With `None`, the edge sees each hospital's (differentially private) update, and the coordinator the model."""
    min_group: int = Field(default=3, ge=2, le=MAX_HOSPITALS)
    """The fewest updates in a total that hospitals open. With 2, each can work out the other's."""
    publisher_key: Annotated[str, Field(pattern="^[A-Za-z0-9+/]{43}=$", max_length=44)] | None = None
    """What `fedchain keygen` prints. It opens the final model alone. Without it, only the member hospitals can."""

    rules = (Rule("self.scheme != 'None' || !has(self.publisherKey)", "publisherKey applies only with encryption"),)

    @property
    def is_on(self) -> bool:
        return self.scheme != "None"

    def reveals_no_more_than(self, earlier: Encryption) -> bool:
        return self.is_on and self.publisher_key in (None, earlier.publisher_key)

    @property
    def openable_by(self) -> str:
        if not self.is_on:
            return "anyone who can read the store, as the task is not encrypted"
        if self.publisher_key:
            return "the member hospitals, and whoever holds the publisher's key"
        return "only the member hospitals, as the task has no encryption.publisherKey"


class Compression(Model):
    """What an update leaves out stays at the hospital, and is added to its next one."""

    bits: Literal[8, 4] | None = None
    """For each weight. Default: full precision."""
    keep: float = Field(default=1.0, ge=0.01, le=1)
    """The share of the weights that each round sends, in turns."""

    @property
    def is_on(self) -> bool:
        return bool(self.bits) or self.keep < 1


class RewardWeights(Model):
    """Only their ratios matter. A measure that tells nothing leaves its part to the others."""

    examples: int = Field(default=40, ge=0, le=1_000_000)
    """Examples in accepted updates."""
    improvement: int = Field(default=40, ge=0, le=1_000_000)
    """The fall in validation errors that a hospital's updates caused. Needs a validation set, and no encryption."""
    rounds: int = Field(default=20, ge=0, le=1_000_000)
    """Committed rounds taken part in."""

    rules = (Rule("self.examples + self.improvement + self.rounds > 0", "at least one weight must be above zero"),)


class Rewards(Model):
    pool: int = Field(ge=0, le=10**15)
    """Whole units, in whatever the consortium has agreed that they stand for."""
    weights: RewardWeights = RewardWeights()


class Evaluation(Model):
    """The publisher's own non-private data, which is sent to the coordinator and, under encryption, the hospitals."""

    validation: Source | None = None
    """Scored after every round; also gives a Table's scaling."""
    test: Source | None = None
    """Checked before the task starts, and scored once, at the end."""

    rules = (Rule("has(self.validation) || has(self.test)", "evaluation needs a validation set or a test set"),)

    def sources(self) -> dict[str, Source]:
        return {use: source for use, source in (("validation", self.validation), ("test", self.test)) if source}


class TaskSpec(Model):
    consortium: Name
    dataset: Name
    """Every hospital of the consortium that offers this dataset is asked."""
    hospital_selector: Selector | None = None
    """Narrows the hospitals by their labels."""
    min_hospitals: Annotated[int, Field(ge=1, le=MAX_HOSPITALS)] | None = None
    """How many must accept before the task starts. Default: all that are selected."""
    quorum: Annotated[int, Field(ge=1, le=MAX_HOSPITALS)] | None = None
    """How many a round needs. Default: `encryption.minGroup` or, unencrypted, `minHospitals` up to 3."""
    deadline_seconds: int = Field(default=3600, ge=1, le=7 * 86400)
    """How long each step of a round waits for a hospital. One that is not connected gets at most 20 seconds."""
    fraction: float = Field(default=1.0, ge=0.0001, le=1)
    """The share of the hospitals that each round picks, and at least `quorum`. Those picked least often go first."""
    asynchronous: Asynchronous | None = None
    screening: Screening = Screening()
    model: ModelSpec
    classes: Annotated[list[Text], Field(min_length=2, max_length=MAX_CLASSES)] | None = None
    """Those of a Table or of pictures. Default: those in the evaluation data. Quote `"N"`, `"No"` and numbers."""
    rounds: int = Field(default=40, ge=1, le=100_000)
    target_accuracy: Annotated[float, Field(gt=0, le=1)] | None = None
    """Ends the task, as a success, after the first round that reaches it on the validation set."""
    training: Training = Training()
    strategy: StrategySpec = StrategySpec()
    privacy: Privacy = Privacy()
    encryption: Encryption = Encryption()
    compression: Compression = Compression()
    rewards: Rewards | None = None
    evaluation: Evaluation | None = None
    """Without it, each hospital releases one noised score on its held-out patients at the end."""
    seed: int = Field(default=0, ge=0, le=2**31 - 1)
    """Fixes the initial weights and, with privacy off, the batches. Never the privacy noise."""
    attempt: Annotated[int, Field(ge=1, le=2**31 - 1)] | None = None
    """A task whose name and spec have finished before shows that result. Set or raise this to train again."""
    suspend: bool = False
    """Pauses the task. The only field that can change once the task has started."""

    rules = (
        Rule(
            "!has(self.targetAccuracy) || (has(self.evaluation) && has(self.evaluation.validation))",
            "targetAccuracy needs evaluation.validation",
        ),
        Rule(
            "!has(self.rewards) || self.rewards.weights.examples + self.rewards.weights.rounds > 0"
            " || (has(self.evaluation) && has(self.evaluation.validation) && self.encryption.scheme == 'None')",
            "rewards that follow improvement alone need evaluation.validation and encryption.scheme: None",
        ),
        Rule(
            "self.encryption.scheme == 'None' || !(self.strategy.name in ['Median', 'TrimmedMean', 'MultiKrum'])",
            "Median, TrimmedMean and MultiKrum compare single updates, which encryption hides: "
            "choose a strategy that needs only the sum, such as FedAvgM, or set encryption.scheme: None",
        ),
        Rule(
            "self.encryption.scheme == 'None' || !has(self.quorum) || self.quorum >= self.encryption.minGroup",
            "quorum cannot be below encryption.minGroup",
        ),
        Rule(
            "double(self.rounds) * double(self.compression.keep) >= 0.999",
            "compression.keep is so small that some weights would never be sent: raise it, or the rounds",
        ),
        Rule(
            "!has(self.asynchronous) || self.encryption.scheme == 'None'",
            "asynchronous weighs single updates, which encryption hides: remove it, or set encryption.scheme: None",
        ),
        Rule(
            "!(has(self.asynchronous) || self.strategy.name == 'SCAFFOLD')"
            " || (!has(self.compression.bits) && double(self.compression.keep) == 1.0)",
            "neither asynchronous nor SCAFFOLD works with compression",
        ),
        Rule(
            "!has(self.asynchronous) || (self.strategy.name != 'SCAFFOLD' && double(self.fraction) == 1.0)",
            "asynchronous works with neither SCAFFOLD nor a fraction",
        ),
        Rule("self.privacy.enabled || !has(self.training.clipNorm)", "training.clipNorm applies only with privacy"),
    )

    def publications(self) -> dict[str, Place]:
        """What the publisher reads and gives to the coordinator, by its use."""
        weights = {"weights": self.model.weights} if self.model.weights else {}
        return {**(self.evaluation.sources() if self.evaluation else {}), **weights}

    def needed_to_start(self, selected: int) -> int:
        return max(self.min_hospitals or selected, self.needed_in_a_round(selected))

    def needed_in_a_round(self, selected: int) -> int:
        if self.encryption.is_on:
            return self.quorum or self.encryption.min_group
        return self.quorum or max(1, min(3, self.min_hospitals or selected))

    def picks(self, present: int, quorum: int) -> int:
        return min(present, max(quorum, math.ceil(round(self.fraction * present, 6))))

    def turns(self, selected: int) -> int:
        """The most rounds that one hospital takes part in, with room for a fifth of the others to drop out."""
        if not self.privacy.enabled:
            return self.rounds
        present = self.needed_to_start(selected)
        share = self.picks(present, self.needed_in_a_round(selected)) / present
        return min(self.rounds, math.ceil(1.25 * share * self.rounds) + 1)

    def fixed(self) -> TaskSpec:
        """The part that is settled when the task starts."""
        return self.model_copy(update={"suspend": False})


class TaskStatus(Status):
    phase: Phase | None = None
    round: int | None = None
    """Rounds finished."""
    accuracy: float | None = None
    """On the validation set while the task runs, and on the test data at the end."""
    macro_f1: float | None = None
    recall: dict[str, float] | None = None
    epsilon: float | None = None
    """The most that any hospital has spent on this task."""
    checkpoint: str | None = None
    """The CID of the newest committed checkpoint."""
    started_at: str | None = None
    """When the first round opened."""
    openable_by: str | None = None
    """Who can open the model."""
    result_of: str | None = None
    """The UID under which the ledger holds this result, if a task of this name and spec had already finished."""


def _fixed_once_started(field: str) -> Rule:
    new, old = f"self.spec.{field}", f"oldSelf.spec.{field}"
    same = f"has({new}) == has({old}) && (!has({new}) || {new} == {old})"
    return Rule(
        f"!has(oldSelf.status) || !has(oldSelf.status.startedAt) || ({same})",
        f"spec.{field} cannot change once the task has started",
    )


class TrainingTask(Resource):
    """One model, trained by the hospitals of a consortium."""

    plural = "trainingtasks"
    short_name = "task"
    columns = (
        Column("Phase", ".status.phase"),
        Column("Round", ".status.round", "integer"),
        Column("Rounds", ".spec.rounds", "integer"),
        Column("Accuracy", ".status.accuracy", "number"),
        Column("Epsilon", ".status.epsilon", "number"),
        condition_column("Reason", "Progressing", "reason"),
        condition_column("Message", "Progressing", "message", wide=True),
    )
    rules = (
        *Resource.rules,
        *(_fixed_once_started(to_camel(field)) for field in TaskSpec.model_fields if field != "suspend"),
    )

    spec: TaskSpec
    status: TaskStatus | None = None

    @property
    def has_ended(self) -> bool:
        return bool(self.status and self.status.phase in ENDINGS)

    def dataset_at(self, hospital: HospitalClient) -> Dataset:
        """For a hospital that the task asks, and that is not remote."""
        dataset = hospital.dataset(self.spec.dataset)
        assert dataset
        return dataset

    def asks(self, hospitals: Iterable[HospitalClient]) -> list[HospitalClient]:
        """Those of the hospitals that offer the task's dataset and match its selector."""
        selector = self.spec.hospital_selector or Selector()
        return [each for each in hospitals if each.offers(self.spec.dataset) and selector.matches(each.metadata.labels)]
