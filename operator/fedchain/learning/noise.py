"""Gaussian noise whose lowest bits give nothing away.

Floating-point samplers reach only some numbers, and which of them a noised value can be shows what it was added to
(Mironov, 2012; Jin et al., 2022; Haney et al., 2022). Here noise is drawn and added with 53 bits, and the result is
rounded to a fixed grid far coarser than that, so every point of the grid can come from every sum.
"""

import math

import numpy as np
import torch
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from torch import Tensor

from fedchain.data.schema import NO_CLASS
from fedchain.learning.scores import confusion
from fedchain.tensors import Array

# Points of the grid in one standard deviation.
_FINENESS = 1 << 10
_SPAN = 1 << 15
_ZEROS = memoryview(bytes(8 * _SPAN))


class Noise:
    def __init__(self, random: np.random.Generator, uses: int = 1) -> None:
        self._uses = uses
        self._stream = Cipher(algorithms.AES(random.bytes(32)), modes.CTR(bytes(16))).encryptor()
        self._drawn = torch.empty(0, dtype=torch.float64)

    def _normals(self, count: int) -> Tensor:
        """In points of the grid. Small models get several steps' at once."""
        if len(self._drawn) < count:
            words = bytearray(8 * max(count, min(count * self._uses, _SPAN)) + 15)
            self._stream.update_into(_ZEROS[: len(words) - 15], words)
            # Odd integers within ±2**53, so the draws are symmetric, exact, and never at either end.
            odd = (
                torch.frombuffer(words, dtype=torch.int64, count=len(words) // 8 - 1)
                .bitwise_right_shift_(10)
                .bitwise_or_(1)
            )
            self._drawn = odd.double().mul_(2.0**-53).erfinv_().mul_(math.sqrt(2) * _FINENESS)
        normals, self._drawn = self._drawn[:count], self._drawn[count:]
        return normals

    def add_to(self, values: Tensor, spread: float) -> Tensor:
        """In place, on a flat tensor."""
        step = spread / _FINENESS
        for part in torch.split(values, _SPAN) if len(values) > _SPAN else [values]:
            part.copy_(self._normals(len(part)).to(part.device).add_(part, alpha=1 / step).round_()).mul_(step)
        return values


def noised_confusion(
    labels: Array,
    predictions: Array,
    classes: int,
    sizes: Array | None,
    spread: float | None,
    random: np.random.Generator,
) -> Array:
    """Each group (a run of rows, or a row) counts for one in all, so Gaussian noise of this spread hides it."""
    weights, known = np.ones(len(labels)) if sizes is None else np.repeat(1 / sizes, sizes), labels != NO_CLASS
    counts = confusion(labels[known], predictions[known], classes, weights[known]).astype(np.float64)
    if spread:
        Noise(random).add_to(torch.from_numpy(counts).view(-1), spread)
    return np.rint(counts).astype(np.int64)
