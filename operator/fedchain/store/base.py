"""What every store offers."""

from collections.abc import Sequence
from typing import Protocol

from fedchain.errors import FedChainError
from fedchain.store.cid import cid_of


class StoreError(FedChainError):
    """Content is missing, or is not what its CID says."""


class Store(Protocol):
    def put(self, content: bytes) -> str:
        """Returns the CID, once the content is durable."""

    def get(self, cid: str) -> bytes: ...

    def release(self, cids: Sequence[str]) -> None:
        """Let content go, now or later. What is already gone is no error."""


def verified(cid: str, content: bytes) -> bytes:
    if cid_of(content) != cid:
        raise StoreError(f"the content of {cid} is damaged")
    return content
