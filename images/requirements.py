"""Prints parts of pyproject.toml's requirements, one a line, so that the images keep no list of their own.

Usage: requirements.py PYPROJECT PART...

build     what building the wheel needs
operator  the dependencies, less those named in [tool.fedchain] training-only and plugin-only
training  those in training-only
imaging   that extra
"""

import re
import sys
import tomllib
from pathlib import Path


def name(requirement: str) -> str:
    """The package's name, normalised as pip does."""
    return re.sub(r"[-_.]+", "-", re.match(r"[\w.-]+", requirement.strip())[0]).lower()


def parts(pyproject: dict) -> dict[str, list[str]]:
    dependencies = pyproject["project"]["dependencies"]
    training_only = set(map(name, pyproject["tool"]["fedchain"]["training-only"]))
    left_out = training_only | set(map(name, pyproject["tool"]["fedchain"]["plugin-only"]))
    return {
        "build": pyproject["build-system"]["requires"],
        "operator": [line for line in dependencies if name(line) not in left_out],
        "training": [line for line in dependencies if name(line) in training_only],
        "imaging": pyproject["project"]["optional-dependencies"]["imaging"],
    }


if __name__ == "__main__":
    found = parts(tomllib.loads(Path(sys.argv[1]).read_text(encoding="utf-8")))
    for part in sys.argv[2:]:
        print(*sorted(found[part]), sep="\n")
