"""BFV, with several codes in each slot. Nothing is multiplied, so the slots are the plaintext's own coefficients."""

import struct
from typing import Any

import numpy as np
from tenseal import sealapi

from fedchain.aggregation.carriers.seal import ARRAY_START, DEGREE, Encrypted, coefficient_array, loaded, members_of
from fedchain.aggregation.encoding import Encoding
from fedchain.aggregation.headroom import CIPHER_BITS, PLAIN_BITS, guard_bits, slot_bits
from fedchain.tensors import Array

# No parameter id, as it is not transformed; then its length and scale.
_PREFIX = struct.pack("<32xQd", DEGREE, 1)
_START = len(_PREFIX) + ARRAY_START


class Bfv(Encrypted):
    scheme = sealapi.SCHEME_TYPE.BFV
    prime_bits = [CIPHER_BITS]  # noqa: RUF012
    plain_modulus = 1 << PLAIN_BITS

    def __init__(self, encoding: Encoding, secret_key: bytes | None) -> None:
        super().__init__(encoding, secret_key)
        self._width, self._guard = encoding.width, guard_bits(encoding.hospitals)
        self._shifts = [self._guard + self._width * place for place in range(self._per_slot(encoding))]

    @staticmethod
    def _per_slot(encoding: Encoding) -> int:
        return slot_bits(encoding.hospitals) // encoding.width

    def _plaintext(self, codes: Array) -> Any:
        slots = np.zeros(DEGREE, np.int64)
        for place, shift in enumerate(self._shifts):
            row = codes[place * (DEGREE - 1) : (place + 1) * (DEGREE - 1)]
            slots[: len(row)] += np.left_shift(row, shift, dtype=np.int64)
        slots[-1] = 1 << self._guard
        slots &= self.plain_modulus - 1
        return loaded(sealapi.Plaintext(), self.context(), _PREFIX, *coefficient_array(slots.tobytes()))

    def _codes(self, plaintext: Any) -> tuple[Array, int]:
        plaintext.resize(DEGREE)
        slots = np.frombuffer(members_of(plaintext), np.int64, offset=_START)
        # Half a step rounds the noise away, and half of each field makes it positive, so none borrows from the next.
        rounding, half = (1 << self._guard) // 2, 1 << self._width - 1
        raised = slots[:-1] + (rounding + sum(half << shift for shift in self._shifts))
        codes = np.empty((len(self._shifts), DEGREE - 1), np.uint32)
        for row, shift in zip(codes, self._shifts, strict=True):
            np.right_shift(raised, shift, out=row, casting="unsafe")
        codes &= 2 * half - 1
        codes -= half
        return codes.view(np.int32).ravel(), (int(slots[-1]) + rounding) >> self._guard
