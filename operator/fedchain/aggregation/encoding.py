"""How updates travel: encode at the hospital, add at the aggregators, decode when the round closes."""

from dataclasses import dataclass
from fractions import Fraction
from typing import Protocol

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError

from fedchain.errors import FedChainError
from fedchain.tensors import Array


class BadUpdate(FedChainError):
    """An update that cannot be encoded or added."""


class Sum(Protocol):
    def add(self, encoded: bytes, share: Fraction) -> None:
        """Add an update, or another sum, that carries `share` of the round's weight. A bad one changes nothing."""

    def encoded(self) -> bytes: ...


class Encoding(Protocol):
    @property
    def max_bytes(self) -> int: ...

    def encode(self, update: Array, share: Fraction) -> bytes:
        """Weigh an update by the hospital's share of the round's examples, so that aggregators need only add."""

    def new_sum(self) -> Sum: ...

    def decode(self, total: bytes, share: Fraction) -> Array:
        """The weighted mean of the updates in a total that carries `share` of the round's weight."""


# The furthest that one round may move one weight. Shares add up to 1, so a total stays within 2**30.
MAX_MOVE = 64
_SCALE = 2**30 // MAX_MOVE


@dataclass(frozen=True)
class Plain:
    """Unencrypted 32-bit fixed point. Integer sums are exact, so neither order nor zones can change a total."""

    size: int

    @property
    def max_bytes(self) -> int:
        return 4 * self.size + 256

    def encode(self, update: Array, share: Fraction) -> bytes:
        if not np.abs(update).max() <= MAX_MOVE:
            raise BadUpdate("training diverged; lower training.learningRate")
        values = np.rint(update * np.float32(share * _SCALE)).astype(np.int32)
        return _write(values.clip(-_limit(share), _limit(share), out=values))

    def new_sum(self) -> Sum:
        return _PlainSum(np.zeros(self.size, np.int32))

    def decode(self, total: bytes, share: Fraction) -> Array:
        return _read(total, self.size).astype(np.float32) * np.float32(1 / (share * _SCALE))


@dataclass(frozen=True)
class _PlainSum:
    values: Array

    def add(self, encoded: bytes, share: Fraction) -> None:
        values = _read(encoded, len(self.values))
        if max(-int(values.min()), int(values.max())) > _limit(share):
            raise BadUpdate("it holds a value beyond its sender's share")
        np.add(self.values, values, out=self.values)

    def encoded(self) -> bytes:
        return _write(self.values)


def _limit(share: Fraction) -> int:
    return int(share * MAX_MOVE * _SCALE)


def _write(values: Array) -> bytes:
    return safetensors.numpy.save({"plain-v1": values})


def _read(encoded: bytes, size: int) -> Array:
    try:
        values = safetensors.numpy.load(encoded)["plain-v1"]
    except (SafetensorError, KeyError):
        raise BadUpdate("it is not a plain update") from None
    if values.dtype != np.int32 or values.shape != (size,):
        raise BadUpdate("it does not have the model's shape")
    return values
