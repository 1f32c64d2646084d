"""Unencrypted codes, each in as few bits as it needs."""

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError

from fedchain.aggregation.carriers.base import Carrier
from fedchain.aggregation.encoding import BadUpdate, Encoding
from fedchain.tensors import Array

_SPAN = 1 << 18
_TYPES = (np.int8, np.int16, np.int32)


def _saved(codes: Array, bits: int) -> bytes:
    if bits <= 4:
        halves = np.append(codes + 8, [8] * (len(codes) % 2)).astype(np.uint8)
        return safetensors.numpy.save({"codes": halves[::2] | halves[1::2] << 4})
    kind = next(each for each in _TYPES if bits <= np.iinfo(each).bits)
    return safetensors.numpy.save({"codes": codes.astype(kind, copy=False)})


class Plain(Carrier[Array]):
    def __init__(self, encoding: Encoding) -> None:
        super().__init__(encoding, _SPAN, 4 * min(_SPAN, encoding.codes) + 128)

    def write(self, codes: Array) -> bytes:
        return _saved(codes, self.encoding.limit.bit_length() + 1)

    def load(self, frame: bytes, count: int, ceiling: int) -> Array:
        try:
            codes = safetensors.numpy.load(frame)["codes"]
        except SafetensorError, KeyError:
            raise BadUpdate("it is not a plain update") from None
        if codes.dtype == np.uint8 and codes.shape == ((count + 1) // 2,):
            codes = np.column_stack([codes & 15, codes >> 4]).ravel()[:count].astype(np.int8) - 8
        if codes.dtype not in _TYPES or codes.shape != (count,):
            raise BadUpdate("it does not have the model's shape")
        if max(-int(codes.min()), int(codes.max())) > ceiling:
            raise BadUpdate("it holds a value beyond its sender's share")
        return codes.astype(np.int32, copy=False)

    def add(self, total: Array, part: Array) -> None:
        total += part

    def subtract(self, total: Array, part: Array) -> None:
        total -= part

    def dump(self, total: Array) -> bytes:
        return _saved(total, self.encoding.width)

    def open(self, total: Array, members: int) -> Array:
        return total
