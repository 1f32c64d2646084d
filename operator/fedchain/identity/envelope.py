"""Wrap a secret for one reader, with HPKE (RFC 9180): X25519, HKDF-SHA256 and AES-256-GCM."""

import base64
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from cryptography.exceptions import InvalidTag, UnsupportedAlgorithm
from cryptography.hazmat.primitives import hpke, serialization
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey

from fedchain.durable import kept_secret
from fedchain.errors import FedChainError
from fedchain.identity.credentials import private_pem

_SUITE = hpke.Suite(hpke.KEM.X25519, hpke.KDF.HKDF_SHA256, hpke.AEAD.AES_256_GCM)
PUBLISHER_FILE = "publisher.key"
HOSPITAL_FILE = "envelope.key"


def wrap(secret: bytes, public_key: str, context: str) -> str | None:
    """None for a key that nothing can be wrapped for."""
    try:
        reader = X25519PublicKey.from_public_bytes(base64.b64decode(public_key))
        return _SUITE.encrypt(secret, reader, context.encode()).hex()
    except ValueError:
        return None


@dataclass(frozen=True)
class Opener:
    """The private key that envelopes are addressed to."""

    key: X25519PrivateKey

    @classmethod
    def new(cls) -> Self:
        return cls(X25519PrivateKey.generate())

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            key = serialization.load_pem_private_key(path.read_bytes(), password=None)
        except ValueError, TypeError, UnsupportedAlgorithm:
            key = None
        if not isinstance(key, X25519PrivateKey):
            raise FedChainError(f"{path} is not a key from fedchain keygen")
        return cls(key)

    @classmethod
    def kept_in(cls, path: Path) -> Self:
        kept_secret(path, lambda: private_pem(X25519PrivateKey.generate()))
        return cls.read(path)

    @property
    def public_key(self) -> str:
        return base64.b64encode(self.key.public_key().public_bytes_raw()).decode()

    def unwrap(self, envelope: str, context: str) -> bytes | None:
        try:
            return _SUITE.decrypt(bytes.fromhex(envelope), self.key, context.encode())
        except InvalidTag, ValueError:
            return None


def openers_in(state: Path) -> Iterator[Opener]:
    """The publisher's, and those of the hospitals that run on this machine."""
    for path in (*state.glob(PUBLISHER_FILE), *state.glob(f"hospitals/*/{HOSPITAL_FILE}")):
        # One that is damaged must not keep the others from being tried.
        with suppress(FedChainError):
            yield Opener.read(path)
