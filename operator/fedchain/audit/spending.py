"""What a ledger shows of one hospital's privacy spend, for the hospital to check its own record against."""

from fedchain.api.base import Model
from fedchain.api.privacy import Privacy
from fedchain.audit.history import spec_of
from fedchain.ledger.base import Ledger
from fedchain_chaincode import queries
from fedchain_chaincode.records import Count, Identifier, Spend, Tally
from fedchain_chaincode.world import Refused


class Recorded(Model):
    uid: Identifier
    name: Identifier
    ended: bool = False
    mislaid: bool = False
    """Its ledger is no longer where it was."""
    steps: Count = 0
    spend: Spend | None = None
    score: Privacy | None = None
    """Set if the task ends with a noised score."""


async def recorded_for(ledger: Ledger, hospital: str) -> list[Recorded]:
    """Its tasks on private data."""
    tallies = await ledger.all(queries.ListHospitalTallies(hospital=hospital))
    return [await _recorded(ledger, each) for each in tallies if not each.trial]


async def _recorded(ledger: Ledger, tally: Tally) -> Recorded:
    uid, steps, spend = tally.task, tally.steps, tally.spend
    task, standing = await ledger.call(queries.FindTask(task=uid)), await ledger.call(queries.GetStanding(task=uid))
    if not task:
        raise Refused(f"there is no task {uid}")
    if standing.opened > standing.closed:
        for each in await ledger.all(
            queries.ListContributions(task=uid, round=standing.opened, hospital=tally.hospital)
        ):
            steps, spend = each.receipt.steps, each.receipt.spend
    spec = spec_of(task)
    return Recorded(
        uid=uid,
        name=task.name,
        ended=standing.phase != "Running",
        steps=steps,
        spend=spend,
        score=spec.privacy if spec.privacy.enabled and not spec.evaluation else None,
    )
