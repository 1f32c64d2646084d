"""What BFV and CKKS share: symmetric SEAL ciphertexts that are only ever added.

A frame holds a ciphertext's coefficients and nothing else, so no sender's bytes steer SEAL's parser. A fresh
ciphertext's second half is pseudo-random, and travels as its seed.
"""

import ctypes
import os
import struct
import threading
import weakref
from abc import abstractmethod
from contextlib import suppress
from functools import cache, cached_property
from typing import Any, ClassVar

import zstandard
from tenseal import sealapi

from fedchain.aggregation.carriers.base import Carrier
from fedchain.aggregation.encoding import BadUpdate, Encoding
from fedchain.errors import FedChainError
from fedchain.tensors import Array

# More than BFV's security needs. Of the degrees that SEAL offers, this one costs least for each slot.
DEGREE = 8192
_HEADER = struct.Struct("<HBBBxxxQ")
_VERSION = sealapi.Serialization.SEALHeader()
_SEED_BYTES = 64
_BLAKE2XB = b"\x01"
_MFD_CLOEXEC = 1
_MOST_BYTES = 5 * 8 * DEGREE


def _serialised(*members: bytes) -> list[bytes]:
    """SEAL's own form, uncompressed."""
    size = _HEADER.size + sum(map(len, members))
    return [_HEADER.pack(_VERSION.magic, _HEADER.size, _VERSION.version_major, _VERSION.version_minor, size), *members]


def coefficient_array(coefficients: bytes) -> list[bytes]:
    return _serialised(struct.pack("<Q", len(coefficients) // 8), coefficients)


ARRAY_START = sum(map(len, coefficient_array(b"")))


def _file_in_memory() -> int:
    """From libc, because the portable builds of Python that uv installs have no os.memfd_create."""
    if not (create := getattr(ctypes.CDLL(None, use_errno=True), "memfd_create", None)):
        raise FedChainError("encrypted training needs Linux")
    if (descriptor := int(create(b"seal", _MFD_CLOEXEC))) < 0:
        raise OSError(number := ctypes.get_errno(), os.strerror(number))
    return descriptor


class _Scratch:
    """TenSEAL saves and loads these objects only by path. These files are in memory, so no secret reaches a disk."""

    def __init__(self) -> None:
        # Saving empties a file, and loading is quicker from one that keeps its pages.
        self.saving, self.loading = _file_in_memory(), _file_in_memory()
        for descriptor in (self.saving, self.loading):
            weakref.finalize(self, os.close, descriptor)
        self.decompressor = zstandard.ZstdDecompressor()


_thread = threading.local()


def _scratch() -> _Scratch:
    scratch: _Scratch = getattr(_thread, "scratch", None) or _Scratch()
    _thread.scratch = scratch
    return scratch


def members_of(saved: Any) -> bytes:
    scratch = _scratch()
    saved.save(f"/proc/self/fd/{scratch.saving}")
    compressed = os.pread(scratch.saving, os.fstat(scratch.saving).st_size, _HEADER.size)
    return scratch.decompressor.decompress(compressed, _MOST_BYTES)


def loaded(empty: Any, context: Any, *members: bytes) -> Any:
    descriptor = _scratch().loading
    os.pwritev(descriptor, _serialised(*members), 0)
    empty.load(context, f"/proc/self/fd/{descriptor}")
    return empty


class Encrypted(Carrier[Any]):
    """Each ciphertext's last slot holds a one, so a total says how many are in it, and shows a foreign key."""

    scheme: ClassVar[Any]
    prime_bits: ClassVar[list[int]]
    """With more than one, SEAL keeps the last for keys alone."""
    plain_modulus: ClassVar[int] = 0
    scale: ClassVar[float] = 1.0

    def __init__(self, encoding: Encoding, secret_key: bytes | None) -> None:
        self._secret_key, primes = secret_key, max(1, len(self.prime_bits) - 1)
        self._half = 8 * DEGREE * primes
        is_transformed = self.scheme == sealapi.SCHEME_TYPE.CKKS
        self._prefix = struct.pack(
            "<4Q?3QdQ", *self.context().first_parms_id(), is_transformed, 2, DEGREE, primes, self.scale, 1
        )
        self._start = len(self._prefix) + ARRAY_START
        self._evaluator = sealapi.Evaluator(self.context())
        super().__init__(encoding, self._per_slot(encoding) * (DEGREE - 1), 2 * self._half)

    @classmethod
    @cache
    def context(cls) -> Any:
        parameters = sealapi.EncryptionParameters(cls.scheme)
        parameters.set_poly_modulus_degree(DEGREE)
        parameters.set_coeff_modulus(sealapi.CoeffModulus.Create(DEGREE, cls.prime_bits))
        if cls.plain_modulus:
            parameters.set_plain_modulus(sealapi.Modulus(cls.plain_modulus))
        # SEAL refuses parameters that fall short of this level.
        context = sealapi.SEALContext(parameters, False, sealapi.SEC_LEVEL_TYPE.TC128)
        assert context.parameters_set(), context.parameters_error_message()
        return context

    @classmethod
    def new_secret_key(cls) -> bytes:
        return members_of(sealapi.KeyGenerator(cls.context()).secret_key())

    @classmethod
    def load_key(cls, secret_key: bytes) -> Any:
        try:
            return loaded(sealapi.SecretKey(), cls.context(), secret_key)
        except RuntimeError, ValueError:
            raise FedChainError("the task's key is not a key of its scheme") from None

    @cached_property
    def _key(self) -> Any:
        assert self._secret_key
        return self.load_key(self._secret_key)

    @cached_property
    def _encryptor(self) -> Any:
        return sealapi.Encryptor(self.context(), self._key)

    @cached_property
    def _decryptor(self) -> Any:
        return sealapi.Decryptor(self.context(), self._key)

    @staticmethod
    def _per_slot(encoding: Encoding) -> int:
        return 1

    @abstractmethod
    def _plaintext(self, codes: Array) -> Any: ...

    @abstractmethod
    def _codes(self, plaintext: Any) -> tuple[Array, int]:
        """And the last slot's count."""

    def write(self, codes: Array) -> bytes:
        members = members_of(self._encryptor.encrypt_symmetric(self._plaintext(codes)))
        return members[self._start : self._start + self._half] + members[-_SEED_BYTES:]

    def load(self, frame: bytes, count: int, ceiling: int) -> Any:
        if len(frame) == self._half + _SEED_BYTES:
            members = coefficient_array(frame[: self._half]) + _serialised(_BLAKE2XB, frame[self._half :])
        elif len(frame) == 2 * self._half:
            members = coefficient_array(frame)
        else:
            raise BadUpdate("it holds a ciphertext of the wrong length")
        try:
            return loaded(sealapi.Ciphertext(), self.context(), self._prefix, *members)
        except RuntimeError:
            raise BadUpdate("it holds a malformed ciphertext") from None

    # SEAL objects, once it has done the work, if two senders' ciphertexts cancel. That lays open only their own.
    def add(self, total: Any, part: Any) -> None:
        with suppress(RuntimeError):
            self._evaluator.add_inplace(total, part)

    def subtract(self, total: Any, part: Any) -> None:
        with suppress(RuntimeError):
            self._evaluator.sub_inplace(total, part)

    def dump(self, total: Any) -> bytes:
        return members_of(total)[self._start :]

    def open(self, total: Any, members: int) -> Array:
        plaintext = sealapi.Plaintext()
        self._decryptor.decrypt(total, plaintext)
        codes, count = self._codes(plaintext)
        if count != members:
            raise BadUpdate(f"it is not the sum of {members} updates under the task's key")
        return codes
