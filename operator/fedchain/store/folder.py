"""A folder of files named by CID."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from fedchain.blob import Blob
from fedchain.durable import write_file
from fedchain.metrics import STORE_CALLS
from fedchain.store.base import StoreError, verified
from fedchain.store.cid import cid_of


@dataclass(frozen=True)
class FolderStore:
    folder: Path

    @STORE_CALLS.labels("put").time()
    def put(self, content: Blob) -> str:
        cid = cid_of(content)
        write_file(self.folder / cid, content)
        return cid

    @STORE_CALLS.labels("get").time()
    def get(self, cid: str) -> Blob:
        try:
            return verified(cid, Blob.open(self._path(cid)))
        except FileNotFoundError:
            raise StoreError(f"the store does not hold {cid}") from None

    def release(self, cids: Sequence[str]) -> None:
        for cid in cids:
            self._path(cid).unlink(missing_ok=True)

    def _path(self, cid: str) -> Path:
        if not cid.isalnum():
            raise StoreError(f"the store does not hold {cid}")
        return self.folder / cid
