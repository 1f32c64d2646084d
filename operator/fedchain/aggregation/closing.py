"""A round's fourth step. It is pure, so whoever runs it gets the same bits."""

from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from fedchain.aggregation.checkpoint import Checkpoint
from fedchain.aggregation.encoding import Encoding
from fedchain.aggregation.strategies import STRATEGIES
from fedchain.api.task import StrategySpec


@dataclass(frozen=True)
class Discard:
    reason: str


def close_round(
    checkpoint: Checkpoint, total: bytes, share: Fraction, encoding: Encoding, strategy: StrategySpec
) -> Checkpoint | Discard:
    following = STRATEGIES[strategy.name](checkpoint, encoding.decode(total, share), strategy)
    if not np.isfinite(following.weights).all():
        return Discard("the new weights are not finite")
    return following
