"""A task's key, which only its members hold. It seals the checkpoints and SEAL's secret key.

Each content is sealed under a key of its own, derived from the task's, so that one can be released without the others.
"""

import secrets
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain
from typing import Literal, Self

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.ciphers.aead import AESSIV
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from fedchain.api.base import Model
from fedchain.blob import Blob, framed
from fedchain.errors import FedChainError
from fedchain.identity.envelope import Opener, wrap


class _Header(Model):
    version: Literal[1, 2]
    sealed: str
    """The task key's fingerprint."""
    size: int
    salt: str | None = None
    """Tells this content's key from the others. Version 1 sealed everything under one key."""


def _context(task: str) -> str:
    return f"fedchain.io/TaskKey/{task}"


def _release_context(task: str) -> str:
    return f"fedchain.io/Release/{task}"


def _salt_of(sealed: Blob) -> str | None:
    with suppress(ValueError):
        return _Header.model_validate_json(next(sealed.frames(), b"")).salt
    return None


def _unseal(key: bytes, sealed: Blob) -> Blob | None:
    with suppress(InvalidTag, ValueError):
        cipher, frames = AESSIV(key), sealed.frames()
        header = next(frames, b"")
        # Even an empty content has a frame, which vouches for the header.
        chunks = enumerate(chain([next(frames, b"")], frames))
        # In memory, as it can hold SEAL's secret key.
        opened = Blob(b"".join(cipher.decrypt(each, [header, str(place).encode()]) for place, each in chunks))
        if opened.size == _Header.model_validate_json(header).size:
            return opened
    return None


def unseal_released(task: str, sealed: Blob, envelopes: Iterable[str], opener: Opener) -> Blob | None:
    """With the first of the envelopes from `TaskKey.release` that opens it."""
    keys = filter(None, (opener.unwrap(each, _release_context(task)) for each in envelopes))
    return next(filter(None, (_unseal(key, sealed) for key in keys)), None)


@dataclass(frozen=True)
class TaskKey:
    task: str
    secret: bytes = field(default_factory=lambda: secrets.token_bytes(32), repr=False)

    @classmethod
    def unwrap(cls, task: str, fingerprint: str, envelopes: Iterable[str], opener: Opener) -> Self | None:
        """From the first envelope that is for this reader and holds the right key."""
        opened = (cls(task, secret) for each in envelopes if (secret := opener.unwrap(each, _context(task))))
        return next((key for key in opened if key.fingerprint == fingerprint), None)

    def wrap(self, public_key: str) -> str | None:
        return wrap(self.secret, public_key, _context(self.task))

    def _derive(self, use: str, size: int) -> bytes:
        return HKDF(hashes.SHA256(), size, None, f"{_context(self.task)}/{use}".encode()).derive(self.secret)

    @cached_property
    def fingerprint(self) -> str:
        return self._derive("fingerprint", 32).hex()

    def _content_key(self, salt: str | None) -> bytes:
        return self._derive("sealing" if salt is None else f"sealing/{salt}", 64)

    def seal(self, content: Blob) -> Blob:
        """AES-SIV (RFC 5297) is deterministic, so hospitals that seal the same checkpoint get the same CID."""
        salt = self._derive(f"salt/{content.digest}", 16).hex()
        header = _Header(version=2, sealed=self.fingerprint, size=content.size, salt=salt).model_dump_json().encode()
        cipher, chunks = AESSIV(self._content_key(salt)), enumerate(content.chunks() if content.size else [b""])
        sealed = (cipher.encrypt(chunk, [header, str(place).encode()]) for place, chunk in chunks)
        return Blob.of(framed(chain([header], sealed)))

    def unseal(self, sealed: Blob, what: str) -> Blob:
        if not (opened := _unseal(self._content_key(_salt_of(sealed)), sealed)):
            raise FedChainError(f"{what} is damaged, or is not sealed with the task's key")
        return opened

    def release(self, sealed: Blob, public_key: str) -> str | None:
        """An envelope with which its reader opens this content, and nothing else. None if it has no key of its own."""
        salt = _salt_of(sealed)
        return wrap(self._content_key(salt), public_key, _release_context(self.task)) if salt else None
