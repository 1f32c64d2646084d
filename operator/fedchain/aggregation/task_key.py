"""A task's key, which only its members and its publisher hold. It seals the checkpoints and SEAL's secret key."""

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
    version: Literal[1] = 1
    sealed: str
    """The key's fingerprint."""
    size: int


def _context(task: str) -> str:
    return f"fedchain.io/TaskKey/{task}"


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

    @cached_property
    def _cipher(self) -> AESSIV:
        return AESSIV(self._derive("sealing", 64))

    def seal(self, content: Blob) -> Blob:
        """AES-SIV (RFC 5297) is deterministic, so hospitals that seal the same checkpoint get the same CID."""
        header = _Header(sealed=self.fingerprint, size=content.size).model_dump_json().encode()
        chunks = enumerate(content.chunks() if content.size else [b""])
        sealed = (self._cipher.encrypt(chunk, [header, str(place).encode()]) for place, chunk in chunks)
        return Blob.of(framed(chain([header], sealed)))

    def unseal(self, sealed: Blob, what: str) -> Blob:
        with suppress(InvalidTag, ValueError):
            frames = sealed.frames()
            header = next(frames, b"")
            # Even an empty content has a frame, which vouches for the header.
            chunks = enumerate(chain([next(frames, b"")], frames))
            # In memory, as it can hold SEAL's secret key.
            opened = Blob(b"".join(self._cipher.decrypt(each, [header, str(place).encode()]) for place, each in chunks))
            if opened.size == _Header.model_validate_json(header).size:
                return opened
        raise FedChainError(f"{what} is damaged, or is not sealed with the task's key")
