"""Measures what a hospital's update does for the model. Only the edge sees updates one by one."""

import math
import threading
from fractions import Fraction

from fedchain.aggregation.checkpoint import Checkpoint
from fedchain.aggregation.encoding import Encoding
from fedchain.data.examples import Examples
from fedchain.learning.network import Scorer
from fedchain_chaincode.records import MILLION

_MOST = 1000


class Gauge:
    """For one task."""

    def __init__(self, checkpoint: bytes, validation: bytes) -> None:
        self._scorer = Scorer(Checkpoint.unpack(checkpoint).card, Examples.unpack(validation))
        self._lock = threading.Lock()
        self._start: tuple[bytes, Checkpoint, float] | None = None

    def improvement(self, checkpoint: bytes, encoding: Encoding, update: bytes) -> int:
        """The fall in validation loss, in millionths, when the update is added at its weight in the round."""
        with self._lock:
            if not self._start or self._start[0] != checkpoint:
                opened = Checkpoint.unpack(checkpoint)
                self._start = checkpoint, opened, self._scorer.loss(opened.weights)
            _, start, before = self._start
            fall = before - self._scorer.loss(start.weights + encoding.decode(update, Fraction(1)))
        return round(MILLION * (min(max(fall, -_MOST), _MOST) if math.isfinite(fall) else -_MOST))
