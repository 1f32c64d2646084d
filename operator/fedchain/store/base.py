"""What every store offers."""

from collections.abc import Sequence
from typing import Protocol

from fedchain.blob import Blob
from fedchain.errors import FedChainError
from fedchain.store.cid import cid_of


class StoreError(FedChainError):
    """Content is missing, or is not what its CID says."""


class Store(Protocol):
    def put(self, content: Blob) -> str:
        """Returns the CID, once the content is durable."""

    def get(self, cid: str) -> Blob: ...

    def release(self, cids: Sequence[str]) -> None:
        """Let content go, now or later. What is already gone is no error."""


def verified(cid: str, content: Blob) -> Blob:
    if cid_of(content) != cid:
        raise StoreError(f"the content of {cid} is damaged")
    return content
