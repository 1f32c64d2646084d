"""The files that users take away from a task, built from the ledger and the store alone."""

import asyncio
import hashlib
from pathlib import Path
from typing import Literal

from fedchain.aggregation.checkpoint import Checkpoint
from fedchain.api.task import BUILT_IN_MODELS
from fedchain.audit.history import History, spec_of
from fedchain.audit.result import Result
from fedchain.blob import Blob
from fedchain.durable import write_file
from fedchain.identity.credentials import Credentials, load_key
from fedchain.ledger.base import Ledger
from fedchain.store.base import Store, StoreError
from fedchain_chaincode.queries import GetStanding
from fedchain_chaincode.records import Digest, Hex, Record, Task
from fedchain_chaincode.signatures import sign

RESULT_FILE = "result.json"
MODEL_FILE = "model.safetensors"
FROZEN_FILE = "frozen.safetensors"
AUDIT_FOLDER = "audit"
HISTORY_FILE = f"{AUDIT_FOLDER}/ledger.json"
CHECKPOINT_FILE = f"{AUDIT_FOLDER}/checkpoint"
SEAL_FILE = f"{AUDIT_FOLDER}/seal.json"
# In the order in which they are written: the result says whose the rest is.
FILES = (RESULT_FILE, FROZEN_FILE, MODEL_FILE, HISTORY_FILE, CHECKPOINT_FILE, SEAL_FILE)


class Sealed(Record):
    history: Digest

    @classmethod
    def of(cls, history: History) -> Sealed:
        return cls(history=hashlib.sha256(history.canonical()).hexdigest())


class Seal(Record):
    """The coordinator's word that this history is the ledger's."""

    version: Literal[1] = 1
    authority: str
    certificate: str
    signature: Hex


def _frozen(task: Task, store: Store) -> dict[str, bytes]:
    cid = Checkpoint.head_of(store.get(task.initial_checkpoint)).card.frozen
    return {FROZEN_FILE: store.get(cid).read()} if cid else {}


async def gather(task: Task, ledger: Ledger, store: Store, coordinator: Credentials) -> dict[str, bytes]:
    """The result and the newest committed model and, once the task is settled, the audit bundle.

    In place of an encrypted task's model come its history and its sealed checkpoint, from which a key can make it.
    """
    standing = await ledger.call(GetStanding(task=task.uid))
    while True:
        try:
            content = await asyncio.to_thread(lambda: store.get(standing.checkpoint).read())  # noqa: B023
            break
        except StoreError:
            # A running task may have moved on, and let this checkpoint go.
            earlier, standing = standing, await ledger.call(GetStanding(task=task.uid))
            if standing.checkpoint == earlier.checkpoint:
                raise
    history = await History.read(ledger, task, standing)
    files = {RESULT_FILE: Result.of(history).model_dump_json(indent=1).encode() + b"\n"}
    if standing.committed and not task.min_group:
        files[MODEL_FILE] = Checkpoint.unpack(Blob(content)).export()
    if standing.committed and spec_of(task).model.name not in BUILT_IN_MODELS:
        files |= await asyncio.to_thread(_frozen, task, store)
    if history.settlement or task.min_group:
        files |= {
            HISTORY_FILE: history.model_dump_json(indent=1, exclude_none=True).encode() + b"\n",
            CHECKPOINT_FILE: content,
        }
    if not history.settlement:
        return files
    seal = Seal(
        authority=coordinator.authority.decode(),
        certificate=coordinator.certificate.decode(),
        signature=sign(load_key(coordinator.key), Sealed.of(history)),
    )
    return files | {SEAL_FILE: seal.model_dump_json(indent=1).encode() + b"\n"}


def result_in(files: dict[str, bytes]) -> Result:
    return Result.model_validate_json(files[RESULT_FILE])


def save(folder: Path, files: dict[str, bytes]) -> None:
    for name in FILES:
        if name in files:
            write_file(folder / name, files[name])
