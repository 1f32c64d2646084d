"""The names and labels of what the operator makes, and where things are mounted."""

import hashlib
import posixpath
from pathlib import Path
from typing import TYPE_CHECKING

from fedchain.federation.parts import PORT

if TYPE_CHECKING:
    from fedchain.api.source import Place

MANAGED = {"app.kubernetes.io/managed-by": "fedchain"}
COMPONENT = "app.kubernetes.io/component"
WORKLOAD = "fedchain.io/workload"
CONSORTIUM = "fedchain.io/consortium"
HOSPITAL = "fedchain.io/hospital"
TASK = "fedchain.io/task"
# On a new claim until it has been filled.
FILLING = "fedchain.io/filling"
# An administrator's label on a claim that tasks may read.
PUBLIC = "fedchain.io/public"
# On a Consortium's claims: the fingerprint of its certificate authority.
AUTHORITY = "fedchain.io/authority"
NODE = "kubernetes.io/hostname"

CONFIG = Path("/fedchain/config")
LEDGER_IDENTITY = Path("/fedchain/ledger")
STORE_TOKEN = Path("/fedchain/store")
RECORDS = Path("/fedchain/records")
STATE = Path("/fedchain/state")
_DATA = Path("/fedchain/data")
# A StatefulSet adds to its name in a label, which holds 63 characters.
_MAX_NAME = 52


def child(component: str, *owners: str, salt: str = "") -> str:
    """A DNS label. A digest keeps apart names that are cut short, and pairs such as (a-b, c) and (a, b-c).

    With an owner's UID as the `salt`, nobody can choose a name for it whose child takes the name of another's.
    """
    name = "-".join(["fedchain", component, *owners])
    if len(name) <= _MAX_NAME and len(owners) == 1 and not salt:
        return name
    distinct = "/".join([*owners, salt] if salt else owners)
    return f"{name[: _MAX_NAME - 9].rstrip('-')}-{hashlib.sha256(distinct.encode()).hexdigest()[:8]}"


def host(service: str, namespace: str) -> str:
    return f"{service}.{namespace}.svc"


def address(service: str, namespace: str) -> str:
    return f"{host(service, namespace)}:{PORT}"


def default_dataset_claim(hospital: str) -> str:
    return f"data-{hospital}"


def dataset_claim(hospital: str, source: Place) -> str:
    return source.claim_name or default_dataset_claim(hospital)


def evaluation_claim(consortium: str, source: Place) -> str:
    return source.claim_name or f"evaluation-{consortium}"


def data_mount(claim: str) -> Path:
    return _DATA / claim


def data_path(claim: str, source: Place) -> Path:
    """The claim is the root, so neither `/` nor `..` leads out of it."""
    return data_mount(claim) / posixpath.normpath(f"/{source.path}").lstrip("/")
