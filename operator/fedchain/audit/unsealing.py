"""Make an encrypted task's model from its history and its sealed checkpoint, with a key that has an envelope there."""

from collections.abc import Callable, Iterable
from pathlib import Path

from fedchain.aggregation.checkpoint import Checkpoint
from fedchain.aggregation.task_key import TaskKey
from fedchain.audit import bundle
from fedchain.audit.history import History, spec_of
from fedchain.blob import Blob
from fedchain.errors import FedChainError
from fedchain.identity.envelope import Opener


def is_sealed(history: History) -> bool:
    return bool(history.task.min_group and history.standing.model)


def envelopes(history: History, hospital: str | None) -> list[str]:
    """A hospital's, or the publisher's."""
    handovers = (each.handover for each in history.handovers)
    return [found for each in handovers if (found := each.envelopes.get(hospital) if hospital else each.publisher)]


def task_key(history: History, openers: Iterable[Opener]) -> TaskKey | None:
    owners = {member.envelope_key: member.hospital for member in history.members}
    uid, fingerprint = history.task.uid, history.handovers[0].handover.key
    found = (
        TaskKey.unwrap(uid, fingerprint, envelopes(history, owners.get(each.public_key)), each) for each in openers
    )
    return next(filter(None, found), None)


def unsealed_model(history: History, sealed: bytes, key: TaskKey) -> bytes:
    checkpoint = Checkpoint.unpack(key.unseal(Blob(sealed), "the checkpoint"))
    if checkpoint.model_digest() != history.standing.model:
        raise FedChainError("the checkpoint does not hold the model that the hospitals signed")
    return checkpoint.export()


def with_model(
    files: dict[str, bytes], find_key: Callable[[History], TaskKey | None]
) -> tuple[dict[str, bytes], History | None]:
    """What `bundle.gather` gave, and the model. If that stays sealed for want of a key, also the task's history."""
    history = (
        None
        if bundle.MODEL_FILE in files or bundle.HISTORY_FILE not in files
        else History.model_validate_json(files[bundle.HISTORY_FILE])
    )
    if not history or not is_sealed(history):
        return files, None
    if not (key := find_key(history)):
        return files, history
    return files | {bundle.MODEL_FILE: unsealed_model(history, files[bundle.CHECKPOINT_FILE], key)}, None


def no_key(history: History, place: Path) -> str:
    wanted = spec_of(history.task).encryption.publisher_key
    publisher = f"the publisher's key whose public half is {wanted}, or " if wanted else ""
    cause = "" if wanted else "the task has no encryption.publisherKey, and "
    return f"the model is sealed: {cause}no key in {place} opens it. It needs {publisher}a member hospital's key"
