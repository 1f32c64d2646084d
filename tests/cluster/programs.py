"""Finds and runs the programs that the cluster is made of."""

import os
import shutil
import subprocess
from collections.abc import Iterable
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[2]


class ClusterError(Exception):
    """The cluster could not be set up."""


class MissingPrograms(ClusterError):
    """Something that `.ci/install-cluster` installs is not there."""


def search_path() -> str:
    """PATH, with the installer's programs first and Debian's system folders last."""
    tools = Path(os.environ.get("FEDCHAIN_CLUSTER_TOOLS") or "/opt/fedchain-cluster", "bin")
    first = [str(tools)] if tools.is_dir() else []
    return os.pathsep.join(dict.fromkeys([*first, *os.get_exec_path(), "/usr/sbin", "/sbin"]))


def require(names: Iterable[str]) -> None:
    missing = [name for name in names if not shutil.which(name, path=search_path())]
    if missing:
        raise MissingPrograms(f"missing programs: {', '.join(missing)} (.ci/install-cluster installs them)")


def run(*command: object, stdin: str = "") -> str:
    """Runs a command quietly and returns its output. A failure carries what it printed."""
    words = [str(word) for word in command]
    done = subprocess.run(words, input=stdin, capture_output=True, text=True, env=os.environ | {"PATH": search_path()})
    if done.returncode:
        raise ClusterError(f"{' '.join(words)} exited with {done.returncode}:\n{(done.stdout + done.stderr)[-4000:]}")
    return done.stdout.strip()
