"""Measures what a hospital's update does for the model. Only the edge sees updates one by one."""

import threading

from fedchain.aggregation.checkpoint import Checkpoint
from fedchain.blob import Blob
from fedchain.data.examples import Examples
from fedchain.learning.catalogue import require_fit
from fedchain.learning.frozen import Frozen
from fedchain.learning.network import Scorer
from fedchain.learning.null_effect import Baseline
from fedchain.learning.update_noise import Spread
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
        self._start: tuple[Blob, Baseline] | None = None

    def _baseline(self, checkpoint: Blob) -> Baseline:
        if not self._start or self._start[0] is not checkpoint:
            self._start = checkpoint, Baseline(self._scorer, Checkpoint.unpack(checkpoint).weights)
        return self._start[1]

    def effect(self, checkpoint: Blob, move: Array) -> Effect:
        with self._lock:
            return self._baseline(checkpoint).effect(move)

    def calibrated(self, checkpoint: Blob, effect: Effect, move: Array, spread: Spread, seed: int) -> Effect:
        with self._lock:
            return self._baseline(checkpoint).calibrated(effect, move, spread, seed)
