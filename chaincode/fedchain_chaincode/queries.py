"""Reading the ledger. Lists come a page at a time."""

from collections.abc import Iterable
from typing import Annotated

from pydantic import Field

from fedchain_chaincode.call import Call
from fedchain_chaincode.records import (
    Contribution,
    Enrolment,
    Identifier,
    Member,
    Page,
    Participation,
    Positive,
    Round,
    Settlement,
    SignedHandover,
    Standing,
    Submission,
    Tally,
    Task,
    Trust,
)
from fedchain_chaincode.world import World, place

MAX_PAGE = 500
Cursor = Annotated[str, Field(pattern="^[-a-z0-9/]*$", max_length=256)]
# Bounds the work of one call, however large its records or however few of them match.
_MAX_RECEIPTS = 5000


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


class FindSubmission(Call[Submission | None]):
    task: Identifier
    number: Positive
    zone: Identifier

    def run(self, world: World) -> Submission | None:
        return world.find(Submission, self.task, self.number, self.zone)


class FindSettlement(Call[Settlement | None]):
    task: Identifier

    def run(self, world: World) -> Settlement | None:
        return world.find(Settlement, self.task)


class Listing[Item](Call[Page[Item]]):
    """A page may be short, or even empty, and still have a next."""

    after: Cursor = ""
    limit: int = Field(default=MAX_PAGE, ge=1, le=MAX_PAGE)

    def _page(self, entries: Iterable[tuple[str, Item | None]]) -> Page[Item]:
        """From entries in the order of their cursors. None stands for one that was looked at and does not match."""
        items: list[Item] = []
        work, last = 0, self.after
        for cursor, item in entries:
            if cursor == self.after:
                continue
            if len(items) == self.limit or work >= _MAX_RECEIPTS:
                return Page(items=items, next=last)
            work += (
                len(item.receipts)
                if isinstance(item, Submission)
                else len(item.hospitals)
                if isinstance(item, Round)
                else 1
            )
            items += [] if item is None else [item]
            last = cursor
        return Page(items=items)


class ListTasks(Listing[Task]):
    def run(self, world: World) -> Page[Task]:
        return self._page(world.scan(Task, start=self.after))


class ListStandings(Listing[Standing]):
    def run(self, world: World) -> Page[Standing]:
        return self._page(world.scan(Standing, start=self.after))


class ListTrust(Listing[Trust]):
    def run(self, world: World) -> Page[Trust]:
        return self._page(world.scan(Trust, start=self.after))


class ListMembers(Listing[Member]):
    task: Identifier

    def run(self, world: World) -> Page[Member]:
        return self._page(world.scan(Member, self.task, start=self.after))


class ListHandovers(Listing[SignedHandover]):
    task: Identifier

    def run(self, world: World) -> Page[SignedHandover]:
        return self._page(world.scan(SignedHandover, self.task, start=self.after))


class ListRounds(Listing[Round]):
    task: Identifier

    def run(self, world: World) -> Page[Round]:
        return self._page(world.scan(Round, self.task, start=self.after))


class ListSubmissions(Listing[Submission]):
    task: Identifier

    def run(self, world: World) -> Page[Submission]:
        return self._page(world.scan(Submission, self.task, start=self.after))


class ListTallies(Listing[Tally]):
    task: Identifier

    def run(self, world: World) -> Page[Tally]:
        return self._page(world.scan(Tally, self.task, start=self.after))


class ListHospitalTallies(Listing[Tally]):
    hospital: Identifier

    def run(self, world: World) -> Page[Tally]:
        tasks = world.scan(Participation, self.hospital, start=self.after)
        return self._page((task, world.get(Tally, task, self.hospital)) for task, _ in tasks)


class ListEnrolments(Listing[Enrolment]):
    def run(self, world: World) -> Page[Enrolment]:
        return self._page(world.scan(Enrolment, start=self.after))


class ListContributions(Listing[Contribution]):
    task: Identifier
    round: Positive | None = None
    hospital: Identifier | None = None

    def run(self, world: World) -> Page[Contribution]:
        return self._page(self._entries(world))

    def _entries(self, world: World) -> Iterable[tuple[str, Contribution | None]]:
        resume = self.after.rpartition("/")[0]
        for key, submission in world.scan(Submission, self.task, start=resume or place(self.round or 0)):
            if self.round not in (None, submission.round):
                return
            for number, signed in enumerate(submission.receipts):
                cursor, name = place(key, number), signed.receipt.hospital
                if key != resume or cursor > self.after:
                    found = {
                        "rejected": submission.rejected.get(name),
                        "improvement": submission.improvements.get(name),
                    }
                    wanted = self.hospital in (None, name)
                    yield (
                        cursor,
                        Contribution(zone=submission.zone, receipt=signed.receipt, **found) if wanted else None,
                    )
