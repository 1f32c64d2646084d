"""The audit's tables, a page at a time. The REST API and `kubectl fedchain audit` both print these."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from pydantic import Field

from fedchain.api.base import Model
from fedchain.audit.history import find_task
from fedchain.learning.scores import accuracy_of
from fedchain.ledger.base import Ledger
from fedchain_chaincode import queries as q
from fedchain_chaincode.records import FULL_TRUST, MILLION, Identifier, Page, Phase, Positive, Score, Tally


class Paging(Model):
    after: q.Cursor = ""
    """The `next` of the page before."""
    limit: int = Field(default=100, ge=1, le=q.MAX_PAGE)
    """The most rows in a page."""

    def page(self) -> dict[str, Any]:
        return {"after": self.after, "limit": self.limit}


class OfTask(Paging):
    task: Identifier
    """A UID, or a name, which means the newest task that had it."""

    async def page_of_task(self, ledger: Ledger) -> dict[str, Any]:
        return self.page() | {"task": (await find_task(ledger, self.task)).uid}


class OfHospital(Paging):
    hospital: Identifier


class OfContributions(OfTask):
    round: Positive | None = None
    hospital: Identifier | None = None


class TaskRow(Model):
    name: str
    uid: str
    phase: Phase
    started_at: str
    round: int
    rounds: int
    accuracy: float | None
    pool: int
    refunded: int | None


class RoundRow(Model):
    round: int
    verdict: str
    picked: int
    counted: int
    seconds: float | None
    accuracy: float | None
    reason: str


class ContributionRow(Model):
    round: int
    hospital: str
    zone: str
    examples: int
    epsilon: float | None
    improvement: float | None
    """The fall in validation loss."""
    rejected: str | None
    update: str
    """Its SHA-256."""


class TrustRow(Model):
    hospital: str
    trust: float


class RewardRow(Model):
    task: str
    hospital: str
    rounds: int
    examples: int
    """Added up over the rounds."""
    improvement: float
    rejected: int
    reward: int | None
    """Absent until the task is settled."""


class LineageRow(Model):
    round: int
    parent: str
    total: str
    checkpoint: str


def _accuracy(score: Score | None) -> float | None:
    accuracy = accuracy_of(score)
    return None if accuracy is None else round(accuracy, 4)


def _rows[Item](page: Page[Item], row: Callable[[Item], Model | None]) -> Page[Any]:
    return Page(items=list(filter(None, map(row, page.items))), next=page.next)


async def _tasks(ledger: Ledger, asked: Paging) -> Page[Any]:
    page, rows = await ledger.call(q.ListTasks(**asked.page())), {}
    for task in page.items:
        standing = await ledger.call(q.GetStanding(task=task.uid))
        settlement = await ledger.call(q.FindSettlement(task=task.uid)) if standing.settled else None
        rows[task.uid] = TaskRow(
            **task.model_dump(include={"name", "uid", "started_at", "rounds", "pool"}),
            phase=standing.phase,
            round=standing.closed,
            accuracy=_accuracy(standing.test or standing.validation),
            refunded=settlement.refunded if settlement else None,
        )
    return _rows(page, lambda task: rows[task.uid])


async def _rounds(ledger: Ledger, asked: OfTask) -> Page[Any]:
    return _rows(
        await ledger.call(q.ListRounds(**await asked.page_of_task(ledger))),
        lambda each: RoundRow(
            round=each.number,
            verdict=each.outcome.verdict if each.outcome else "Open",
            picked=len(each.hospitals),
            counted=len(each.total.members) if each.total else 0,
            seconds=each.outcome.milliseconds / 1000 if each.outcome else None,
            accuracy=_accuracy(each.outcome.validation if each.outcome else None),
            reason=each.outcome.reason if each.outcome else "",
        ),
    )


async def _contributions(ledger: Ledger, asked: OfContributions) -> Page[Any]:
    query = q.ListContributions(**await asked.page_of_task(ledger), round=asked.round, hospital=asked.hospital)
    return _rows(
        await ledger.call(query),
        lambda each: ContributionRow(
            **each.receipt.model_dump(include={"round", "hospital", "examples", "update"}),
            zone=each.zone,
            epsilon=float(each.receipt.spend.epsilon) if each.receipt.spend else None,
            improvement=None if each.improvement is None else each.improvement / MILLION,
            rejected=each.rejected,
        ),
    )


async def _trust(ledger: Ledger, asked: Paging) -> Page[Any]:
    page = await ledger.call(q.ListTrust(**asked.page()))
    return _rows(page, lambda each: TrustRow(hospital=each.hospital, trust=each.score / FULL_TRUST))


def _reward(tally: Tally) -> RewardRow:
    counts = tally.model_dump(include={"task", "hospital", "rounds", "examples", "rejected"})
    return RewardRow(**counts, improvement=tally.improvement / MILLION, reward=tally.payout)


async def _rewards(ledger: Ledger, asked: OfTask) -> Page[Any]:
    return _rows(await ledger.call(q.ListTallies(**await asked.page_of_task(ledger))), _reward)


async def _earnings(ledger: Ledger, asked: OfHospital) -> Page[Any]:
    return _rows(await ledger.call(q.ListHospitalTallies(**asked.page(), hospital=asked.hospital)), _reward)


async def _lineage(ledger: Ledger, asked: OfTask) -> Page[Any]:
    return _rows(
        await ledger.call(q.ListRounds(**await asked.page_of_task(ledger))),
        lambda each: (
            LineageRow(
                round=each.number, parent=each.checkpoint, total=each.total.cid, checkpoint=each.outcome.checkpoint
            )
            if each.total and each.outcome and each.outcome.verdict == "Committed"
            else None
        ),
    )


@dataclass(frozen=True)
class Table:
    path: str
    summary: str
    request: type[Paging]
    row: type[Model]
    read: Callable[[Ledger, Any], Awaitable[Page[Any]]]

    async def whole(self, ledger: Ledger, filters: dict[str, Any]) -> list[Model]:
        rows, after = [], ""
        while True:
            page = await self.read(ledger, self.request.model_validate(filters | {"after": after, "limit": q.MAX_PAGE}))
            rows += page.items
            if not page.next:
                return rows
            after = page.next


TABLES = {
    "tasks": Table("/v1/tasks", "Every task that has started.", Paging, TaskRow, _tasks),
    "rounds": Table("/v1/tasks/{task}/rounds", "A task's rounds.", OfTask, RoundRow, _rounds),
    "contributions": Table(
        "/v1/tasks/{task}/contributions",
        "Each update that a hospital signed for.",
        OfContributions,
        ContributionRow,
        _contributions,
    ),
    "lineage": Table("/v1/tasks/{task}/lineage", "The chain of checkpoints, by CID.", OfTask, LineageRow, _lineage),
    "rewards": Table(
        "/v1/tasks/{task}/rewards", "Each hospital's part in a task, and its pay.", OfTask, RewardRow, _rewards
    ),
    "earnings": Table(
        "/v1/hospitals/{hospital}/rewards",
        "One hospital's part and pay in each task.",
        OfHospital,
        RewardRow,
        _earnings,
    ),
    "trust": Table("/v1/trust", "Each hospital's trust, from 0 to 1.", Paging, TrustRow, _trust),
}
