"""The steps of a task. Each happens once; repeating one returns what was recorded, so a retry is harmless."""

from typing import Literal

from fedchain_chaincode import merit, testimony
from fedchain_chaincode.call import Call
from fedchain_chaincode.records import (
    Cid,
    Digest,
    Enrolment,
    Identifier,
    Member,
    Outcome,
    Participation,
    Positive,
    Reason,
    Receipt,
    Round,
    Score,
    Settlement,
    SignedHandover,
    SignedReceipt,
    SignedRelease,
    SignedTesting,
    Standing,
    Submission,
    Tally,
    Task,
    Total,
    UsedInvitation,
)
from fedchain_chaincode.signatures import is_signed_by
from fedchain_chaincode.world import Refused, World, require


def receipt_fault(signed: SignedReceipt, member: Member, task: str, number: int, checkpoint: str) -> str | None:
    """Why a receipt is not this member's for this round, if it is not."""
    receipt = signed.receipt
    stated = receipt.hospital, receipt.task, receipt.round, receipt.checkpoint, receipt.examples
    if stated != (member.hospital, task, number, checkpoint, member.examples):
        return (
            f"the receipt of {member.hospital} is for another hospital, task, round, checkpoint or number of examples"
        )
    if not is_signed_by(member.public_key, receipt, signed.signature):
        return f"the receipt of {member.hospital} does not carry its signature"
    return None


def _origin(world: World, current: Round, late: Receipt) -> Round:
    """The earlier round that an update was made for, if it may still count. Else this one, which it won't fit."""
    is_recent = 0 < current.number - late.round <= world.get(Task, current.task).max_staleness
    is_new = late.round > world.get(Tally, current.task, late.hospital).counted
    return world.get(Round, current.task, late.round) if is_recent and is_new else current


class EnrolHospital(Call[Enrolment]):
    writer = "coordinator"

    enrolment: Enrolment

    def run(self, world: World) -> Enrolment:
        hospital, invitation = self.enrolment.hospital, self.enrolment.invitation
        if world.find(Enrolment, hospital) == self.enrolment:
            return self.enrolment
        require(not world.find(UsedInvitation, invitation), "this invitation has been used: ask for a new one")
        world.put(UsedInvitation(hospital=hospital), invitation)
        return world.put(self.enrolment, hospital)


class CreateTrainingTask(Call[Task]):
    writer = "coordinator"

    task: Task

    def run(self, world: World) -> Task:
        if recorded := world.find(Task, self.task.uid):
            require(recorded == self.task, f"task {self.task.uid} exists, with other terms")
            return recorded
        world.put(Standing(task=self.task.uid, checkpoint=self.task.initial_checkpoint), self.task.uid)
        return world.put(self.task, self.task.uid)


class OpenRound(Call[Round]):
    writer = "coordinator"

    task: Identifier
    number: Positive
    hospitals: dict[Identifier, Identifier]
    newcomers: list[Member]
    cap: Positive | None = None

    def run(self, world: World) -> Round:
        if recorded := world.find(Round, self.task, self.number):
            require(recorded.hospitals == self.hospitals, f"round {self.number} was opened with other hospitals")
            return recorded
        task, standing = world.get(Task, self.task), world.get(Standing, self.task)
        require(standing.phase == "Running", "the task has ended")
        require(standing.opened == standing.closed, f"round {standing.opened} is still open")
        require(self.number == standing.closed + 1, f"the next round is {standing.closed + 1}")
        require(self.number <= task.rounds, f"the task has only {task.rounds} rounds")
        require(len(self.hospitals) >= task.quorum, f"a round needs {task.quorum} hospitals")
        newcomers = {member.hospital: member for member in self.newcomers}
        require(newcomers.keys() <= self.hospitals.keys(), "a newcomer must take part in the round")
        names = sorted(self.hospitals)
        for hospital, known in zip(names, world.find_all(Member, [(self.task, name) for name in names]), strict=True):
            require(known or hospital in newcomers, f"{hospital} is not a member")
            if hospital in newcomers:
                require(not known, f"{hospital} is already a member")
                world.put(newcomers[hospital], self.task, hospital)
                world.put(
                    Tally(task=self.task, hospital=hospital, trial=newcomers[hospital].trial), self.task, hospital
                )
                world.put(Participation(task=self.task), hospital, self.task)
        world.put(standing.model_copy(update={"opened": self.number}), self.task)
        opened = Round(
            task=self.task, number=self.number, checkpoint=standing.checkpoint, hospitals=self.hospitals, cap=self.cap
        )
        return world.put(opened, self.task, self.number)


class ShareKey(Call[list[SignedHandover]]):
    """The first handover fixes the task's key. Later ones pass it to newcomers, and one of another key is dropped."""

    writer = "coordinator"

    signed: SignedHandover

    def run(self, world: World) -> list[SignedHandover]:
        offered = self.signed.handover
        require(world.get(Task, offered.task).min_group, "the task is not encrypted")
        testimony.require_signed(world, offered.task, [(offered.sender, offered, self.signed.signature)])
        readers = world.find_all(Member, [(offered.task, name) for name in offered.envelopes])
        require(all(readers), "an envelope is for a hospital that is not a member")
        recorded = world.under(SignedHandover, offered.task)
        first = recorded[0].handover if recorded else offered
        is_new = all(each.handover != offered for each in recorded)
        if not is_new or (offered.key, offered.scheme_key) != (first.key, first.scheme_key):
            return recorded
        require(world.get(Standing, offered.task).phase == "Running", "the task has ended")
        return [*recorded, world.put(self.signed, offered.task, len(recorded))]


class SubmitModelUpdate(Call[Submission]):
    """Records a zone's receipts. The first submission stands. Zones write different keys, so they never conflict."""

    writer = "edge"

    submission: Submission

    def run(self, world: World) -> Submission:
        offered = self.submission
        require(offered.zone == world.caller.name, f"{world.caller.name} cannot submit for {offered.zone}")
        if recorded := world.find(Submission, offered.task, offered.round, offered.zone):
            return recorded
        current = world.get(Round, offered.task, offered.round)
        require(not current.total and not current.outcome, f"round {offered.round} takes no more updates")
        hospitals = [each.receipt.hospital for each in offered.receipts]
        require(hospitals, "a submission needs a receipt")
        require(len(set(hospitals)) == len(hospitals), "a hospital has two receipts")
        require(offered.rejected.keys() <= set(hospitals), "a rejected hospital has no receipt")
        require(offered.improvements.keys() <= set(offered.accepted()), "only an accepted update has an improvement")
        members = world.find_all(Member, [(offered.task, hospital) for hospital in hospitals])
        for hospital, member, signed in zip(hospitals, members, offered.receipts, strict=True):
            if not member or current.hospitals.get(hospital) != offered.zone:
                raise Refused(f"{hospital} was not picked in {offered.zone}")
            origin = current if signed.receipt.round == offered.round else _origin(world, current, signed.receipt)
            fault = receipt_fault(signed, member, offered.task, origin.number, origin.checkpoint)
            require(not fault, str(fault))
        return world.put(offered, offered.task, offered.round, offered.zone)


class FixTotal(Call[Round]):
    """Fixes a round's one total and its members, before anyone opens it."""

    writer = "coordinator"

    task: Identifier
    number: Positive
    cid: Cid
    zones: list[Identifier]

    def run(self, world: World) -> Round:
        current = world.get(Round, self.task, self.number)
        zones = sorted(set(self.zones))
        submissions = world.find_all(Submission, [(self.task, self.number, zone) for zone in zones])
        require(all(submissions), "there is no submission from one of the zones")
        members = [name for each in submissions if each for name in each.accepted()]
        total = Total(cid=self.cid, zones=zones, members=sorted(members))
        if current.total:
            require(current.total == total, f"round {self.number} already has another total")
            return current
        require(not current.outcome, f"round {self.number} is closed")
        fewest = world.get(Task, self.task).min_group or 1
        require(len(members) >= fewest, f"a total needs at least {fewest} of the updates")
        return world.put(current.model_copy(update={"total": total}), self.task, self.number)


class EvaluateAndAggregate(Call[Standing]):
    """Commits a round, or discards it in favour of the checkpoint that it started from, and counts each one's part."""

    writer = "coordinator"

    task: Identifier
    number: Positive
    outcome: Outcome

    def run(self, world: World) -> Standing:
        current, standing = world.get(Round, self.task, self.number), world.get(Standing, self.task)
        if current.outcome:
            require(current.outcome == self.outcome, f"round {self.number} is closed")
            return standing
        committed = self.outcome.verdict == "Committed"
        if committed:
            require(current.total, f"round {self.number} has no total")
        else:
            starts_again = (
                self.outcome.barred and self.outcome.checkpoint == world.get(Task, self.task).initial_checkpoint
            )
            require(
                starts_again or self.outcome.checkpoint == current.checkpoint,
                "a discarded round keeps the earlier checkpoint",
            )
            require(not self.outcome.validation, "a discarded round has no score")
        if self.outcome.closings or (committed and world.get(Task, self.task).min_group):
            testimony.require_majority(world, current, self.outcome)
        closed = world.put(current.model_copy(update={"outcome": self.outcome}), self.task, self.number)
        merit.count_round(world, closed)
        advance = {
            "closed": self.number,
            "committed": standing.committed + committed,
            "discarded_in_a_row": 0 if committed or self.outcome.barred else standing.discarded_in_a_row + 1,
            "checkpoint": self.outcome.checkpoint,
            "validation": self.outcome.validation or standing.validation,
            "model": self.outcome.model if committed else standing.model,
        }
        if not committed and self.outcome.checkpoint != current.checkpoint:
            advance |= {"validation": None, "model": None}
        return world.put(standing.model_copy(update=advance), self.task)


class FinishTask(Call[Standing]):
    writer = "coordinator"

    task: Identifier
    phase: Literal["Succeeded", "Failed", "Cancelled"]
    model: Digest | None = None
    """Absent only if the store has lost it, or no sealed checkpoint was committed."""
    reason: Reason = ""
    test: Score | None = None
    testings: list[SignedTesting] = []  # noqa: RUF012
    releases: list[SignedRelease] | None = None

    def run(self, world: World) -> Standing:
        task, standing = world.get(Task, self.task), world.get(Standing, self.task)
        ending = {"phase": self.phase, "model": self.model, "reason": self.reason, "test": self.test}
        ended = standing.model_copy(update=ending | {"testings": self.testings, "releases": self.releases})
        if standing.phase != "Running":
            require(standing == ended, "the task has ended")
            return standing
        require(standing.opened == standing.closed, f"round {standing.opened} is still open")
        if task.min_group:
            require(self.model == standing.model, "the model is not the one that the hospitals signed")
            if task.test_set:
                testimony.require_tested(world, ended)
        if self.releases:
            testimony.require_released(world, ended)
        if self.phase == "Succeeded":
            require(self.model, "a task that succeeds has a model")
            require(standing.closed == task.rounds or standing.has_reached_target(task), "the task has rounds left")
        return world.put(ended, self.task)


class DistributeReward(Call[Settlement]):
    """Settles a task that has ended, however it ended."""

    writer = "coordinator"

    task: Identifier

    def run(self, world: World) -> Settlement:
        if recorded := world.find(Settlement, self.task):
            return recorded
        task, standing = world.get(Task, self.task), world.get(Standing, self.task)
        require(standing.phase != "Running", "the task has not ended")
        tallies = world.under(Tally, self.task)
        settlement = merit.settle(task, standing, tallies)
        for tally in tallies:
            world.put(
                tally.model_copy(update={"payout": settlement.payouts[tally.hospital]}), self.task, tally.hospital
            )
        world.put(standing.model_copy(update={"settled": True}), self.task)
        return world.put(settlement, self.task)
