"""`result.json`: a task's history as users read it."""

from collections import Counter, defaultdict
from typing import Literal, Self

from fedchain.api.base import Model
from fedchain.api.privacy import Unit
from fedchain.api.task import Scheme, TaskSpec
from fedchain.audit.history import History, spec_of
from fedchain.learning.scores import Figures, counts_of
from fedchain_chaincode.records import Member, Phase, Receipt, Settlement, Task, Weights

TestedOn = Literal["TestSet", "HeldOut", "TrainingData", "Nothing"]


def _tested_on(history: History, spec: TaskSpec) -> TestedOn | None:
    if history.version == 1 or history.standing.phase != "Succeeded":
        return None
    if spec.evaluation:
        return "TestSet" if history.standing.test else None
    if not history.standing.test:
        return "Nothing"
    # Version 1 drew its held-out patients afresh for each task.
    return "TrainingData" if spec.model.start_from and not history.task.version else "HeldOut"


def _openable_by(history: History, spec: TaskSpec) -> str:
    is_withheld = spec.encryption.publisher_key and history.standing.model and not history.opens_for_publisher
    if is_withheld:
        return "only the member hospitals, as they have released no final model to the publisher"
    return spec.encryption.openable_by


class RoundResult(Model):
    round: int
    verdict: Literal["Committed", "Discarded"]
    accepted: list[str]
    rejected: list[str]
    reasons: list[str]
    capped: list[str]
    """Who counted for fewer examples than it states."""
    checkpoint: str
    seconds: float
    validation: Figures | None


class HospitalResult(Model):
    examples: int
    patients: int
    trial: bool
    steps: int
    counted: int
    """In how many committed rounds."""
    rejected: int
    epsilon: float | None = None
    delta: float | None = None
    noise_multiplier: float | None = None
    sample_rate: float | None = None
    reward: int

    @classmethod
    def of(
        cls, member: Member, receipt: Receipt | None, reward: int, turns: dict[str, int], score_epsilon: float | None
    ) -> Self:
        """Held-out patients bear the final score's whole ε, however few rounds their hospital took part in."""
        spend = receipt.spend.model_dump(exclude={"unit", "planned_steps"}) if receipt and receipt.spend else {}
        if spend and score_epsilon:
            spend["epsilon"] = max(float(spend["epsilon"]), score_epsilon)
        counts = member.model_dump(include={"examples", "patients", "trial"})
        return cls(**counts, **turns, steps=receipt.steps if receipt else 0, **spend, reward=reward)


class RewardsResult(Model):
    pool: int
    weights: Weights
    """Those in force."""
    note: str | None

    @classmethod
    def of(cls, task: Task, settlement: Settlement, measured: bool) -> Self:
        note = None
        if task.weights.improvement and not settlement.weights.improvement:
            cause = (
                "No hospital improved the model"
                if measured
                else "Encryption hides each hospital's improvement"
                if task.min_group
                else "Improvement could not be measured for single hospitals"
            )
            fate = "its weight went to the other measures" if any(settlement.payouts.values()) else "nothing was earned"
            note = f"{cause}, so {fate}."
        return cls(pool=task.pool, weights=settlement.weights, note=note)


class Result(Model):
    version: Literal[1, 2] = 2
    task: str
    uid: str
    phase: Phase
    message: str
    model: str
    started_from: str | None
    classes: list[str]
    privacy_unit: Unit | None
    encryption: Scheme
    openable_by: str
    rounds: list[RoundResult]
    hospitals: dict[str, HospitalResult]
    left_out: dict[str, str]
    rewards: RewardsResult | None
    refunded: int
    test: Figures | None
    confusion: list[list[int]] | None
    """By true and then predicted class, of the test or else the last validation."""
    tested_on: TestedOn | None = None
    left_out_columns: list[str] | None = None
    """Those that identify people, or hold dates or free text."""

    @classmethod
    def of(cls, history: History) -> Self:
        task, standing, settlement, spec = history.task, history.standing, history.settlement, spec_of(history.task)
        classes, members = task.classes, {each.hospital: each for each in history.members}
        receipts: dict[str, Receipt] = {}
        rejected: dict[int, dict[str, str]] = defaultdict(dict)
        for submission in history.submissions:
            receipts |= {each.receipt.hospital: each.receipt for each in submission.receipts}
            rejected[submission.round] |= submission.rejected
        rounds = [
            RoundResult(
                round=each.number,
                verdict=outcome.verdict,
                accepted=each.total.members if each.total else [],
                rejected=sorted(rejected[each.number]),
                reasons=[*filter(None, [outcome.reason]), *map(": ".join, sorted(rejected[each.number].items()))],
                capped=[name for name in each.hospitals if each.weight_of(members[name]) < members[name].examples],
                checkpoint=outcome.checkpoint,
                seconds=outcome.milliseconds / 1000,
                validation=Figures.of(outcome.validation, classes),
            )
            for each in history.rounds
            if (outcome := each.outcome)
        ]
        counted = Counter(name for each in rounds if each.verdict == "Committed" for name in each.accepted)
        refused, final = (
            Counter(name for each in rounds for name in each.rejected),
            standing.test or standing.validation,
        )
        payouts = settlement.payouts if settlement else {}
        score_epsilon = spec.privacy.epsilon if standing.test and standing.test.noised else None
        measured = any(each.improvements for each in history.submissions)
        return cls(
            version=history.version,
            task=task.name,
            uid=task.uid,
            phase=standing.phase,
            message=standing.reason,
            model=spec.model.name,
            started_from=spec.model.start_from,
            classes=classes,
            privacy_unit=spec.privacy.unit if spec.privacy.enabled else None,
            encryption=spec.encryption.scheme,
            openable_by=_openable_by(history, spec),
            rounds=rounds,
            hospitals={
                each.hospital: HospitalResult.of(
                    each,
                    receipts.get(each.hospital),
                    payouts.get(each.hospital, 0),
                    {"counted": counted[each.hospital], "rejected": refused[each.hospital]},
                    score_epsilon,
                )
                for each in history.members
            },
            left_out={
                name: why for each in history.rounds if each.outcome for name, why in each.outcome.barred.items()
            },
            rewards=RewardsResult.of(task, settlement, measured) if settlement and task.pool else None,
            refunded=settlement.refunded if settlement else 0,
            test=Figures.of(standing.test, classes),
            confusion=counts_of(final).tolist() if final else None,
            tested_on=_tested_on(history, spec),
            left_out_columns=task.left_out_columns,
        )
