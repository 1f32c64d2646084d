"""How a round's codes travel: in the clear, or under one of SEAL's schemes."""

from typing import Any

from fedchain.aggregation.carriers.base import Carrier
from fedchain.aggregation.carriers.bfv import Bfv
from fedchain.aggregation.carriers.ckks import Ckks
from fedchain.aggregation.carriers.plain import Plain
from fedchain.aggregation.carriers.seal import Encrypted
from fedchain.aggregation.encoding import Encoding

CIPHERS: dict[str, type[Encrypted]] = {"BFV": Bfv, "CKKS": Ckks}


def carrier_for(encoding: Encoding, secret_key: bytes | None = None) -> Carrier[Any]:
    """Without the secret key, an encrypted one can only add."""
    return Plain(encoding) if encoding.scheme == "None" else CIPHERS[encoding.scheme](encoding, secret_key)
