"""The files under a folder, and whose they are."""

import os
import re
from pathlib import Path

from fedchain.errors import DataError

MAX_FILES = 5_000_000
_STRAYS = ("thumbs.db", "desktop.ini", "dicomdir", "__macosx", "lost+found", "@eadir", "system volume information")


def is_stray(name: str) -> bool:
    """What file managers, office programs and a PACS leave about."""
    return name.startswith((".", "~$")) or name.casefold() in _STRAYS


def files_under(path: Path) -> tuple[dict[str, Path], dict[str, str]]:
    """By their paths below it, in order; and what was passed over, and why."""
    if not path.is_dir():
        return {path.name: path}, {}
    found, skipped, seen, waiting = {}, {}, {path.resolve()}, [(path, "")]
    while waiting:
        folder, prefix = waiting.pop()
        for entry in sorted(os.scandir(folder), key=lambda each: each.name):
            name = prefix + entry.name
            if is_stray(entry.name):
                skipped[name] = "a hidden or system file"
            elif not entry.is_dir():
                if not entry.is_file():
                    raise DataError("a link leads nowhere, or to something that is not a file", name)
                found[name] = Path(entry)
            elif (real := Path(entry).resolve()) in seen:
                skipped[name] = "a link to a folder that is read already"
            else:
                seen.add(real)
                waiting.append((Path(entry), f"{name}/"))
        if len(found) + len(seen) > MAX_FILES:
            raise DataError(f"a dataset may have at most {MAX_FILES:,} files")
    return dict(sorted(found.items())), skipped


def patient_in(name: str, pattern: str) -> str:
    try:
        found = re.search(pattern, name, re.IGNORECASE)
    except re.error as error:
        raise DataError(f"patientPattern is not a regular expression: {error}") from None
    if not found or not (patient := found[1 if found.re.groups else 0]):
        raise DataError("patientPattern finds no patient in a file's path", name)
    return patient
