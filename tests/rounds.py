"""A round's arithmetic, without a network."""

from functools import cache

import numpy as np

from fedchain.aggregation.carriers import CIPHERS, carrier_for
from fedchain.aggregation.encoding import Encoding
from fedchain.aggregation.gathering import Sum
from fedchain.aggregation.quantising import Quantiser
from fedchain.blob import Blob

SCHEMES = ("None", "BFV", "CKKS")


@cache
def secret_key(scheme, name="ours"):
    return CIPHERS[scheme].new_secret_key() if scheme in CIPHERS else None


def encoding(scheme, size, **changes):
    terms = {"task": "t", "round": 1, "key": None, "hospitals": 1, "largest": 1, "reach": {"move": 64, "norm": 1e9}}
    return Encoding(scheme=scheme, size=size, **terms | changes)


def carrier(scheme, size, key_name="ours", **changes):
    return carrier_for(encoding(scheme, size, **changes), secret_key(scheme, key_name))


def sent(way, update=None, examples=1, codes=None):
    return Blob.of(way.encode(Quantiser(way.encoding).codes(update, examples)[0] if codes is None else codes))


def decoded(way, total, members):
    return np.concatenate(list(way.decode(total, members)))


def total_of(way, parts):
    """Added as an aggregator does, with no key."""
    total = Sum(carrier_for(way.encoding))
    for content, examples in parts:
        total.add(content, examples)
    return total.encoded()
