"""The image registry, and buildah set up to build for it with no network."""

import shutil
from pathlib import Path

from tests.cluster import cache, mounts
from tests.cluster.components import Components
from tests.cluster.network import REGISTRY, REGISTRY_PORT
from tests.cluster.ports import accepts_connections
from tests.cluster.programs import run

PAUSE_IMAGE = f"{REGISTRY}/pause:latest"
PROJECT_IMAGES = ("fedchain-operator", "fedchain-trainer")


def environment(state: Path) -> dict[str, str]:
    return {
        "REGISTRY": REGISTRY,
        "CONTAINER_TOOL": "buildah",
        "BUILDAH_ISOLATION": "chroot",  # Build steps need no network or cgroup of their own here.
        "CONTAINERS_STORAGE_CONF": str(state / "storage.conf"),
        "CONTAINERS_REGISTRIES_CONF": str(state / "registries.conf"),
    }


def start(components: Components, base_filesystems: list[Path]) -> None:
    """Needs `environment` in effect."""
    _start_registry(components)
    _configure_buildah(components)
    with cache.locked("buildah"):
        for each in base_filesystems:
            _import(base_image(each), each, "/", "--env=PATH=/usr/local/bin:/usr/bin:/usr/sbin")
        _import(PAUSE_IMAGE, Path(shutil.which("catatonit")), "/pause", '--entrypoint=["/pause", "-P"]')
        components.wait_until("the registry", lambda: accepts_connections(REGISTRY_PORT))
        run("buildah", "push", PAUSE_IMAGE)


def _start_registry(components: Components) -> None:
    # Layers are kept between runs, so a push sends only the new ones. Tags are not: a cluster must never run an
    # image that an earlier run, or another checkout, pushed.
    root = cache.folder() / "registry"
    for name in PROJECT_IMAGES:
        mounts.bind(components.folder / "tags" / name, root / "docker/registry/v2/repositories" / name / "_manifests")
    settings = {
        "version": "0.1",
        "log": {"level": "warn", "accesslog": {"disabled": True}},
        "storage": {"filesystem": {"rootdirectory": str(root)}},
        "http": {"addr": REGISTRY},
    }
    components.start("registry", "docker-registry", "serve", components.write("registry.yaml", settings))


def _configure_buildah(components: Components) -> None:
    layers = cache.folder() / "layers"
    components.write(
        "storage.conf", f'[storage]\ndriver = "overlay"\ngraphroot = "{layers}"\nrunroot = "/run/layers"\n'
    )
    components.write("registries.conf", f'[[registry]]\nlocation = "{REGISTRY}"\ninsecure = true\n')
    # Here buildah notes each layer's compressed digest. Without it, every push compresses every layer again.
    mounts.bind(cache.folder() / "digests", Path("/var/lib/containers/cache"))


def base_image(base_filesystem: Path) -> str:
    return f"localhost/python:{base_filesystem.parent.name}"


def _import(image: str, source: Path, destination: str, setting: str) -> None:
    if image in run("buildah", "images", "--format={{.Name}}:{{.Tag}}").split():
        return
    container = run("buildah", "from", "scratch")
    run("buildah", "add", container, source, destination)
    run("buildah", "config", setting, container)
    run("buildah", "commit", "--rm", container, image)
