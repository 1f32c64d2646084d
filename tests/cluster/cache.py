"""What image builds would fetch from the internet, fetched before the cluster is cut off from it."""

import fcntl
import hashlib
import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

from tests.cluster import cuda
from tests.cluster.programs import REPOSITORY, run
from tests.cluster.releases import check_out_0_1

DEBIAN_RELEASE = "bookworm"
DEBIAN_PACKAGES = "ca-certificates,netbase,tzdata"
# Release 0.1 needs Debian's own build, as conda-forge's has no os.memfd_create.
DEBIAN_PYTHON, PYTHON_PACKAGES = "3.11", ",python-is-python3,python3,python3-pip,python3-venv"


@dataclass(frozen=True)
class Materials:
    """What one release's images are built from."""

    base_filesystem: Path
    wheelhouse: Path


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


def current() -> Materials:
    return _materials(
        REPOSITORY, (REPOSITORY / ".python-version").read_text().strip(), f"torch=={metadata.version('torch')}"
    )


def of_0_1() -> Materials:
    """With the Python and the torch that it was released with."""
    with tempfile.TemporaryDirectory() as source:
        return _materials(check_out_0_1(Path(source)), DEBIAN_PYTHON, "torch==2.13.*")


def _materials(source: Path, python: str, *pins: str) -> Materials:
    return Materials(_base_filesystem(python), _wheelhouse(python, (*_requirements(source), *pins)))


def _install_python(version: str, prefix: Path, *options: str) -> None:
    channel = ["--override-channels", "--channel=conda-forge"]
    run("micromamba", "create", "--quiet", "--yes", *channel, "--prefix", prefix, *options, f"python={version}", "pip")


def _base_filesystem(python: str) -> Path:
    """A tar file of Debian with Python, to stand in for the official slim image."""
    packages = DEBIAN_PACKAGES + PYTHON_PACKAGES * (python == DEBIAN_PYTHON)

    def make(target: Path) -> None:
        # In a mount namespace, an interrupted bootstrap leaves nothing mounted.
        # mount would also keep its notes in the host's /run.
        isolated = ["unshare", "--mount", "env", f"LIBMOUNT_UTAB={target / 'utab'}"]
        options = ["--variant=apt", f"--include={packages}"]
        with tempfile.TemporaryDirectory() as scratch:
            if python != DEBIAN_PYTHON:
                _install_python(python, prefix := Path(scratch, "python"), "--relocate-prefix=/usr/local")
                options.append(f"--customize-hook=sync-in {prefix} /usr/local")
            run(*isolated, "mmdebstrap", *options, DEBIAN_RELEASE, target / "root.tar")

    return _cached(f"base-{python}", f"{DEBIAN_RELEASE} {packages}", make) / "root.tar"


def _wheelhouse(python: str, requirements: tuple[str, ...]) -> Path:
    """A wheel of everything that the images install, made again when that changes."""

    def make(target: Path) -> None:
        with tempfile.TemporaryDirectory() as scratch:
            _install_python(python, prefix := Path(scratch, "python"))
            run(prefix / "bin/python", "-m", "pip", "wheel", "--quiet", f"--wheel-dir={target}", *requirements)
        if python == "{}.{}".format(*sys.version_info):
            cuda.empty_wheels(target)

    return _cached(f"wheelhouse-{python}", repr(requirements), make)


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
