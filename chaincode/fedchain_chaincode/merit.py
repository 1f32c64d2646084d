"""What a hospital's updates earn it: a tally, trust, and in the end a payout. All in integers."""

import math
from collections.abc import Sequence

from fedchain_chaincode.records import (
    FULL_TRUST,
    Receipt,
    Round,
    Settlement,
    Standing,
    Submission,
    Tally,
    Task,
    Trust,
    Weights,
)
from fedchain_chaincode.world import Refused, World

MEASURES = tuple(Weights.model_fields)


def next_trust(score: int, rejected: bool) -> int:
    """A rejection takes a quarter. A counted update gives back a twentieth of what is missing."""
    return score * 3 // 4 if rejected else FULL_TRUST - (FULL_TRUST - score) * 19 // 20


def _tallied(tally: Tally, closed: Round, receipt: Receipt, submission: Submission, is_counted: bool) -> Tally:
    gains = {"rejected": int(receipt.hospital in submission.rejected)}
    if is_counted:
        gains |= {
            "rounds": 1,
            "examples": closed.weight_of(receipt),
            "improvement": submission.improvements.get(receipt.hospital, 0),
        }
    newest = {"steps": receipt.steps, "spend": receipt.spend, "counted": receipt.round if is_counted else tally.counted}
    return tally.model_copy(update=newest | {name: getattr(tally, name) + gain for name, gain in gains.items()})


def count_round(world: World, closed: Round) -> None:
    assert closed.outcome
    counted = set(closed.total.members if closed.total and closed.outcome.verdict == "Committed" else ())
    submissions = world.under(Submission, closed.task, closed.number)
    entries = {each.receipt.hospital: (each.receipt, one) for one in submissions for each in one.receipts}
    names = sorted(entries.keys() | closed.outcome.barred.keys())
    tallies, trusts = (
        world.find_all(Tally, [(closed.task, name) for name in names]),
        world.find_all(Trust, [(name,) for name in names]),
    )
    for name, tally, trust in zip(names, tallies, trusts, strict=True):
        if not tally:
            raise Refused(f"{name} is not a member")
        score = trust.score if trust else FULL_TRUST
        if name in entries:
            tally = _tallied(tally, closed, *entries[name], name in counted)
            submission = entries[name][1]
            # Privacy noise alone gets an honest update doubted.
            if name in counted or (name in submission.rejected and name not in submission.doubted):
                score = next_trust(score, name not in counted)
        if name in closed.outcome.barred:
            tally, score = tally.model_copy(update={"barred": True}), score // 2
        world.put(tally, closed.task, name)
        # Tasks share this key, so a write that changes nothing would only make them conflict.
        if (following := Trust(hospital=name, score=score)) != trust:
            world.put(following, name)


def settle(task: Task, standing: Standing, tallies: Sequence[Tally]) -> Settlement:
    """A task that succeeds pays its whole pool. One that does not pays for the rounds that it committed."""
    earned = task.pool if standing.phase == "Succeeded" else task.pool * standing.committed // task.rounds
    # Improvement is cut off at zero only now, so that the privacy noise of single rounds cancels instead of paying.
    values = {
        measure: {each.hospital: 0 if each.barred else max(0, getattr(each, measure)) for each in tallies}
        for measure in MEASURES
    }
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
