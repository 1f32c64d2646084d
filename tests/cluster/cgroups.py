"""A cgroup for the whole cluster, which the kubelet then takes for the machine's root."""

import ctypes
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tests.cluster.programs import ClusterError, run

ROOT = Path("/sys/fs/cgroup")
CLONE_NEWCGROUP = 0x02000000


@contextmanager
def created(name: str) -> Iterator[None]:
    """On the host: makes a new cgroup in each hierarchy, and removes them with all that was made below."""
    groups = []
    try:
        for parent in _parents():
            group = parent / name
            group.mkdir()
            groups.append(group)
            if (group / "cgroup.clone_children").exists() and (group / "cpuset.cpus").exists():
                for setting in ("cpuset.cpus", "cpuset.mems"):  # A v1 cpuset starts empty, and then takes no process.
                    (group / setting).write_text((parent / setting).read_text())
        yield
    finally:
        for group in groups:
            _remove(group)


def enter(name: str) -> None:
    """Moves this process into the cgroups that `created` made, and into a cgroup namespace rooted at them."""
    for parent in _parents():
        _join(parent / name)
    if ctypes.CDLL(None, use_errno=True).unshare(CLONE_NEWCGROUP):  # os.unshare needs Python 3.12.
        raise ClusterError(f"cannot make a cgroup namespace: {os.strerror(ctypes.get_errno())}")


def hierarchies() -> dict[Path, str]:
    """Where each hierarchy is mounted, and its controllers as /proc/self/cgroup names them (none for v2)."""
    memberships, found = _memberships(), {}
    for line in Path("/proc/self/mounts").read_text().splitlines():
        _, target, kind, options, *_ = line.split()
        if kind == "cgroup2" and Path(target).is_relative_to(ROOT):
            found[Path(target)] = ""
        elif kind == "cgroup" and Path(target).is_relative_to(ROOT):
            found[Path(target)] = next(key for key in memberships if set(key.split(",")) <= set(options.split(",")))
    return found


def mount(layout: dict[Path, str]) -> None:
    """In the cgroup namespace: mounts the hierarchies afresh, which shows only the cluster's part of each."""
    if ROOT in layout:
        run("mount", "-t", "cgroup2", "cgroup2", ROOT)
        # A v2 cgroup that hands controllers down may hold no process itself.
        (ROOT / "system").mkdir()
        _join(ROOT / "system")
        controllers = (ROOT / "cgroup.controllers").read_text().split()
        (ROOT / "cgroup.subtree_control").write_text(" ".join(f"+{name}" for name in controllers))
        return
    run("mount", "-t", "tmpfs", "tmpfs", ROOT)
    for target, controllers in layout.items():
        target.mkdir()
        if not controllers:
            run("mount", "-t", "cgroup2", "cgroup2", target)
            continue
        options = f"none,{controllers}" if controllers.startswith("name=") else controllers
        run("mount", "-t", "cgroup", "-o", options, "cgroup", target)


def _join(group: Path) -> None:
    (group / "cgroup.procs").write_text(str(os.getpid()))


def _memberships() -> dict[str, str]:
    return dict(line.split(":", 2)[1:] for line in Path("/proc/self/cgroup").read_text().splitlines())


def _parents() -> list[Path]:
    layout = hierarchies()
    if ROOT in layout:  # Pure v2: our own cgroup holds processes, so it has no controllers to give.
        return [ROOT]
    memberships = _memberships()  # Below our own, the cluster stays within the limits set on its caller.
    return [target / memberships[controllers].lstrip("/") for target, controllers in layout.items()]


def _remove(group: Path, timeout: float = 60) -> None:
    deadline = time.monotonic() + timeout
    while group.exists():
        try:
            for folder, _, _ in os.walk(group, topdown=False):
                Path(folder).rmdir()
        except OSError as error:  # Busy until the last of its processes has died.
            if time.monotonic() > deadline:
                raise ClusterError(f"could not remove the cgroup {group}: {error}") from error
            time.sleep(0.05)
