"""A hospital's part in closing an encrypted round."""

from dataclasses import dataclass

from fedchain.aggregation.checkpoint import Checkpoint, Stamp
from fedchain.aggregation.closing import Closer, Discard
from fedchain.aggregation.screening import looks_harmful
from fedchain.aggregation.strategies import strategy_for
from fedchain.blob import Blob
from fedchain.federation.hospital.keys import Keyring
from fedchain.federation.messages import Assignment, Offer, Opening
from fedchain.learning.network import Scorer
from fedchain.learning.null_effect import Baseline
from fedchain.store.cid import cid_of
from fedchain.tensors import Array
from fedchain_chaincode.records import Closing, Effect


@dataclass(frozen=True)
class Closed:
    closing: Closing
    checkpoint: Checkpoint
    """What the next round starts from, if the majority agrees."""
    sealed: Blob | None
    is_juror: bool


def _effect(scorer: Scorer | None, assignment: Assignment, start: Checkpoint, mean: Array) -> Effect | None:
    """Of the total alone: momentum would add earlier rounds' part."""
    if not (scorer and scorer.can_judge and (screen := assignment.screen)):
        return None
    baseline = Baseline(scorer, start.weights)
    effect = baseline.effect(mean)
    if screen.total_spread and (screen.needs_noise or looks_harmful(effect)):
        return baseline.calibrated(effect, mean, screen.total_spread, assignment.number)
    return effect


def close(
    name: str, offer: Offer, keyring: Keyring, opening: Opening, start: Checkpoint, total: Blob, scorer: Scorer | None
) -> Closed:
    assignment = opening.assignment
    about = {"task": offer.task, "round": assignment.number, "hospital": name, "total": opening.total}
    carrier, noise = keyring.carrier(assignment.encoding), assignment.screen.noise if assignment.screen else None
    strategy = strategy_for(offer.spec.strategy)
    closed = Closer(total, opening.group, carrier, strategy, assignment.pace, noise).in_memory(start)
    if isinstance(closed, Discard):
        verdict = {"verdict": "Discarded", "checkpoint": assignment.checkpoint, "reason": closed.reason}
        return Closed(Closing.model_validate(about | verdict), start, None, bool(scorer))
    assert keyring.key
    following = closed.checkpoint
    content = following.pack(Stamp(task=offer.task, round=assignment.number))
    sealed = keyring.key.seal(content)
    found = {
        "verdict": "Committed",
        "checkpoint": cid_of(sealed),
        "model": following.model_digest(),
        "effect": _effect(scorer, assignment, start, closed.mean),
        "validation": scorer.score(following.weights) if scorer else None,
    }
    return Closed(Closing.model_validate(about | found), following, sealed, bool(scorer))
