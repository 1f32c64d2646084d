"""What image builds would fetch from the internet, fetched before the cluster is cut off from it."""

import fcntl
import hashlib
import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import metadata
from pathlib import Path

from tests.cluster.programs import REPOSITORY, ClusterError, run
from tests.cluster.releases import check_out_0_1

PYTHON = (3, 11)
DEBIAN_RELEASE = "bookworm"
DEBIAN_PACKAGES = "ca-certificates,netbase,python-is-python3,python3,python3-pip,python3-venv,tzdata"


def folder() -> Path:
    """Safe to delete whenever no cluster is running."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "fedchain", "cluster")


@contextmanager
def locked(name: str) -> Iterator[None]:
    """Several clusters may start at once."""
    folder().mkdir(parents=True, exist_ok=True)
    with (folder() / f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def base_filesystem() -> Path:
    """A tar file of Debian with Python, to stand in for python:3.11-slim."""

    def make(target: Path) -> None:
        # In a mount namespace, an interrupted bootstrap leaves nothing mounted.
        # mount would also keep its notes in the host's /run.
        isolated = ["unshare", "--mount", "env", f"LIBMOUNT_UTAB={target / 'utab'}"]
        options = ["--variant=apt", f"--include={DEBIAN_PACKAGES}"]
        run(*isolated, "mmdebstrap", *options, DEBIAN_RELEASE, target / "root.tar")

    return _cached("base", f"{DEBIAN_RELEASE} {DEBIAN_PACKAGES}", make) / "root.tar"


def wheelhouse() -> Path:
    """A wheel of everything that this release's images and release 0.1's install, made again when that changes."""
    if sys.version_info[:2] != PYTHON:
        raise ClusterError("the images run Python {}.{}, so their wheels must be fetched by it too".format(*PYTHON))
    try:
        # Left to itself, pip takes a CUDA build of several gigabytes.
        torch = f"torch=={metadata.version('torch')}"
    except metadata.PackageNotFoundError:
        raise ClusterError("torch is not installed here; run this from the project's virtual environment") from None
    with tempfile.TemporaryDirectory() as earlier:
        releases = sorted({_requirements(REPOSITORY), _requirements(check_out_0_1(Path(earlier)))})

    def make(target: Path) -> None:
        # One release at a time, as their pins may conflict.
        for requirements in releases:
            run(sys.executable, "-m", "pip", "wheel", "--quiet", f"--wheel-dir={target}", *requirements, torch)

    return _cached("wheelhouse", repr([releases, torch]), make)


def _requirements(source: Path) -> tuple[str, ...]:
    script, project = source / "images" / "requirements.py", source / "pyproject.toml"
    return tuple(run(sys.executable, script, project, "build", "operator", "training").splitlines())


def _cached(kind: str, recipe: str, make: Callable[[Path], None]) -> Path:
    target = folder() / f"{kind}-{hashlib.sha256(recipe.encode()).hexdigest()[:12]}"
    with locked(kind):
        if not target.exists():
            print(f"cluster: making {target}", file=sys.stderr)
            partial = folder() / f"{kind}.partial"
            shutil.rmtree(partial, ignore_errors=True)
            partial.mkdir()
            make(partial)
            partial.rename(target)
    return target
