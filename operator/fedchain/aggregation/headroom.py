"""How many bits a sum has room for. BFV sets the limit, and every scheme keeps to it, so all give the same model."""

from fedchain.api.task import MAX_HOSPITALS
from fedchain.errors import FedChainError

CIPHER_BITS = 60
PLAIN_BITS = 50
# SEAL draws its noise from a centred binomial, which cannot pass 21, and rounds by at most a half when it encrypts.
_MOST_NOISE = 21.5
_FEWEST_FULL_BITS, _MOST_FULL_BITS = 23, 32


def guard_bits(hospitals: int) -> int:
    """A slot's lowest bits, left empty because the noise of this many ciphertexts could reach them at worst."""
    if hospitals > MAX_HOSPITALS:
        raise FedChainError(f"a round has room for at most {MAX_HOSPITALS:,} hospitals, not {hospitals:,}")
    # The ciphertext modulus is a prime just under its power of two.
    noise = hospitals * _MOST_NOISE / (0.999 * 2 ** (CIPHER_BITS - PLAIN_BITS))
    return int(noise + 0.5).bit_length() + 1 if noise >= 0.5 else 0


def slot_bits(hospitals: int) -> int:
    return PLAIN_BITS - guard_bits(hospitals)


def full_width(hospitals: int) -> int:
    """The bits of an uncompressed sum, sign and carries included: half a slot, while that is precise enough."""
    half = slot_bits(hospitals) // 2
    return half if half >= _FEWEST_FULL_BITS else _MOST_FULL_BITS
