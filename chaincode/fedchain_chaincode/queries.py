"""Reading the ledger."""

from fedchain_chaincode.call import Call
from fedchain_chaincode.records import Identifier, Member, Positive, Round, Standing, Submission, Task
from fedchain_chaincode.world import World


class FindTask(Call[Task | None]):
    task: Identifier

    def run(self, world: World) -> Task | None:
        return world.find(Task, self.task)


class GetStanding(Call[Standing]):
    task: Identifier

    def run(self, world: World) -> Standing:
        return world.get(Standing, self.task)


class GetRound(Call[Round]):
    task: Identifier
    number: Positive

    def run(self, world: World) -> Round:
        return world.get(Round, self.task, self.number)


class GetSubmission(Call[Submission]):
    task: Identifier
    number: Positive
    zone: Identifier

    def run(self, world: World) -> Submission:
        return world.get(Submission, self.task, self.number, self.zone)


class ListTasks(Call[list[Task]]):
    def run(self, world: World) -> list[Task]:
        return world.under(Task)


class ListMembers(Call[list[Member]]):
    task: Identifier

    def run(self, world: World) -> list[Member]:
        return world.under(Member, self.task)


class ListRounds(Call[list[Round]]):
    task: Identifier

    def run(self, world: World) -> list[Round]:
        return world.under(Round, self.task)


class ListSubmissions(Call[list[Submission]]):
    task: Identifier

    def run(self, world: World) -> list[Submission]:
        return world.under(Submission, self.task)
