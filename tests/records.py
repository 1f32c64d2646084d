"""Ledger records, with whatever does not matter filled in."""

import uuid

from fedchain.blob import Blob
from fedchain.store.cid import cid_of
from fedchain_chaincode.records import Member, Task
from fedchain_chaincode.signatures import public_key_text

CID = cid_of(Blob(b""))


def task_record(**terms):
    usual = {"uid": str(uuid.uuid4()), "name": "study", "terms": "", "rounds": 1, "quorum": 1, "classes": []}
    return Task(**usual | {"initial_checkpoint": CID, "started_at": ""} | terms)


def member_records(keys, examples):
    shared = {"envelope_key": "A" * 43 + "=", "examples": examples, "patients": 10, "trial": True}
    return [Member(hospital=name, public_key=public_key_text(key.public_key()), **shared) for name, key in keys.items()]
