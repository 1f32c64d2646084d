"""ECDSA signatures over records."""

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from fedchain_chaincode.records import Record

CURVE = ec.SECP256R1()


def _message(record: Record) -> bytes:
    # The prefix keeps a signature on one kind of record from passing for another.
    return f"fedchain.io/{type(record).__name__}\n".encode() + record.canonical()


def public_key_text(key: ec.EllipticCurvePublicKey) -> str:
    return key.public_bytes(serialization.Encoding.X962, serialization.PublicFormat.UncompressedPoint).hex()


def sign(key: ec.EllipticCurvePrivateKey, record: Record) -> str:
    return key.sign(_message(record), ec.ECDSA(hashes.SHA256())).hex()


def is_signed_by(public_key: str, record: Record, signature: str) -> bool:
    try:
        key = ec.EllipticCurvePublicKey.from_encoded_point(CURVE, bytes.fromhex(public_key))
        key.verify(bytes.fromhex(signature), _message(record), ec.ECDSA(hashes.SHA256()))
    except InvalidSignature, ValueError:
        return False
    return True
