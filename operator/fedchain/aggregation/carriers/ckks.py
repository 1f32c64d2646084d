"""CKKS, with one code in each half of a complex slot.

Whoever has a CKKS ciphertext and its decryption can work out the key from the error in it (Li and Micciancio, 2021). So
each decryption is flooded with Gaussian noise (Li, Micciancio, Schultz and Sorrell, 2022), and then rounded to whole
codes. For honest updates the rounding removes the flood again, and every hospital gets the same bits.
"""

from functools import cached_property
from typing import Any

import numpy as np
from tenseal import sealapi

from fedchain.aggregation.carriers.seal import DEGREE, Encrypted
from fedchain.randomness import secret_generator
from fedchain.tensors import Array

# In codes: a sixteenth of the way to the nearest wrong one, and over 2**56 times the largest group's error.
FLOOD = 1 / 32


class Ckks(Encrypted):
    scheme = sealapi.SCHEME_TYPE.CKKS
    prime_bits = [60, 60, 60]  # noqa: RUF012
    scale = 2.0**80

    @cached_property
    def _encoder(self) -> Any:
        return sealapi.CKKSEncoder(self.context())

    def _plaintext(self, codes: Array) -> Any:
        halves = np.zeros(DEGREE)
        halves[: len(codes)], halves[-1] = codes, 1
        plaintext = sealapi.Plaintext()
        self._encoder.encode(halves.view(np.complex128).tolist(), self.scale, plaintext)
        return plaintext

    def _codes(self, plaintext: Any) -> tuple[Array, int]:
        halves = np.array(self._encoder.decode_complex(plaintext)).view(np.float64)
        halves += FLOOD * secret_generator().standard_normal(DEGREE)
        codes = np.rint(halves).clip(1 - 2**31, 2**31 - 1).astype(np.int32)
        return codes[:-1], int(codes[-1])
