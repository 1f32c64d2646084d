"""Errors whose text is meant for users."""

from collections.abc import Iterable


class FedChainError(Exception):
    """A problem that the user can put right; the command line prints it without a traceback."""


class Unreachable(FedChainError):
    """Another part did not answer. The call may or may not have happened."""


class Withdrawal(FedChainError):
    """Why a hospital cannot go on with a task, whatever is put right."""


class DataError(FedChainError):
    """Unusable data. `cause` may leave the hospital; `detail` can name a file, line or value, and must stay there."""

    def __init__(self, cause: str, detail: str = "") -> None:
        super().__init__(f"{cause} ({detail})" if detail else cause)
        self.cause, self.detail = cause, detail


def listing(items: Iterable[str], separator: str = ", ", most: int = 8) -> str:
    """Join items for a message that stays short however many there are."""
    everything = list(items)
    rest = f" and {len(everything) - most} more" if len(everything) > most else ""
    return separator.join(everything[:most]) + rest


def require_version(found: object, known: int, what: str) -> None:
    """Refuse a stored format that this release cannot read."""
    if found != known:
        raise FedChainError(f"{what} has format version {found}; this FedChain reads version {known}")


def misfit(who: str, release: str, hub: str) -> str | None:
    """Releases that differ only in their last number speak the same protocol."""
    if release.split(".")[:2] == (series := hub.split(".")[:2]):
        return None
    return f"{who} runs FedChain {release or 'of no known release'} and the hub {hub}: it needs {'.'.join(series)}.x"
