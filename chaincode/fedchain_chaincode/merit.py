"""What a hospital's updates earn it: a tally, trust, and in the end a payout. All in integers."""

import math
from collections.abc import Sequence

from fedchain_chaincode.records import FULL_TRUST, Round, Settlement, Standing, Submission, Tally, Task, Trust, Weights
from fedchain_chaincode.world import World

MEASURES = tuple(Weights.model_fields)


def next_trust(score: int, rejected: bool) -> int:
    """A rejection takes a quarter. A counted update gives back a twentieth of what is missing."""
    return score * 3 // 4 if rejected else FULL_TRUST - (FULL_TRUST - score) * 19 // 20


def count_round(world: World, closed: Round) -> None:
    counted = set(
        closed.total.members if closed.total and closed.outcome and closed.outcome.verdict == "Committed" else ()
    )
    entries = [
        (signed.receipt, submission)
        for submission in world.under(Submission, closed.task, closed.number)
        for signed in submission.receipts
    ]
    tallies = world.find_all(Tally, [(closed.task, receipt.hospital) for receipt, _ in entries])
    trusts = world.find_all(Trust, [(receipt.hospital,) for receipt, _ in entries])
    for (receipt, submission), tally, trust in zip(entries, tallies, trusts, strict=True):
        assert tally
        hospital, rejected = receipt.hospital, receipt.hospital in submission.rejected
        tally = tally.model_copy(update={"steps": receipt.steps, "spend": receipt.spend})
        if hospital not in counted and not rejected:
            world.put(tally, closed.task, hospital)
            continue
        gains = {"rounds": 1, "examples": receipt.examples, "improvement": submission.improvements.get(hospital, 0)}
        update = {name: getattr(tally, name) + gain for name, gain in ({"rejected": 1} if rejected else gains).items()}
        world.put(tally.model_copy(update=update), closed.task, hospital)
        following = Trust(hospital=hospital, score=next_trust(trust.score if trust else FULL_TRUST, rejected))
        # Tasks share this key, so a write that changes nothing would only make them conflict.
        if following != trust:
            world.put(following, hospital)


def settle(task: Task, standing: Standing, tallies: Sequence[Tally]) -> Settlement:
    """A task that succeeds pays its whole pool. One that does not pays for the rounds that it committed."""
    earned = task.pool if standing.phase == "Succeeded" else task.pool * standing.committed // task.rounds
    # Improvement is cut off at zero only now, so that the privacy noise of single rounds cancels instead of paying.
    values = {measure: {each.hospital: max(0, getattr(each, measure)) for each in tallies} for measure in MEASURES}
    totals = {measure: total for measure in MEASURES if (total := sum(values[measure].values()))}
    weights = {measure: getattr(task.weights, measure) for measure in totals}
    common = math.prod(totals.values())
    claims = {
        each.hospital: sum(weights[name] * values[name][each.hospital] * (common // totals[name]) for name in totals)
        for each in tallies
    }
    payouts = _apportion(earned, claims)
    return Settlement(payouts=payouts, refunded=task.pool - sum(payouts.values()), weights=Weights(**weights))


def _apportion(amount: int, claims: dict[str, int]) -> dict[str, int]:
    """By largest remainder, with ties going by name."""
    whole = sum(claims.values())
    if not whole:
        return dict.fromkeys(claims, 0)
    parts = {name: divmod(amount * claim, whole) for name, claim in claims.items()}
    left = amount - sum(share for share, _ in parts.values())
    lucky = set(sorted(parts, key=lambda name: (-parts[name][1], name))[:left])
    return {name: share + (name in lucky) for name, (share, _) in parts.items()}
