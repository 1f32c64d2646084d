"""On one machine there are no claims, so a task is kept from a hospital's private files by what they are."""

import glob
import hashlib
import os
import re
import stat
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from fedchain.api.source import Place, Source

FileId = tuple[int, int]
_SAMPLE_BYTES = 4096
# Unrelated folders hold equal copies of these, and no reader takes them for data.
_BOILERPLATE = re.compile(r"\..*|(readme|licen[cs]e)(\..*)?|annotators|records|thumbs\.db|desktop\.ini", re.IGNORECASE)


@dataclass
class _File:
    path: Path
    size: int
    """0 for one whose content is not compared."""

    @cached_property
    def sample(self) -> bytes | None:
        """A digest of its start and its middle, which tells most files of one size apart."""
        with suppress(OSError), self.path.open("rb", buffering=0) as stream:
            start = stream.read(_SAMPLE_BYTES)
            stream.seek(self.size // 2)
            return hashlib.sha256(start + stream.read(_SAMPLE_BYTES)).digest()
        return None

    @cached_property
    def digest(self) -> bytes | None:
        with suppress(OSError), self.path.open("rb") as stream:
            return hashlib.file_digest(stream, "sha256").digest()
        return None


class Publication:
    """The files that a task would publish from one place."""

    def __init__(self, path: Path, place: Place) -> None:
        self._files = _files_of(path, place)
        self._by_size: dict[int, list[_File]] = defaultdict(list)
        self._by_sample: dict[int, dict[bytes | None, list[_File]]] = {}
        for file in self._files.values():
            if file.size:
                self._by_size[file.size].append(file)

    def exposed(self, path: Path, dataset: Source) -> Path | None:
        """A file of the dataset that is among them, itself or as a copy."""
        private = _files_of(path, dataset)
        same = (file.path for identity, file in private.items() if identity in self._files)
        return next(same, None) or next((file.path for file in private.values() if self._has_copy(file)), None)

    def _has_copy(self, file: _File) -> bool:
        if file.size not in self._by_size or not file.sample:
            return False
        if file.size not in self._by_sample:
            self._by_sample[file.size] = defaultdict(list)
            for each in self._by_size[file.size]:
                self._by_sample[file.size][each.sample].append(each)
        return any(each.digest == file.digest for each in self._by_sample[file.size].get(file.sample, ()))


def _files_of(path: Path, place: Place) -> dict[FileId, _File]:
    """Every file that reading it may touch, by device and inode, so that no link or other spelling hides one."""
    roots = [path]
    if isinstance(place, Source):
        roots += [path / place.labels] if place.labels else []
        if place.format == "WFDB" and not path.is_dir():
            # A record is several files, and goes by its name with or without a suffix.
            roots += path.parent.glob(f"{glob.escape(path.name.removesuffix('.hea'))}.*")
    seen: set[FileId] = set()
    return dict(each for root in roots for each in _walk(root, seen))


def _walk(root: Path, seen: set[FileId]) -> Iterator[tuple[FileId, _File]]:
    waiting = [top := Path(os.path.realpath(root))]
    while waiting:
        # What cannot be reached cannot be read either, and its reader says so.
        with suppress(OSError):
            status = (path := waiting.pop()).stat()
            if (identity := (status.st_dev, status.st_ino)) in seen:
                continue
            seen.add(identity)
            if stat.S_ISDIR(status.st_mode):
                waiting += path.iterdir()
            else:
                is_data = stat.S_ISREG(status.st_mode) and (path is top or not _BOILERPLATE.fullmatch(path.name))
                yield identity, _File(path, status.st_size if is_data else 0)
