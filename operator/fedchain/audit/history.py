"""Everything that the ledger holds about one task."""

import json
from collections.abc import Callable
from typing import Any, Literal, Self

from fedchain.api.task import TaskSpec
from fedchain.errors import FedChainError
from fedchain.ledger.base import Ledger
from fedchain_chaincode import queries
from fedchain_chaincode.records import Member, Record, Round, Settlement, SignedHandover, Standing, Submission, Task


class History(Record):
    version: Literal[1, 2] = 2
    """The seal covers it, and the result beside it must have the same."""
    task: Task
    standing: Standing
    members: list[Member]
    handovers: list[SignedHandover]
    rounds: list[Round]
    submissions: list[Submission]
    settlement: Settlement | None = None

    @property
    def opens_for_publisher(self) -> bool:
        return bool(self.standing.releases or any(each.handover.publisher for each in self.handovers))

    @classmethod
    async def read(cls, ledger: Ledger, task: Task, standing: Standing) -> Self:
        """As far as the standing goes, although the task may have gone on since."""
        uid = task.uid
        return cls(
            task=task,
            standing=standing,
            rounds=[each for each in await ledger.all(queries.ListRounds(task=uid)) if each.number <= standing.closed],
            submissions=[
                each for each in await ledger.all(queries.ListSubmissions(task=uid)) if each.round <= standing.closed
            ],
            handovers=await ledger.all(queries.ListHandovers(task=uid)),
            members=await ledger.all(queries.ListMembers(task=uid)),
            settlement=await ledger.call(queries.FindSettlement(task=uid)) if standing.settled else None,
        )


def spec_fields_of(task: Task) -> Any:
    """As the release that started the task wrote them."""
    return _read_terms(task, lambda: json.loads(task.terms)["spec"])


def spec_of(task: Task) -> TaskSpec:
    return _read_terms(task, lambda: TaskSpec.model_validate(spec_fields_of(task)))


def _read_terms[T](task: Task, read: Callable[[], T]) -> T:
    try:
        return read()
    except ValueError, KeyError:
        raise FedChainError(
            f"the ledger's terms of the task {task.name} are damaged, or from a later FedChain"
        ) from None


class UnknownTask(FedChainError):
    pass


async def find_task(ledger: Ledger, name_or_uid: str) -> Task:
    """By name, the newest that had it."""
    if task := await ledger.call(queries.FindTask(task=name_or_uid)):
        return task
    tasks = [each for each in await ledger.all(queries.ListTasks()) if each.name == name_or_uid]
    if not tasks:
        raise UnknownTask(f"the ledger holds no task {name_or_uid}: it has not started, or is another consortium's")
    return max(tasks, key=lambda each: each.started_at)
