"""A certificate authority that lives as long as one cluster."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

SERVER_NAMES = ("localhost", "kubernetes", "kubernetes.default.svc", "kubernetes.default.svc.cluster.local")


@dataclass(frozen=True)
class Identity:
    certificate: Path
    key: Path


class Authority:
    def __init__(self, folder: Path):
        folder.mkdir(mode=0o700)
        self._folder = folder
        self._key = ec.generate_private_key(ec.SECP256R1())
        self._name = x509.Name.from_rfc4514_string("CN=test-cluster")
        signs_certificates = x509.KeyUsage(True, False, False, False, False, True, False, False, False)
        extensions = [x509.BasicConstraints(ca=True, path_length=0), signs_certificates]
        self.certificate = self._issue("ca", self._name, self._key, extensions).certificate

    def server(self, addresses: list[str]) -> Identity:
        names = [*map(x509.DNSName, SERVER_NAMES), *(x509.IPAddress(ip_address(address)) for address in addresses)]
        return self._leaf("server", "CN=server", [x509.SubjectAlternativeName(names)])

    def administrator(self) -> Identity:
        return self._leaf("admin", "CN=admin,O=system:masters", [])

    def _leaf(self, stem: str, subject: str, extensions: list) -> Identity:
        key = ec.generate_private_key(ec.SECP256R1())
        return self._issue(stem, x509.Name.from_rfc4514_string(subject), key, extensions)

    def _issue(self, stem: str, subject: x509.Name, key: ec.EllipticCurvePrivateKey, extensions: list) -> Identity:
        now = datetime.now(UTC)
        builder = (
            x509.CertificateBuilder()
            .subject_name(subject)
            .issuer_name(self._name)
            .public_key(key.public_key())
            .serial_number(x509.random_serial_number())
            .not_valid_before(now - timedelta(hours=1))
            .not_valid_after(now + timedelta(days=30))
            .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
            .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key()), critical=False)
        )
        for extension in extensions:
            builder = builder.add_extension(extension, critical=True)
        identity = Identity(self._folder / f"{stem}.crt", self._folder / f"{stem}.key")
        pem = serialization.Encoding.PEM
        identity.certificate.write_bytes(builder.sign(self._key, hashes.SHA256()).public_bytes(pem))
        identity.key.write_bytes(
            key.private_bytes(pem, serialization.PrivateFormat.TraditionalOpenSSL, serialization.NoEncryption())
        )
        return identity
