"""A round's fourth step. It is pure, so whoever runs it gets the same bits."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import numpy as np

from fedchain.aggregation.carriers.base import Carrier
from fedchain.aggregation.checkpoint import Checkpoint, Stamp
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


@dataclass(frozen=True)
class Closer:
    total: Blob
    group: Group
    carrier: Carrier[Any]
    strategy: Strategy
    pace: Pace
    noise: NoiseLimit | None = None

    def _stepped(self, pieces: Iterator[Checkpoint], note: Callable[[Array], object]) -> Iterator[Checkpoint]:
        first, group, encoding, is_finite = next(pieces), self.group, self.carrier.encoding, True
        try:
            codes = self.carrier.decode(self.total, group.members)
            mean = Quantiser(encoding, first.scales).mean(codes, group.members, group.examples)
            moves = self.noise.watched(mean.bounded(), encoding.size, group.noise) if self.noise else mean.bounded()
            for move, piece in zip(moves, chain([first], pieces), strict=True):
                following = self.strategy.step(piece, move, group, self.pace)
                is_finite = is_finite and bool(np.isfinite(following.weights).all())
                note(move)
                yield replace(following, weights=following.weights.astype(np.float32, copy=False), scales=mean.scales)
        except BadUpdate as error:
            raise BadUpdate(f"the total is garbage: {error}") from None
        if not is_finite:
            raise BadUpdate("the new weights are not finite")

    def in_memory(self, start: Checkpoint) -> Next | Discard:
        moves: list[Array] = []
        try:
            return Next(Checkpoint.joined(self._stepped(start.pieces(), moves.append)), np.concatenate(moves))
        except BadUpdate as error:
            return Discard(str(error))

    def stored(self, start: Blob, stamp: Stamp) -> Blob | Discard:
        """Without ever holding a whole model."""
        try:
            return Checkpoint.packed(self._stepped(Checkpoint.pieces_in(start), lambda _: None), stamp)
        except BadUpdate as error:
            return Discard(str(error))
