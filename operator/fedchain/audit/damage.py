"""Checks a task's saved files before they are written again, so that damage is reported instead of overwritten."""

import hashlib
from contextlib import suppress
from pathlib import Path

from pydantic import ValidationError

from fedchain.audit import bundle
from fedchain.audit.history import History
from fedchain.audit.result import Result
from fedchain.audit.verify import Audit
from fedchain.errors import FedChainError, listing


def owners(folder: Path) -> set[str]:
    """The task UIDs that the result and the history state, where those can be read."""
    found = set()
    with suppress(FileNotFoundError, ValidationError):
        found.add(Result.model_validate_json((folder / bundle.RESULT_FILE).read_bytes()).uid)
    with suppress(FileNotFoundError, ValidationError):
        found.add(History.model_validate_json((folder / bundle.HISTORY_FILE).read_bytes()).task.uid)
    return found


def saved_in(folder: Path) -> list[str]:
    return [name for name in bundle.FILES if (folder / name).exists()]


def require_room(folder: Path, uid: str) -> None:
    """Refuse a folder whose files are another task's, or are not known to be this one's."""
    if not (saved := saved_in(folder)) or uid in (found := owners(folder)):
        return
    if found:
        raise FedChainError(f"{folder} holds the model or the result of another task; choose another --out")
    raise FedChainError(
        f"{folder / bundle.RESULT_FILE} is damaged or missing, so nothing says which task the folder holds. "
        f"Move {listing(saved)} away, or choose another --out"
    )


def _is_intact(folder: Path, name: str, files: dict[str, bytes], history: History) -> bool:
    """The result and the history may be in an earlier release's format, and each seal has a signature of its own."""
    content = (folder / name).read_bytes()
    try:
        match name:
            case bundle.RESULT_FILE:
                result = Result.model_validate_json(content)
                return result.plain() == Result.of(history.model_copy(update={"version": result.version})).plain()
            case bundle.HISTORY_FILE:
                return History.model_validate_json(content).model_copy(update={"version": history.version}) == history
    except ValidationError:
        return False
    if name == bundle.SEAL_FILE:
        past = bundle.HISTORY_FILE
        can_check = (folder / past).exists() and _is_intact(folder, past, files, history)
        return not can_check or Audit(folder, None).is_sealed()
    if name == bundle.MODEL_FILE and history.standing.model:
        return hashlib.sha256(content).hexdigest() == history.standing.model
    return content == files.get(name, content)


def require_intact(folder: Path, files: dict[str, bytes]) -> None:
    """`files` are a settled task's, from its ledger and store. Any that the folder already has must agree with them."""
    if not (saved := saved_in(folder)):
        return
    history = History.model_validate_json(files[bundle.HISTORY_FILE])
    if damaged := [str(folder / name) for name in saved if not _is_intact(folder, name, files, history)]:
        verb, them = ("is", "it") if len(damaged) == 1 else ("are", "them")
        raise FedChainError(
            f"{listing(damaged)} {verb} damaged or changed, and nothing is overwritten. Move {them} away and run this "
            f"again: that rebuilds {them} from the ledger and the store, and spends no privacy"
        )
