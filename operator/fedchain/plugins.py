"""Models, readers and strategies of the user's own. They are installed beside FedChain, and never sent."""

from functools import cache
from importlib.metadata import EntryPoints, entry_points
from typing import Any, Literal

from fedchain.errors import FedChainError

Kind = Literal["models", "readers", "strategies"]


@cache
def _installed(kind: Kind) -> EntryPoints:
    return entry_points(group=f"fedchain.{kind}")


def is_installed(kind: Kind, name: str) -> bool:
    return name in _installed(kind).names


def load(kind: Kind, name: str) -> Any:
    if not is_installed(kind, name):
        raise FedChainError(f"{name} is not installed here: no package has that entry point in fedchain.{kind}")
    return _installed(kind)[name].load()
