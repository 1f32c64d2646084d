"""Make an encrypted task's model from its history and its sealed checkpoint, with a key that has an envelope there."""

import hashlib
from collections.abc import Callable, Iterable
from pathlib import Path

from fedchain.aggregation.checkpoint import Checkpoint
from fedchain.aggregation.task_key import TaskKey, unseal_released
from fedchain.audit import bundle
from fedchain.audit.history import History, spec_of
from fedchain.blob import Blob
from fedchain.errors import FedChainError
from fedchain.identity.envelope import Opener
from fedchain.store.base import verified


def is_sealed(history: History) -> bool:
    return bool(history.task.min_group and history.standing.model)


def envelopes(history: History, hospital: str | None) -> list[str]:
    """Of the task's key: a hospital's or, in a task that release 0.1 started, the publisher's."""
    handovers = (each.handover for each in history.handovers)
    return [found for each in handovers if (found := each.envelopes.get(hospital) if hospital else each.publisher)]


def task_key(history: History, openers: Iterable[Opener]) -> TaskKey | None:
    owners = {member.envelope_key: member.hospital for member in history.members}
    uid, fingerprint = history.task.uid, history.handovers[0].handover.key
    found = (
        TaskKey.unwrap(uid, fingerprint, envelopes(history, owners.get(each.public_key)), each) for each in openers
    )
    return next(filter(None, found), None)


def unsealed_model(history: History, sealed: bytes, keys: Iterable[Opener | TaskKey]) -> bytes | None:
    """None if none of the keys opens it. A member's opens any checkpoint, and the publisher's one that was released."""
    content, released = Blob(sealed), [each.release.envelope for each in history.standing.releases or ()]
    verified(history.standing.checkpoint, content)

    def opened_with(key: Opener | TaskKey) -> Blob | None:
        if isinstance(key, TaskKey):
            return key.unseal(content, "the checkpoint")
        held = task_key(history, [key])
        return opened_with(held) if held else unseal_released(history.task.uid, content, released, key)

    if not (opened := next(filter(None, map(opened_with, keys)), None)):
        return None
    model = Checkpoint.unpack(opened).export()
    if hashlib.sha256(model).hexdigest() != history.standing.model:
        raise FedChainError("the checkpoint does not hold the model that the hospitals signed")
    return model


def with_model(
    files: dict[str, bytes], find_keys: Callable[[History], Iterable[Opener | TaskKey]]
) -> tuple[dict[str, bytes], History | None]:
    """What `bundle.gather` gave, and the model. If that stays sealed for want of a key, also the task's history."""
    history = (
        None
        if bundle.MODEL_FILE in files or bundle.HISTORY_FILE not in files
        else History.model_validate_json(files[bundle.HISTORY_FILE])
    )
    if not history or not is_sealed(history):
        return files, None
    if not (model := unsealed_model(history, files[bundle.CHECKPOINT_FILE], find_keys(history))):
        return files, history
    return files | {bundle.MODEL_FILE: model}, None


def no_key(history: History, place: Path) -> str:
    wanted, cause, publisher = spec_of(history.task).encryption.publisher_key, "", ""
    if not wanted:
        cause = "the task has no encryption.publisherKey, and "
    elif history.opens_for_publisher:
        publisher = f"the publisher's key whose public half is {wanted}, or "
    else:
        cause = "the publisher's key opens only a final model that the hospitals have released, and "
    return f"the model is sealed: {cause}no key in {place} opens it. It needs {publisher}a member hospital's key"
