"""Keeps the reading of a task's data inside its claim. The Pod that reads it also holds credentials."""

import os
from pathlib import Path

from fedchain.errors import DataError


def require_confined(root: Path, path: Path, labels: str | None) -> None:
    """Refuse unless all that a reader can reach from `path` and its table of `labels` is under `root`.

    Every link in the claim is checked, because readers also open files that the task does not name, such as the
    signal files beside a WFDB header. A header itself cannot name another folder.
    """
    inside = os.path.realpath(root)

    def leads_out(place: str | Path) -> bool:
        return not Path(os.path.realpath(place)).is_relative_to(inside)

    for field, place in (("path", path), ("labels", path / (labels or ""))):
        if "\0" in str(place) or leads_out(place):
            raise DataError(f"{field} leads out of the claim {root.name}")
    waiting = [inside]
    while waiting:
        folder = waiting.pop()
        try:
            entries = list(os.scandir(folder))
        except OSError as error:
            # Nothing can be read in a folder that is closed altogether, such as lost+found.
            if not os.access(folder, os.X_OK):
                continue
            name = os.path.relpath(folder, inside)
            raise DataError(f"the folder {name} of the claim {root.name} cannot be listed: {error.strerror}") from None
        for entry in entries:
            if entry.is_symlink() and leads_out(entry.path):
                name = os.path.relpath(entry.path, inside)
                raise DataError(f"the link {name} leads out of the claim {root.name}: remove it, or copy its target in")
            if entry.is_dir(follow_symlinks=False):
                waiting.append(entry.path)
