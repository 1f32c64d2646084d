"""The public terms of a round's updates. Each update and each sum begins with them, under its sender's signature."""

import math
from collections.abc import Iterable
from typing import Literal, Self

from pydantic import Field

from fedchain.aggregation.headroom import full_width
from fedchain.api.base import Model
from fedchain.api.task import MAX_HOSPITALS, Compression, Scheme
from fedchain.blob import Blob, framed
from fedchain.errors import FedChainError

# Compressed weights share a scale with their neighbours.
BLOCK = 256


class BadUpdate(FedChainError):
    """An update or a sum that cannot be encoded, added or decoded."""


class Reach(Model):
    """How far an honest update can go. It follows from the task's settings."""

    move: float = Field(gt=0)
    """For one weight."""
    norm: float = Field(gt=0)


class Group(Model):
    """Who is in a total."""

    members: int
    examples: int
    steps: float = 1
    """Their weighted mean, in this round."""
    noise: float = 1
    """The share of one update's noise that is left in their mean."""


class Encoding(Model):
    version: Literal[1] = 1
    task: str
    round: int
    scheme: Scheme
    key: str | None
    """The fingerprint of the task's key."""
    size: int = Field(gt=0)
    """The model's number of weights."""
    hospitals: int = Field(gt=0, le=MAX_HOSPITALS)
    """How many were picked, which decides the room for carries and noise."""
    largest: int = Field(gt=0, lt=2**53)
    """The most examples that any of them counts for. The others scale their updates down, so aggregators only add."""
    reach: Reach
    compression: Compression = Compression()

    @property
    def limit(self) -> int:
        """The largest code that one hospital sends."""
        if bits := self.compression.bits:
            return (1 << bits - 1) - 1
        return ((1 << full_width(self.hospitals) - 1) - 1) // self.hospitals

    @property
    def width(self) -> int:
        """The bits that hold any sum of codes."""
        return (self.hospitals * self.limit).bit_length() + 1

    @property
    def blocks(self) -> int:
        return math.ceil(self.size / BLOCK)

    @property
    def sent(self) -> int:
        """How many weights an update carries."""
        return math.ceil(self.size * self.compression.keep)

    @property
    def codes(self) -> int:
        """The weights, and then a vote on each block's next scale."""
        return self.sent + (self.blocks if self.compression.bits else 0)

    def weight(self, examples: int) -> int:
        return min(examples, self.largest)

    def ceiling(self, examples: Iterable[int]) -> int:
        """The largest code in a sum from hospitals of these sizes."""
        return sum(
            self.limit if self.compression.bits else -(-self.limit * self.weight(each) // self.largest)
            for each in examples
        )

    def header(self) -> bytes:
        return self.model_dump_json().encode()

    @classmethod
    def stated_by(cls, content: Blob) -> Self:
        try:
            return cls.model_validate_json(next(content.frames(), b""))
        except ValueError:
            raise BadUpdate("it does not begin with an update's header") from None

    def require_header(self, header: bytes) -> None:
        if header == self.header():
            return
        stated = self.stated_by(Blob.of(framed([header])))
        words = {"task": "task", "round": "round", "scheme": "scheme", "key": "key", "size": "shape"}
        other = next((word for name, word in words.items() if getattr(stated, name) != getattr(self, name)), "scale")
        raise BadUpdate(f"its header names another {other}")
