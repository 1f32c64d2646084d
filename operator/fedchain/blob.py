"""Content too large to copy about: in memory while it is small, and otherwise in a file."""

import hashlib
import os
import tempfile
import weakref
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import IO

CHUNK = 1 << 20
_IN_MEMORY = 4 << 20
_LENGTH = 4


class Blob:
    """It never changes, so any thread may read it."""

    def __init__(self, content: bytes | IO[bytes]) -> None:
        self._content = content
        if isinstance(content, bytes):
            self.size = len(content)
        else:
            self.size = os.fstat(content.fileno()).st_size
            weakref.finalize(self, content.close)

    @staticmethod
    def of(chunks: Iterable[bytes]) -> Blob:
        spool = Spool()
        for chunk in chunks:
            spool.write(chunk)
        return spool.finish()

    @staticmethod
    def open(path: Path) -> Blob:
        return Blob(path.open("rb"))

    def part(self, start: int, size: int) -> bytes:
        if isinstance(self._content, bytes):
            return self._content[start : start + size]
        return os.pread(self._content.fileno(), size, start)

    def chunks(self, size: int = CHUNK) -> Iterator[bytes]:
        return (self.part(start, size) for start in range(0, self.size, size))

    def read(self) -> bytes:
        return self._content if isinstance(self._content, bytes) else b"".join(self.chunks(1 << 30))

    @cached_property
    def digest(self) -> str:
        hashed = hashlib.sha256()
        for chunk in self.chunks():
            hashed.update(chunk)
        return hashed.hexdigest()

    def frames(self, longest: int = 2 * CHUNK) -> Iterator[bytes]:
        """What `framed` joined. Raises ValueError at the first one that is cut short or too long."""
        start = 0
        while start < self.size:
            size = int.from_bytes(self.part(start, _LENGTH), "little")
            start += _LENGTH + size
            if size > longest or start > self.size:
                raise ValueError("a frame is cut short, or too long")
            yield self.part(start - size, size)


class Spool:
    """Gathers a Blob."""

    def __init__(self, in_memory: int = _IN_MEMORY) -> None:
        self.size, self._in_memory = 0, in_memory
        self._chunks: list[bytes] = []
        self._file: IO[bytes] | None = None

    def write(self, chunk: bytes) -> None:
        self.size += len(chunk)
        self._chunks.append(chunk)
        if self.size > self._in_memory:
            self._file = self._file or tempfile.TemporaryFile()  # noqa: SIM115
            self._file.writelines(self._chunks)
            self._chunks.clear()

    def finish(self) -> Blob:
        if not self._file:
            return Blob(b"".join(self._chunks))
        self._file.flush()
        return Blob(self._file)


def framed(frames: Iterable[bytes]) -> Iterator[bytes]:
    """Each frame after its length, in chunks of a size that is worth sending."""
    waiting: list[bytes] = []
    size = 0
    for frame in frames:
        waiting += len(frame).to_bytes(_LENGTH, "little"), frame
        if (size := size + len(frame)) >= CHUNK:
            yield b"".join(waiting)
            waiting, size = [], 0
    if waiting:
        yield b"".join(waiting)
