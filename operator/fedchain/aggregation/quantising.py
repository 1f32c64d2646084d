"""Between updates and the integer codes that are added. It comes after the privacy noise, so it costs no ε."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fedchain.aggregation.checkpoint import PIECE
from fedchain.aggregation.encoding import BLOCK, BadUpdate, Encoding
from fedchain.errors import Withdrawal
from fedchain.tensors import Array

# Training that moves a weight further than this in one round has diverged.
MAX_MOVE = 64
# A block's range is the round's reach, times the root of two to the power of the block's scale.
_FIRST_SCALE, _LEAST_SCALE = -12, -80
_MOST_VOTE = 7
# float32's own error in a norm.
_SLACK = 1.01
# Small enough to stay in the cache.
_SPAN = 1 << 16
# The range, in root mean squares of a block, that loses least to rounding and clipping together.
_RANGES = {8: 4.0, 4: 2.5}


def _length(update: Array) -> float:
    length = float(np.linalg.norm(update))
    if not (length <= MAX_MOVE or (update.min() >= -MAX_MOVE and update.max() <= MAX_MOVE)):
        raise Withdrawal("training diverged; lower training.learningRate")
    return length


def _in_pieces(runs: Iterable[Array]) -> Iterator[Array]:
    """The same values, cut as a checkpoint is."""
    waiting: list[Array] = []
    room = PIECE
    for run in runs:
        while len(run) >= room:
            yield np.concatenate([*waiting, run[:room]]) if waiting else run[:room]
            run, waiting, room = run[room:], [], PIECE
        if len(run):
            waiting.append(run)
            room -= len(run)
    if waiting:
        yield np.concatenate(waiting) if len(waiting) > 1 else waiting[0]


@dataclass
class Mean:
    """It can be read once."""

    pieces: Iterator[Array]
    most_norm: float
    """Each hospital keeps its update within the public bound, so their mean can pass that only by rounding."""
    scales: Array | None
    """For the next round."""
    norm: float = 0
    """Of what `bounded` has given."""

    def whole(self) -> Array:
        return np.concatenate(list(self.pieces))

    def bounded(self) -> Iterator[Array]:
        for piece in self.pieces:
            self.norm = math.hypot(self.norm, np.linalg.norm(piece))
            if self.norm > self.most_norm:
                raise BadUpdate("its norm passes the public bound")
            yield piece


@dataclass(frozen=True)
class Quantiser:
    encoding: Encoding
    scales: Array | None = None
    """From the round's checkpoint."""

    @cached_property
    def _scales(self) -> Array:
        return np.full(self.encoding.blocks, _FIRST_SCALE, np.int32) if self.scales is None else self.scales

    @cached_property
    def _ranges(self) -> Array:
        return np.asarray(np.ldexp(np.where(self._scales % 2, math.sqrt(2), 1), self._scales // 2) * self._move)

    @property
    def _move(self) -> float:
        # A weight that is seldom sent has longer to move.
        return min(self.encoding.reach.move / self.encoding.compression.keep, MAX_MOVE)

    @property
    def most_norm(self) -> float:
        return self.encoding.reach.norm / self.encoding.compression.keep

    @cached_property
    def _chosen(self) -> Array | slice:
        """The weights that this round sends. The rounds take turns over all of them, each spread over the model."""
        size, sent = self.encoding.size, self.encoding.sent
        if sent == size:
            return slice(None)
        stride = next(each for each in range(int(0.618 * size) + 1, 2 * size) if math.gcd(each, size) == 1)
        return (np.arange(sent) + self.encoding.round * sent % size) * stride % size

    @cached_property
    def _block_of(self) -> Array:
        return np.arange(self.encoding.size, dtype=np.int32)[self._chosen] // BLOCK

    @cached_property
    def _steps(self) -> Array | np.float32:
        """What one code is worth, for each weight that is sent."""
        if not self.encoding.compression.bits:
            return np.float32(self._move / self.encoding.limit)
        return np.asarray((self._ranges / self.encoding.limit).astype(np.float32)[self._block_of])

    def codes(self, update: Array, examples: int, residual: Array | None = None) -> tuple[Array, Array | None]:
        """A hospital's weighted codes and, under compression, what they leave out, to add to its next update."""
        encoding, weight = self.encoding, self.encoding.weight(examples) / self.encoding.largest
        length = _length(update)
        owed = update if residual is None else update + residual
        values = owed[self._chosen]
        shrink = self.most_norm / max(
            float(np.linalg.norm(values)) if encoding.compression.is_on else length, self.most_norm
        )
        factors = np.broadcast_to(np.float32(weight * shrink) / self._steps, len(values))
        ceiling = encoding.ceiling([examples])
        codes = np.empty(len(values), np.int32)
        for start in range(0, len(values), _SPAN):
            span = slice(start, start + _SPAN)
            scaled = values[span] * (factors[span])
            codes[span] = np.rint(scaled.clip(-ceiling, ceiling, out=scaled), out=scaled)
            # float32 cannot hold every ceiling, so the clip that counts is the one on integers.
            codes[span].clip(-ceiling, ceiling, out=codes[span])
        if not encoding.compression.is_on:
            return codes, None
        left = owed.copy()
        left[self._chosen] -= np.multiply(codes, self._steps / np.float32(weight), dtype=np.float32)
        return np.concatenate([codes, self._votes(values)]) if encoding.compression.bits else codes, left

    def _votes(self, values: Array) -> Array:
        """By how much this hospital would change each block's scale. Only the sum of the votes is ever opened."""
        assert self.encoding.compression.bits
        counts = np.bincount(self._block_of, minlength=self.encoding.blocks)
        squares = np.bincount(self._block_of, np.square(values), self.encoding.blocks) / counts.clip(min=1)
        wanted = _RANGES[self.encoding.compression.bits] ** 2 * squares + 1e-60
        votes = np.rint(np.log2(wanted / self._ranges**2)).clip(-_MOST_VOTE, _MOST_VOTE)
        return np.asarray(votes * (counts > 0), np.int32)

    def mean(self, codes: Iterable[Array], members: int, examples: int) -> Mean:
        """The weighted mean of the updates in a total. Elementwise, so every machine gets the same bits."""
        encoding, sent = self.encoding, self.encoding.sent
        steps = self._steps * np.float32(encoding.largest / examples)
        most_norm = _SLACK * self.most_norm + members / 2 * math.sqrt(sent * float(np.mean(np.square(steps))))
        if not encoding.compression.is_on:
            return Mean(_in_pieces(np.multiply(each, steps, dtype=np.float32) for each in codes), most_norm, None)
        total, update, scales = np.concatenate(list(codes)), np.zeros(encoding.size, np.float32), None
        update[self._chosen] = np.multiply(total[:sent], steps, dtype=np.float32)
        if encoding.compression.bits:
            if np.abs(total[sent:]).max() > _MOST_VOTE * members:
                raise BadUpdate("it holds more votes on the scales than its members have")
            votes = (2 * total[sent:] + members) // (2 * members)
            scales = (self._scales + votes).clip(_LEAST_SCALE, 0).astype(np.int32)
        return Mean(_in_pieces([update]), most_norm, scales)
