"""Where noise and sampling come from."""

import secrets

import numpy as np
from randomgen import AESCounter

KEY_BITS = 128


def secret_generator(key: int | None = None) -> np.random.Generator:
    """AES in counter mode, under a fresh secret key unless one is given. torch's generator keeps only 32 bits."""
    return np.random.Generator(AESCounter(key=secrets.randbits(KEY_BITS) if key is None else key))
