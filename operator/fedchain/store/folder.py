"""A folder of files named by CID."""

from dataclasses import dataclass
from pathlib import Path

from fedchain.durable import write_file
from fedchain.store.base import StoreError, verified
from fedchain.store.cid import cid_of


@dataclass(frozen=True)
class FolderStore:
    folder: Path

    def put(self, content: bytes) -> str:
        cid = cid_of(content)
        write_file(self.folder / cid, content)
        return cid

    def get(self, cid: str) -> bytes:
        if not cid.isalnum() or not (self.folder / cid).is_file():
            raise StoreError(f"the store does not hold {cid}")
        return verified(cid, (self.folder / cid).read_bytes())
