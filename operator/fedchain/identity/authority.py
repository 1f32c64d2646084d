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
from fedchain.errors import FedChainError
from fedchain.identity.credentials import Credentials, Role, load_key, new_key, with_low_s
from fedchain_chaincode.signatures import CURVE

AUTHORITY_LIFETIME = timedelta(days=3650)
MEMBER_LIFETIME = timedelta(days=365)
_CLOCK_SKEW = timedelta(minutes=10)


def _subject(unit: str, name: str) -> x509.Name:
    return x509.Name(
        [x509.NameAttribute(NameOID.ORGANIZATIONAL_UNIT_NAME, unit), x509.NameAttribute(NameOID.COMMON_NAME, name)]
    )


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


@dataclass(frozen=True)
class Authority:
    root: Credentials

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
        host: str = "",
        lifetime: timedelta = MEMBER_LIFETIME,
        extension: x509.ExtensionType | None = None,
    ) -> bytes:
        """Certify a key that its owner keeps. The role is one of ours, or one of Fabric's units."""
        if isinstance(public_key, str):
            public_key = ec.EllipticCurvePublicKey.from_encoded_point(CURVE, bytes.fromhex(public_key))
        key = load_key(self.root.key)
        uses = [ExtendedKeyUsageOID.CLIENT_AUTH]
        # Fabric checks every identity as Go checks a server's.
        if host or not isinstance(role, Role):
            uses.append(ExtendedKeyUsageOID.SERVER_AUTH)
        draft = (
            _draft(_subject(role, name), public_key, False, lifetime)
            .issuer_name(x509.load_pem_x509_certificate(self.root.certificate).subject)
            .add_extension(x509.ExtendedKeyUsage(uses), critical=False)
            .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(key.public_key()), critical=False)
        )
        if host:
            # localhost, for `kubectl port-forward`.
            hosts = [_host_name(host), x509.DNSName("localhost")]
            draft = draft.add_extension(x509.SubjectAlternativeName(hosts), critical=False)
        return _signed(draft.add_extension(extension, critical=False) if extension else draft, key)

    def issue(
        self,
        role: str,
        name: str,
        host: str = "",
        lifetime: timedelta = MEMBER_LIFETIME,
        extension: x509.ExtensionType | None = None,
    ) -> Credentials:
        key = new_key()
        certificate = self.certify(role, name, load_key(key).public_key(), host, lifetime, extension)
        return Credentials(self.root.certificate, certificate, key)

    def stands_behind(self, credentials: Credentials) -> bool:
        """Whether these are this authority's, with at least a third of their life left."""
        if not has_issued(self.root.certificate, credentials.certificate):
            return False
        ends = x509.load_pem_x509_certificate(credentials.certificate).not_valid_after_utc
        return ends - datetime.now(UTC) > MEMBER_LIFETIME / 3


def has_issued(authority: bytes, certificate: bytes) -> bool:
    """Whatever the date."""
    try:
        x509.load_pem_x509_certificate(certificate).verify_directly_issued_by(x509.load_pem_x509_certificate(authority))
    except (InvalidSignature, ValueError, TypeError):
        return False
    return True


def fingerprint(certificate: bytes) -> str:
    try:
        return f"sha256:{x509.load_pem_x509_certificate(certificate).fingerprint(hashes.SHA256()).hex()}"
    except ValueError:
        raise FedChainError("the authority is not a PEM certificate") from None
