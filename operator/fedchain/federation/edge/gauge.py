"""Measures what a hospital's update does for the model. Only the edge sees updates one by one."""

import threading

from fedchain.aggregation.checkpoint import Checkpoint
from fedchain.aggregation.screening import effect_of
from fedchain.blob import Blob
from fedchain.data.examples import Examples
from fedchain.learning.catalogue import require_fit
from fedchain.learning.frozen import Frozen
from fedchain.learning.network import Scorer
from fedchain.tensors import Array
from fedchain_chaincode.records import Effect


class Gauge:
    """For one task."""

    def __init__(self, checkpoint: Blob, validation: Blob, frozen: Blob | None) -> None:
        card = Checkpoint.head_of(checkpoint).card
        require_fit(card.model, card.data.format)
        self._scorer = Scorer(card, Examples.unpack(validation.read()), Frozen(frozen))
        self.can_judge = self._scorer.can_judge
        self._lock = threading.Lock()
        self._start: tuple[Blob, Array, Array] | None = None

    def effect(self, checkpoint: Blob, move: Array) -> Effect:
        with self._lock:
            if not self._start or self._start[0] is not checkpoint:
                weights = Checkpoint.unpack(checkpoint).weights
                self._start = checkpoint, weights, self._scorer.errors(weights)
            _, weights, before = self._start
            return effect_of(before, self._scorer.errors(weights + move))
