"""A model between rounds, and as users take it away."""

import hashlib
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Literal, Self

import numpy as np
import safetensors.numpy
from pydantic import Field
from safetensors import SafetensorError

from fedchain import tensors
from fedchain.api.base import Model
from fedchain.api.task import ModelSpec
from fedchain.blob import Blob, framed
from fedchain.data.ranges import Range
from fedchain.data.schema import Schema
from fedchain.errors import FedChainError
from fedchain.tensors import Array

# So many weights are stored, and closed, together.
PIECE = 1 << 18
_LONGEST_FRAME = 64 << 20


class Scaling(Model):
    """Each input's mean and spread in the validation set."""

    mean: list[float]
    spread: list[float]


class Card(Model):
    """All that is needed to rebuild a model and feed it raw data."""

    version: Literal[1, 2] = Field(default=1, exclude_if=lambda version: version == 1)
    """Of the exported model. The ledger holds that file's hash, so a task keeps the version that it began with."""
    model: ModelSpec
    data: Schema
    scaling: Scaling | None = None
    vocabulary: dict[str, dict[str, float]] = {}  # noqa: RUF012
    """A Table's categories in the validation set, by column, with the number that stands for each."""
    flagged: list[str] = []  # noqa: RUF012
    """The columns that had gaps there."""
    ranges: dict[str, Range] = Field(default={}, exclude_if=lambda ranges: not ranges)
    """Of a Table's columns, in the evaluation data."""
    frozen: str | None = None
    """The CID of the weights that do not train."""
    embedding: int | None = None
    """How many features a frozen backbone gives its head."""
    offsets: list[float] = []  # noqa: RUF012
    """Added to the classes' scores when predicting, and not when training."""
    shapes: list[tuple[str, list[int]]] = []  # noqa: RUF012
    """The named tensors, in the order in which they lie in the flat weights."""

    @property
    def size(self) -> int:
        return sum(math.prod(shape) for _, shape in self.shapes)


class Stamp(Model):
    """Makes stored content one task's own, so that letting it go cannot take it from another."""

    task: str
    round: int


class _Header(Model):
    card: Card
    stamp: Stamp


@dataclass(frozen=True)
class Checkpoint:
    card: Card
    weights: Array
    state: dict[str, Array] = field(default_factory=dict)
    """The strategy's own, each with a value for every weight."""
    scales: Array | None = None
    """Of compressed updates."""

    def piece(self, span: slice) -> Self:
        return replace(self, weights=self.weights[span], state={name: each[span] for name, each in self.state.items()})

    def pieces(self) -> Iterator[Self]:
        return (self.piece(slice(start, start + PIECE)) for start in range(0, len(self.weights), PIECE))

    @classmethod
    def joined(cls, pieces: Iterable[Self]) -> Self:
        rest = iter(pieces)
        first = next(rest)
        if len(first.weights) == (size := first.card.size):
            return next(rest, first)
        state = {name: np.empty(size, each.dtype) for name, each in first.state.items()}
        whole = replace(first, weights=np.empty(size, np.float32), state=state)
        for room, piece in zip(whole.pieces(), chain([first], rest), strict=True):
            room.weights[:] = piece.weights
            for name, each in room.state.items():
                each[:] = piece.state[name]
        return whole

    @staticmethod
    def packed(pieces: Iterable[Checkpoint], stamp: Stamp) -> Blob:
        """A frame with the card and the scales, and one for each piece, so that nobody need hold all of it."""

        def frames() -> Iterator[bytes]:
            for place, piece in enumerate(pieces):
                if not place:
                    scales = {} if piece.scales is None else {"scales": piece.scales}
                    yield tensors.pack(scales, _Header(card=piece.card, stamp=stamp))
                # The library orders the tensors by type and name, so the same content gives the same CID.
                yield safetensors.numpy.save({"weights": piece.weights, **piece.state})

        return Blob.of(framed(frames()))

    def pack(self, stamp: Stamp) -> Blob:
        return self.packed(self.pieces(), stamp)

    @classmethod
    def pieces_in(cls, content: Blob) -> Iterator[Self]:
        try:
            frames = content.frames(_LONGEST_FRAME)
            first, header = tensors.unpack(next(frames, b""), _Header, "the checkpoint")
            for start, frame in zip(range(0, size := header.card.size, PIECE), frames, strict=True):
                arrays = safetensors.numpy.load(frame)
                if any(each.shape != (min(PIECE, size - start),) for each in arrays.values()):
                    raise ValueError
                yield cls(header.card, arrays.pop("weights"), arrays, first.get("scales"))
        except SafetensorError, KeyError, ValueError:
            raise FedChainError("the checkpoint is damaged, or is not FedChain's") from None

    @classmethod
    def head_of(cls, content: Blob) -> Self:
        """For its card and its scales."""
        return next(cls.pieces_in(content))

    @classmethod
    def unpack(cls, content: Blob) -> Self:
        return cls.joined(cls.pieces_in(content))

    def export(self) -> bytes:
        """`model.safetensors`: a PyTorch state dict, with the card in its metadata."""
        ends = np.cumsum([math.prod(shape) for _, shape in self.card.shapes])
        parts = zip(self.card.shapes, np.split(self.weights, ends[:-1]), strict=True)
        return tensors.pack({name: part.reshape(shape) for (name, shape), part in parts}, self.card)

    def model_digest(self) -> str:
        return hashlib.sha256(self.export()).hexdigest()

    @classmethod
    def from_export(cls, content: bytes, what: str) -> Self:
        arrays, card = tensors.unpack(content, Card, what)
        if {name: list(each.shape) for name, each in arrays.items()} != dict(card.shapes):
            raise FedChainError(f"{what} is damaged: its tensors are not those that it describes")
        return cls(card, np.concatenate([arrays[name].ravel() for name, _ in card.shapes]))
