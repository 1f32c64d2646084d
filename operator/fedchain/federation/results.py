"""What users take away from a task, built from the ledger and the store alone."""

import asyncio
from collections import defaultdict
from pathlib import Path
from typing import Literal, Self

from pydantic import ValidationError

from fedchain.aggregation.checkpoint import Checkpoint
from fedchain.api.base import Model
from fedchain.api.privacy import Unit
from fedchain.durable import write_file
from fedchain.errors import FedChainError
from fedchain.federation.messages import Offer
from fedchain.federation.records import Records
from fedchain.learning.scores import Figures
from fedchain.ledger.base import Ledger
from fedchain.store.base import Store
from fedchain_chaincode.queries import GetStanding, ListMembers, ListRounds, ListSubmissions, ListTasks
from fedchain_chaincode.records import Member, Receipt, Task
from fedchain_chaincode.world import Caller

MODEL_FILE = "model.safetensors"
RESULT_FILE = "result.json"


class RoundResult(Model):
    round: int
    verdict: Literal["Committed", "Discarded"]
    accepted: list[str]
    rejected: list[str]
    reasons: list[str]
    checkpoint: str
    seconds: float
    validation: Figures | None


class HospitalResult(Model):
    examples: int
    patients: int
    trial: bool
    steps: int
    epsilon: float | None = None
    delta: float | None = None
    noise_multiplier: float | None = None
    sample_rate: float | None = None
    reward: int = 0

    @classmethod
    def of(cls, member: Member, receipt: Receipt | None) -> Self:
        spend = receipt.spend.model_dump() if receipt and receipt.spend else {}
        return cls(
            examples=member.examples,
            patients=member.patients,
            trial=member.trial,
            steps=receipt.steps if receipt else 0,
            **spend,
        )


class Result(Model):
    version: Literal[1] = 1
    task: str
    uid: str
    phase: Literal["Running", "Succeeded", "Failed"]
    message: str
    model: str
    classes: list[str]
    privacy_unit: Unit | None
    rounds: list[RoundResult]
    hospitals: dict[str, HospitalResult]
    refunded: int = 0
    test: Figures | None


async def gather_result(task: Task, ledger: Ledger, store: Store) -> tuple[Result, bytes]:
    """The result so far, and the newest committed model."""
    standing = await ledger.call(GetStanding(task=task.uid))
    checkpoint = Checkpoint.unpack(await asyncio.to_thread(store.get, standing.checkpoint))
    classes, spec = checkpoint.card.data.classes, Offer.model_validate_json(task.terms).spec
    receipts: dict[str, Receipt] = {}
    rejected: dict[int, dict[str, str]] = defaultdict(dict)
    for submission in await ledger.call(ListSubmissions(task=task.uid)):
        receipts |= {each.receipt.hospital: each.receipt for each in submission.receipts}
        rejected[submission.round] |= submission.rejected
    rounds = [
        RoundResult(
            round=each.number,
            verdict=outcome.verdict,
            accepted=each.total.members if each.total else [],
            rejected=sorted(rejected[each.number]),
            reasons=[
                *filter(None, [outcome.reason]),
                *(f"{name}: {why}" for name, why in rejected[each.number].items()),
            ],
            checkpoint=outcome.checkpoint,
            seconds=outcome.milliseconds / 1000,
            validation=Figures.of(outcome.validation, classes),
        )
        for each in await ledger.call(ListRounds(task=task.uid))
        if (outcome := each.outcome) and each.number <= standing.closed
    ]
    members = await ledger.call(ListMembers(task=task.uid))
    result = Result(
        task=task.name,
        uid=task.uid,
        phase=standing.phase,
        message=standing.reason,
        model=spec.model.name,
        classes=classes,
        privacy_unit=spec.privacy.unit if spec.privacy.enabled else None,
        rounds=rounds,
        hospitals={member.hospital: HospitalResult.of(member, receipts.get(member.hospital)) for member in members},
        test=Figures.of(standing.test, classes),
    )
    return result, checkpoint.export()


async def find_result(records: Records, name: str, uid: str | None) -> tuple[Result, bytes]:
    """Without a UID, of the newest task that had this name."""
    ledger = records.ledger(Caller("reader", "export"))
    tasks = [each for each in await ledger.call(ListTasks()) if each.name == name and uid in (None, each.uid)]
    if not tasks:
        raise FedChainError(f"the ledger holds no task {name}: it has not started, or is another consortium's")
    return await gather_result(max(tasks, key=lambda each: each.started_at), ledger, records.store)


def require_room(folder: Path, uid: str | None) -> None:
    """Refuse a folder that holds another task's model."""
    if any((folder / name).exists() for name in (MODEL_FILE, RESULT_FILE)):
        try:
            if Result.model_validate_json((folder / RESULT_FILE).read_bytes()).uid == uid:
                return
        except (FileNotFoundError, ValidationError):
            pass
        raise FedChainError(f"{folder} holds the model or the result of another task; choose another --out")


def write_result(folder: Path, result: Result, model: bytes) -> None:
    # The result first: it says whose the model is.
    write_file(folder / RESULT_FILE, result.model_dump_json(indent=1).encode() + b"\n")
    write_file(folder / MODEL_FILE, model)
