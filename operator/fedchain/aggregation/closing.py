"""A round's fourth step. It is pure, so whoever runs it gets the same bits."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fedchain.aggregation.carriers.base import Carrier
from fedchain.aggregation.checkpoint import Checkpoint
from fedchain.aggregation.encoding import BadUpdate, Group
from fedchain.aggregation.quantising import Quantiser
from fedchain.aggregation.screening import NoiseLimit
from fedchain.aggregation.strategies.base import Pace, Strategy
from fedchain.blob import Blob
from fedchain.tensors import Array


@dataclass(frozen=True)
class Discard:
    reason: str


@dataclass(frozen=True)
class Next:
    checkpoint: Checkpoint
    mean: Array


def close_round(
    checkpoint: Checkpoint,
    total: Blob,
    group: Group,
    carrier: Carrier[Any],
    strategy: Strategy,
    pace: Pace,
    noise: NoiseLimit | None = None,
) -> Next | Discard:
    quantiser = Quantiser(carrier.encoding, checkpoint.scales)
    try:
        mean = quantiser.mean(carrier.decode(total, group.members), group.members, group.examples)
        mean.bounded()
    except BadUpdate as error:
        return Discard(f"the total is garbage: {error}")
    if noise and (fault := noise.fault(mean.update, group.noise)):
        return Discard(f"the total is garbage: {fault}")
    following = strategy.step(checkpoint, mean.update, group, pace)
    if not np.isfinite(following.weights).all():
        return Discard("the new weights are not finite")
    return Next(replace(following, scales=mean.scales), mean.update)
