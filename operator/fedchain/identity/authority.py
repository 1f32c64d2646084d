"""The consortium's certificate authority."""

import ipaddress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Self

from cryptography import x509
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID
from filelock import FileLock

from fedchain.durable import write_file
from fedchain.identity.credentials import Credentials, Role, load_key, new_key
from fedchain_chaincode.signatures import CURVE

AUTHORITY_LIFETIME = timedelta(days=3650)
MEMBER_LIFETIME = timedelta(days=365)
_CLOCK_SKEW = timedelta(minutes=10)


def _subject(unit: str, name: str) -> x509.Name:
    return x509.Name(
        [x509.NameAttribute(NameOID.ORGANIZATIONAL_UNIT_NAME, unit), x509.NameAttribute(NameOID.COMMON_NAME, name)]
    )


def _draft(subject: x509.Name, key: ec.EllipticCurvePublicKey, is_authority: bool) -> x509.CertificateBuilder:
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
        .not_valid_after(now + (AUTHORITY_LIFETIME if is_authority else MEMBER_LIFETIME))
        .add_extension(x509.BasicConstraints(ca=is_authority, path_length=None), critical=True)
        .add_extension(usage, critical=True)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key), critical=False)
    )


def _host_name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host)


@dataclass(frozen=True)
class Authority:
    root: Credentials

    @classmethod
    def create(cls, consortium: str) -> Self:
        key_pem = new_key()
        key, subject = load_key(key_pem), _subject("authority", consortium)
        certificate = _draft(subject, key.public_key(), True).issuer_name(subject).sign(key, hashes.SHA256())
        pem = certificate.public_bytes(serialization.Encoding.PEM)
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

    def certify(self, role: Role, name: str, public_key: str | ec.EllipticCurvePublicKey, host: str = "") -> bytes:
        """Certify a key that its owner keeps. Only a certificate with a host can serve."""
        if isinstance(public_key, str):
            public_key = ec.EllipticCurvePublicKey.from_encoded_point(CURVE, bytes.fromhex(public_key))
        key = load_key(self.root.key)
        uses = [ExtendedKeyUsageOID.CLIENT_AUTH, *([ExtendedKeyUsageOID.SERVER_AUTH] if host else [])]
        draft = (
            _draft(_subject(role, name), public_key, False)
            .issuer_name(x509.load_pem_x509_certificate(self.root.certificate).subject)
            .add_extension(x509.ExtendedKeyUsage(uses), critical=False)
            .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(key.public_key()), critical=False)
        )
        if host:
            draft = draft.add_extension(x509.SubjectAlternativeName([_host_name(host)]), critical=False)
        return draft.sign(key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM)

    def issue(self, role: Role, name: str, host: str = "") -> Credentials:
        key = new_key()
        return Credentials(self.root.certificate, self.certify(role, name, load_key(key).public_key(), host), key)

    def stands_behind(self, credentials: Credentials) -> bool:
        """Whether these are this authority's, with at least a third of their life left."""
        try:
            certificate = x509.load_pem_x509_certificate(credentials.certificate)
            certificate.verify_directly_issued_by(x509.load_pem_x509_certificate(self.root.certificate))
        except (InvalidSignature, ValueError):
            return False
        return certificate.not_valid_after_utc - datetime.now(UTC) > MEMBER_LIFETIME / 3
