"""Work that is slow to repeat. An entry is named by the digest of all that it was made from, so none can be stale."""

import hashlib
import os
import shutil
import time
import uuid
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import zstandard

_KEPT_SECONDS = 30 * 86400
# The record of privacy spend is on the same volume.
_LEFT_FREE = 1 << 30


def key_of(*parts: bytes | str) -> str:
    digests = (hashlib.sha256(each.encode() if isinstance(each, str) else each).digest() for each in parts)
    return hashlib.sha256(b"".join(digests)).hexdigest()


@dataclass(frozen=True)
class Cache:
    folder: Path | None = None
    """Without one, nothing is kept."""

    @classmethod
    def kept_in(cls, state: Path) -> Self:
        """What has not been used for a month is let go."""
        (folder := state / "cache").mkdir(parents=True, exist_ok=True, mode=0o700)
        for entry in os.scandir(folder):
            with suppress(FileNotFoundError):
                if entry.stat().st_mtime < time.time() - _KEPT_SECONDS:
                    Path(entry).unlink()
        return cls(folder)

    def get(self, key: str) -> bytes | None:
        with suppress(FileNotFoundError, zstandard.ZstdError):
            if self.folder:
                os.utime(self.folder / key)
                return zstandard.decompress((self.folder / key).read_bytes())
        return None

    def put(self, key: str, content: bytes) -> None:
        if self.folder and shutil.disk_usage(self.folder).free > _LEFT_FREE + len(content):
            draft = self.folder / uuid.uuid4().hex
            draft.write_bytes(zstandard.ZstdCompressor(level=1, write_checksum=True).compress(content))
            draft.replace(self.folder / key)
