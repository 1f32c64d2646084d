"""Measures what a hospital's update does for the model. Only the edge sees updates one by one."""

import math
import threading
from typing import Any

from fedchain.aggregation.carriers.base import Carrier
from fedchain.aggregation.checkpoint import Checkpoint
from fedchain.aggregation.quantising import Quantiser
from fedchain.blob import Blob
from fedchain.data.examples import Examples
from fedchain.learning.network import Scorer
from fedchain_chaincode.records import MILLION

_MOST = 1000


class Gauge:
    """For one task."""

    def __init__(self, checkpoint: Blob, validation: Blob) -> None:
        self._scorer = Scorer(Checkpoint.unpack(checkpoint.read()).card, Examples.unpack(validation.read()))
        self._lock = threading.Lock()
        self._start: tuple[Blob, Checkpoint, float] | None = None

    def improvement(self, checkpoint: Blob, carrier: Carrier[Any], examples: int, update: Blob) -> int:
        """The fall in validation loss, in millionths, when the update is added at its share of `examples`."""
        with self._lock:
            if not self._start or self._start[0] is not checkpoint:
                opened = Checkpoint.unpack(checkpoint.read())
                self._start = checkpoint, opened, self._scorer.loss(opened.weights)
            _, start, before = self._start
            share = Quantiser(carrier.encoding, start.scales).mean(carrier.decode(update, 1), 1, examples).update
            fall = before - self._scorer.loss(start.weights + share)
        return round(MILLION * (min(max(fall, -_MOST), _MOST) if math.isfinite(fall) else -_MOST))
