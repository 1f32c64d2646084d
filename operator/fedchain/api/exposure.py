"""On one machine there are no claims, so a task is kept from a hospital's private files by what they are."""

import glob
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from fedchain.api.source import Place, Source

FileId = tuple[int, int]


def files_of(path: Path, place: Place) -> set[FileId]:
    """Every file that reading it may touch, by device and inode, so that no link or other spelling hides one."""
    roots = [path]
    if isinstance(place, Source):
        roots += [path / place.labels] if place.labels else []
        if place.format == "WFDB" and not path.is_dir():
            # A record is several files, and goes by its name with or without a suffix.
            roots += path.parent.glob(f"{glob.escape(path.name.removesuffix('.hea'))}.*")
    seen: set[FileId] = set()
    return {each for root in roots for each in _walk(root, seen)}


def _walk(root: Path, seen: set[FileId]) -> Iterator[FileId]:
    waiting = [os.path.realpath(root)]
    while waiting:
        # What cannot be reached cannot be read either, and its reader says so.
        with suppress(OSError):
            status = (path := Path(waiting.pop())).stat()
            if (file := (status.st_dev, status.st_ino)) in seen:
                continue
            seen.add(file)
            if path.is_dir():
                waiting += map(str, path.iterdir())
            else:
                yield file
