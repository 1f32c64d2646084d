"""A backup on disk: an index, and an archive of each volume.

In version 2 each file is encrypted with age. Version 1, which is only read, has the same files in the clear. The index
holds each archive's digest, so it alone decides what belongs to the backup.
"""

import hashlib
import io
import os
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from pydantic import ValidationError

from fedchain.api.base import Model, ObjectName
from fedchain.cli.age import Identities, Read, Recipients, Write
from fedchain.durable import write_file
from fedchain.errors import FedChainError

_INDEX, _ENCRYPTED = "backup.json", ".age"
_CHUNK = 1 << 20


class Backup(Model):
    version: Literal[1, 2]
    made_at: str
    resources: list[dict[str, Any]]
    secrets: list[dict[str, Any]]
    volumes: dict[ObjectName, str]
    """The SHA-256 of each one's archive, once decompressed."""


class _ArchiveDigest:
    """Hashes what a gzip stream holds as it passes, and notices one that is not whole."""

    def __init__(self, name: object) -> None:
        self._damaged = FedChainError(f"{name} is damaged or cut short")
        self._gzip, self._hash = zlib.decompressobj(zlib.MAX_WBITS | 16), hashlib.sha256()

    def update(self, chunk: bytes) -> bytes:
        try:
            self._hash.update(self._gzip.decompress(chunk, _CHUNK))
            while self._gzip.unconsumed_tail and not self._gzip.eof:
                self._hash.update(self._gzip.decompress(self._gzip.unconsumed_tail, _CHUNK))
        except zlib.error:
            raise self._damaged from None
        # Some builds of tar pad with zeros. Anything else after the end would be unpacked unchecked.
        if self._gzip.unused_data.strip(b"\0"):
            raise self._damaged
        return chunk

    def finish(self) -> str:
        if not self._gzip.eof:
            raise self._damaged
        return self._hash.hexdigest()


@dataclass(frozen=True)
class BackupWriter:
    folder: Path
    recipients: Recipients

    def require_empty(self) -> None:
        if self.folder.exists() and any(self.folder.iterdir()):
            raise FedChainError(f"{self.folder} is not empty: each backup needs a folder of its own")

    def _place(self, name: str) -> Path:
        self.folder.mkdir(parents=True, exist_ok=True)
        self.folder.chmod(0o700)
        return self.folder / f"{name}{_ENCRYPTED}"

    def add_archive(self, claim: str, read: Read) -> str:
        """Returns its digest, for the index."""
        digest = _ArchiveDigest(f"the copy of the claim {claim}")
        with self._place(_archive_name(claim)).open("xb") as file:
            self.recipients.encrypt(lambda size: digest.update(read(size)), file.write)
            file.flush()
            os.fsync(file.fileno())
        return digest.finish()

    def finish(self, backup: Backup) -> None:
        """The index comes last, so a folder without one is no backup."""
        encrypted = io.BytesIO()
        self.recipients.encrypt(io.BytesIO(backup.model_dump_json(indent=1).encode()).read, encrypted.write)
        write_file(self._place(_INDEX), encrypted.getvalue())


def _archive_name(claim: str) -> str:
    return f"{claim}.tar.gz"


def is_encrypted(folder: Path) -> bool:
    """One encrypted file is enough, so that plain files can never stand in for part of an encrypted backup."""
    return any(folder.glob(f"*{_ENCRYPTED}"))


class BackupReader:
    """With identities it reads only version 2, and without them only version 1."""

    def __init__(self, folder: Path, identities: Identities | None) -> None:
        self._folder, self._identities = folder, identities
        if not (index := self._place(_INDEX)).exists():
            raise FedChainError(f"{folder} has no {index.name}: it is no backup, or one that did not finish")
        self._copy(index, (content := io.BytesIO()).write)
        try:
            self.backup = Backup.model_validate_json(content.getvalue())
        except ValidationError:
            raise FedChainError(f"{index} is damaged, or is from a later FedChain") from None
        if self.backup.version != (2 if identities else 1):
            raise FedChainError(f"{index} has been altered: version 2 is always encrypted, and version 1 never")

    def _place(self, name: str) -> Path:
        return self._folder / f"{name}{_ENCRYPTED if self._identities else ''}"

    def _copy(self, file: Path, write: Write) -> None:
        if self._identities:
            self._identities.decrypt(file, write)
            return
        with file.open("rb") as stream:
            while chunk := stream.read(_CHUNK):
                write(chunk)

    def copy_archive(self, claim: str, write: Write) -> None:
        """Raises, at the latest after the last write, unless it is the archive that was saved."""
        digest = _ArchiveDigest(file := self._place(_archive_name(claim)))
        self._copy(file, lambda chunk: write(digest.update(chunk)))
        if digest.finish() != self.backup.volumes[claim]:
            raise FedChainError(f"{file} is not the one that was saved")

    def verify(self) -> None:
        for claim in self.backup.volumes:
            self.copy_archive(claim, len)
