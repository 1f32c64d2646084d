"""Whether a Consortium's certificate authority may be used, must be made, or has been lost.

A new authority cuts off every remote hospital, so one is made only for a consortium that never had any, or on request.
"""

from functools import lru_cache

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm

from fedchain.api.consortium import REPLACE_AUTHORITY, Consortium
from fedchain.controllers import names
from fedchain.controllers.pods import Object
from fedchain.identity.authority import fingerprint, has_issued
from fedchain.identity.credentials import Credentials, load_key

# Stands for the fingerprint where volumes show that there was an authority, but nothing records which.
UNKNOWN = "unknown"


@lru_cache(maxsize=1024)
def sound_fingerprint(root: Credentials) -> str | None:
    """None unless this is a self-signed certificate with its own key."""
    try:
        is_own_key = load_key(root.key).public_key() == x509.load_pem_x509_certificate(root.certificate).public_key()
    except ValueError, TypeError, UnsupportedAlgorithm:
        return None
    is_root = root.authority == root.certificate and has_issued(root.certificate, root.certificate)
    return fingerprint(root.certificate) if is_own_key and is_root else None


def recorded_fingerprint(consortium: Consortium, claims: list[Object]) -> str | None:
    """The status has it and, since a status goes with its Consortium, so do the claims."""
    stamps = (each["metadata"].get("annotations", {}).get(names.AUTHORITY) for each in claims)
    return (consortium.status and consortium.status.authority) or next(filter(None, stamps), None)


def may_replace(consortium: Consortium, recorded: str | None) -> bool:
    """The annotation names the authority to give up, so one that is left in a manifest does not cover a later loss."""
    return recorded in (None, consortium.metadata.annotations.get(REPLACE_AUTHORITY))


def stamped(child: Object, consortium: Consortium, recorded: str) -> Object:
    """A Consortium's child, with the authority's fingerprint on it if it is a claim."""
    if child["kind"] != "PersistentVolumeClaim":
        return child
    labels = child["metadata"]["labels"] | {names.CONSORTIUM: consortium.name}
    return child | {"metadata": child["metadata"] | {"labels": labels, "annotations": {names.AUTHORITY: recorded}}}
