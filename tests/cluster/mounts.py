"""Arranges a new mount namespace so that what the cluster writes never reaches the host."""

from pathlib import Path

from tests.cluster import cgroups
from tests.cluster.programs import run

# The kubelet insists on these machine-wide settings. It is shown files that hold them.
KUBELET_SYSCTLS = {
    "vm/overcommit_memory": 1,
    "vm/panic_on_oom": 0,
    "kernel/panic": 10,
    "kernel/panic_on_oops": 1,
    "kernel/keys/root_maxkeys": 1_000_000,
    "kernel/keys/root_maxbytes": 25_000_000,
}


def isolate(state: Path) -> None:
    # First, because mount keeps its own notes in /run.
    run("mount", "--no-mtab", "-t", "tmpfs", "-o", "mode=755", "tmpfs", "/run")
    for folder in ("/etc", "/var/lib", "/var/log"):
        _copy_on_write(folder, state / "overlays" / folder.lstrip("/"))

    layout = cgroups.hierarchies()
    run("umount", "--recursive", "--lazy", cgroups.ROOT)
    run("mount", "-t", "sysfs", "sysfs", "/sys")  # /sys/class/net shows the namespace that mounted it.
    cgroups.mount(layout)

    for name, value in KUBELET_SYSCTLS.items():
        stand_in = state / "sysctls" / name
        stand_in.parent.mkdir(parents=True, exist_ok=True)
        stand_in.write_text(f"{value}\n")
        run("mount", "--bind", stand_in, f"/proc/sys/{name}")

    # Volumes must propagate into containers. unshare has already cut the ties to the host's mounts.
    run("mount", "--make-rshared", "/")


def bind(source: Path, target: Path) -> None:
    for folder in (source, target):
        folder.mkdir(parents=True, exist_ok=True)
    run("mount", "--bind", source, target)


def _copy_on_write(folder: str, scratch: Path) -> None:
    upper, work = scratch / "upper", scratch / "work"
    upper.mkdir(parents=True)
    work.mkdir()
    run("mount", "-t", "overlay", "-o", f"lowerdir={folder},upperdir={upper},workdir={work}", "overlay", folder)
