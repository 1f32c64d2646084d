"""Everything that the ledger holds about one task."""

import json
from typing import Literal, Self

from fedchain.api.task import TaskSpec
from fedchain.errors import FedChainError
from fedchain.ledger.base import Ledger
from fedchain_chaincode import queries
from fedchain_chaincode.records import Member, Record, Round, Settlement, SignedHandover, Standing, Submission, Task


class History(Record):
    version: Literal[1] = 1
    task: Task
    standing: Standing
    members: list[Member]
    handovers: list[SignedHandover]
    rounds: list[Round]
    submissions: list[Submission]
    settlement: Settlement | None = None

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


def spec_of(task: Task) -> TaskSpec:
    return TaskSpec.model_validate(json.loads(task.terms)["spec"])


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
