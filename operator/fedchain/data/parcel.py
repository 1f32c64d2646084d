"""A file or folder as a stream, which appears at the other end whole or not at all."""

import filecmp
import os
import tarfile
import tempfile
from pathlib import Path
from typing import IO

from fedchain.errors import FedChainError

_CONTENT, _END = "content", "end"


def pack(path: Path, stream: IO[bytes]) -> None:
    with tarfile.open(fileobj=stream, mode="w|", dereference=True, bufsize=1 << 20) as archive:
        archive.add(path, _CONTENT)
        # A tar stream that is cut between two files looks whole.
        archive.addfile(tarfile.TarInfo(_END))


def unpack(stream: IO[bytes], target: Path, replace: bool) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".upload-") as folder:
        draft = Path(folder)
        try:
            with tarfile.open(fileobj=stream, mode="r|", bufsize=1 << 20) as archive:
                for member in archive:
                    _extract(archive, member, draft)
        except tarfile.TarError:
            pass
        if not (draft / _END).exists():
            raise FedChainError("the upload was cut short; nothing has changed")
        if target.exists():
            if _same(draft / _CONTENT, target):
                return
            if not replace:
                raise FedChainError(
                    f"the volume already holds other data as {target.name}; add --replace to overwrite it"
                )
            target.rename(draft / "replaced")
        os.sync()
        (draft / _CONTENT).rename(target)


def _extract(archive: tarfile.TarFile, member: tarfile.TarInfo, folder: Path) -> None:
    place = (folder / member.name).resolve()
    if not place.is_relative_to(folder.resolve()) or not (member.isdir() or member.isfile()):
        raise FedChainError(f"{member.name} is not a plain file or folder within the upload")
    if member.isdir():
        place.mkdir(exist_ok=True)
    else:
        archive.makefile(member, place)


def _same(one: Path, other: Path) -> bool:
    if not (one.is_dir() and other.is_dir()):
        return filecmp.cmp(one, other, shallow=False)
    names = sorted(each.name for each in one.iterdir())
    return names == sorted(each.name for each in other.iterdir()) and all(
        _same(one / name, other / name) for name in names
    )
