"""The consortium's certificate authority."""

import ipaddress
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any, Self

from cryptography import x509
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID
from filelock import FileLock

from fedchain.durable import write_file
from fedchain.errors import FedChainError
from fedchain.identity.credentials import Credentials, Role, load_key, new_key, with_low_s
from fedchain_chaincode.signatures import CURVE

AUTHORITY_LIFETIME = timedelta(days=3650)
MEMBER_LIFETIME = timedelta(days=365)
_CLOCK_SKEW = timedelta(minutes=10)


def _subject(unit: str, name: str, membership: str = "") -> x509.Name:
    parts = {NameOID.ORGANIZATIONAL_UNIT_NAME: unit, NameOID.COMMON_NAME: name, NameOID.SERIAL_NUMBER: membership}
    return x509.Name([x509.NameAttribute(kind, value) for kind, value in parts.items() if value])


def _draft(
    subject: x509.Name, key: ec.EllipticCurvePublicKey, is_authority: bool, lifetime: timedelta
) -> x509.CertificateBuilder:
    now = datetime.now(UTC)
    usage = x509.KeyUsage(
        digital_signature=True,
        content_commitment=False,
        key_encipherment=False,
        data_encipherment=False,
        key_agreement=False,
        key_cert_sign=is_authority,
        crl_sign=is_authority,
        encipher_only=False,
        decipher_only=False,
    )
    return (
        x509.CertificateBuilder()
        .subject_name(subject)
        .public_key(key)
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - _CLOCK_SKEW)
        .not_valid_after(now + lifetime)
        .add_extension(x509.BasicConstraints(ca=is_authority, path_length=None), critical=True)
        .add_extension(usage, critical=True)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key), critical=False)
    )


def _signed(draft: x509.CertificateBuilder, key: ec.EllipticCurvePrivateKey) -> bytes:
    # Fabric rewrites a certificate whose signature has the other form, and then fails to match it with the original.
    while (certificate := draft.sign(key, hashes.SHA256())).signature != with_low_s(certificate.signature):
        pass
    return certificate.public_bytes(serialization.Encoding.PEM)


def _host_name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host)


def _host_names(hosts: Sequence[str]) -> x509.SubjectAlternativeName:
    # localhost, for `kubectl port-forward`.
    return x509.SubjectAlternativeName(map(_host_name, dict.fromkeys([*hosts, "localhost"])))


@dataclass(frozen=True)
class Authority:
    root: Credentials
    lifetime: timedelta = MEMBER_LIFETIME
    """Of what it issues."""

    @classmethod
    def create(cls, consortium: str) -> Self:
        key_pem = new_key()
        key, subject = load_key(key_pem), _subject("authority", consortium)
        pem = _signed(_draft(subject, key.public_key(), True, AUTHORITY_LIFETIME).issuer_name(subject), key)
        return cls(Credentials(pem, pem, key_pem))

    @classmethod
    def kept_in(cls, folder: Path, consortium: str) -> Self:
        """The authority in a folder, made there on first use."""
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(folder / "lock"):
            if not (folder / Credentials.FILES[-1]).exists():
                for name, content in cls.create(consortium).root.files().items():
                    write_file(folder / name, content, mode=0o600)
        return cls(Credentials.read(folder))

    def certify(
        self,
        role: str,
        name: str,
        public_key: str | ec.EllipticCurvePublicKey,
        *hosts: str,
        extension: x509.ExtensionType | None = None,
        membership: str = "",
    ) -> bytes:
        """Certify a key that its owner keeps. The role is one of ours, or one of Fabric's units."""
        if isinstance(public_key, str):
            public_key = ec.EllipticCurvePublicKey.from_encoded_point(CURVE, bytes.fromhex(public_key))
        key = load_key(self.root.key)
        uses = [ExtendedKeyUsageOID.CLIENT_AUTH]
        # Fabric checks every identity as Go checks a server's.
        if hosts or not isinstance(role, Role):
            uses.append(ExtendedKeyUsageOID.SERVER_AUTH)
        draft = (
            _draft(_subject(role, name, membership), public_key, False, self.lifetime)
            .issuer_name(x509.load_pem_x509_certificate(self.root.certificate).subject)
            .add_extension(x509.ExtendedKeyUsage(uses), critical=False)
            .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(key.public_key()), critical=False)
        )
        if hosts:
            draft = draft.add_extension(_host_names(hosts), critical=False)
        return _signed(draft.add_extension(extension, critical=False) if extension else draft, key)

    def lasting(self, lifetime: timedelta) -> Self:
        return replace(self, lifetime=lifetime)

    def issue(self, role: str, name: str, *hosts: str, key: bytes | None = None, **rest: Any) -> Credentials:
        key = key or new_key()
        certificate = self.certify(role, name, load_key(key).public_key(), *hosts, **rest)
        return Credentials(self.root.certificate, certificate, key)

    def stands_behind(self, credentials: Credentials, *hosts: str, life_left: float = 1 / 3) -> bool:
        """Whether these are this authority's, for these hosts, with at least that share of their life left."""
        if not has_issued(self.root.certificate, credentials.certificate):
            return False
        stated = (each.value for each in x509.load_pem_x509_certificate(credentials.certificate).extensions)
        if hosts and _host_names(hosts) not in stated:
            return False
        return life_left * self.lifetime < timedelta(seconds=credentials.expires - time.time()) <= self.lifetime


def renewal_time(certificate: bytes) -> float:
    """For a hospital: after a third of its life, so that it can be offline for the other two."""
    parsed = x509.load_pem_x509_certificate(certificate)
    issued = parsed.not_valid_before_utc + _CLOCK_SKEW
    return (issued + (parsed.not_valid_after_utc - issued) / 3).timestamp()


def has_issued(authority: bytes, certificate: bytes) -> bool:
    """Whatever the date."""
    try:
        x509.load_pem_x509_certificate(certificate).verify_directly_issued_by(x509.load_pem_x509_certificate(authority))
    except InvalidSignature, ValueError, TypeError:
        return False
    return True


def fingerprint(certificate: bytes) -> str:
    try:
        return f"sha256:{x509.load_pem_x509_certificate(certificate).fingerprint(hashes.SHA256()).hex()}"
    except ValueError:
        raise FedChainError("the authority is not a PEM certificate") from None
