"""A member's key and certificate, and the identity that a certificate states."""

import math
import ssl
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import Protocol, Self

from cryptography import x509
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.asymmetric.types import PrivateKeyTypes
from cryptography.hazmat.primitives.asymmetric.utils import decode_dss_signature, encode_dss_signature
from cryptography.x509.oid import NameOID

from fedchain_chaincode.signatures import CURVE, public_key_text

_REREAD_SECONDS = 0.25


class Role(StrEnum):
    OPERATOR = "operator"
    COORDINATOR = "coordinator"
    EDGE = "edge"
    PUBLISHER = "publisher"
    HOSPITAL = "hospital"
    AUDITOR = "auditor"
    APPLICANT = "applicant"
    """May only ask for the certificate of the hospital of the same name."""
    INVITEE = "invitee"
    """The same, once, for a hospital on its own premises."""


def private_pem(key: PrivateKeyTypes) -> bytes:
    return key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )


def new_key() -> bytes:
    return private_pem(ec.generate_private_key(CURVE))


def load_key(pem: bytes) -> ec.EllipticCurvePrivateKey:
    key = serialization.load_pem_private_key(pem, password=None)
    if not isinstance(key, ec.EllipticCurvePrivateKey):
        raise ValueError("not an elliptic-curve key")
    return key


def with_low_s(signature: bytes) -> bytes:
    """Of an ECDSA signature's two valid forms, the one that Fabric takes."""
    r, s = decode_dss_signature(signature)
    return encode_dss_signature(r, min(s, CURVE.group_order - s))


@dataclass(frozen=True)
class Identity:
    role: Role
    name: str
    public_key: str
    membership: str
    """Tells a hospital from an earlier one of the same name."""
    serial: str
    expires: float

    @classmethod
    def of(cls, certificate: bytes) -> Self:
        parsed = x509.load_pem_x509_certificate(certificate)
        role, name = (
            str(parsed.subject.get_attributes_for_oid(oid)[0].value)
            for oid in (NameOID.ORGANIZATIONAL_UNIT_NAME, NameOID.COMMON_NAME)
        )
        key = parsed.public_key()
        assert isinstance(key, ec.EllipticCurvePublicKey)
        membership = "".join(str(each.value) for each in parsed.subject.get_attributes_for_oid(NameOID.SERIAL_NUMBER))
        ends = parsed.not_valid_after_utc.timestamp()
        return cls(Role(role), name, public_key_text(key), membership, f"{parsed.serial_number:040x}", ends)


@dataclass(frozen=True)
class Credentials:
    authority: bytes
    certificate: bytes
    key: bytes = field(repr=False)

    # The names of a kubernetes.io/tls Secret.
    FILES = ("ca.crt", "tls.crt", "tls.key")

    def now(self) -> Self:
        return self

    @property
    def expires(self) -> float:
        return x509.load_pem_x509_certificate(self.certificate).not_valid_after_utc.timestamp()

    def files(self) -> dict[str, bytes]:
        return dict(zip(self.FILES, (self.authority, self.certificate, self.key), strict=True))

    def tls_context(self, server: bool) -> ssl.SSLContext:
        """For mutual TLS that trusts this authority alone."""
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER if server else ssl.PROTOCOL_TLS_CLIENT)
        context.verify_mode = ssl.CERT_REQUIRED
        context.load_verify_locations(cadata=self.authority.decode())
        with tempfile.TemporaryDirectory() as folder:
            (chain := Path(folder, "chain.pem")).write_bytes(self.certificate + self.key)
            context.load_cert_chain(chain)
        return context

    @classmethod
    def read(cls, folder: Path) -> Self:
        return cls(*((folder / name).read_bytes() for name in cls.FILES))


class Holder(Protocol):
    """Of credentials that may be renewed while they are in use."""

    def now(self) -> Credentials: ...


class Reread:
    """Credentials that another process renews."""

    def __init__(self, read: Callable[[], Credentials]) -> None:
        self._read, self._last, self._read_at = read, read(), time.monotonic()

    @classmethod
    def mounted(cls, folder: Path) -> Self:
        # The kubelet swaps a link to a whole folder, so following it once gives files that belong together.
        return cls(lambda: Credentials.read((folder / Credentials.FILES[1]).resolve().parent))

    def forget(self) -> None:
        self._read_at = -math.inf

    def now(self) -> Credentials:
        if time.monotonic() - self._read_at > _REREAD_SECONDS:
            self._read_at = time.monotonic()
            with suppress(OSError):
                self._last = self._read()
        return self._last
