"""A model between rounds, and as users take it away."""

import hashlib
import math
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from fedchain import tensors
from fedchain.api.base import Model
from fedchain.api.task import ModelSpec
from fedchain.data.schema import Schema
from fedchain.tensors import Array


class Scaling(Model):
    """Each input's mean and spread in the validation set."""

    mean: list[float]
    spread: list[float]


class Card(Model):
    """All that is needed to rebuild a model and feed it raw data."""

    model: ModelSpec
    data: Schema
    scaling: Scaling | None = None
    vocabulary: dict[str, dict[str, float]] = {}  # noqa: RUF012
    """A Table's categories in the validation set, by column, with the number that stands for each."""
    flagged: list[str] = []  # noqa: RUF012
    """The columns that had gaps there."""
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
    """The strategy's own."""
    scales: Array | None = None
    """Of compressed updates."""

    def pack(self, stamp: Stamp) -> bytes:
        arrays = {"weights": self.weights, **self.state} | ({} if self.scales is None else {"scales": self.scales})
        return tensors.pack(arrays, _Header(card=self.card, stamp=stamp))

    @classmethod
    def unpack(cls, content: bytes) -> Self:
        arrays, header = tensors.unpack(content, _Header, "the checkpoint")
        weights, scales = arrays.pop("weights"), arrays.pop("scales", None)
        return cls(header.card, weights, arrays, scales)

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
        return cls(card, np.concatenate([arrays[name].ravel() for name, _ in card.shapes]))
