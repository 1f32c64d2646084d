import json
import os
import secrets
import shutil
from contextlib import contextmanager
from dataclasses import dataclass

import pytest

from tests import samples
from tests.e2e.shell import Namespace, attempt, run

_IMAGE_VALUES = {"peer": "fabric.peerImage", "orderer": "fabric.ordererImage", "ipfs": "ipfs.image"}


def pytest_collection_modifyitems(config, items):
    for item in items:
        if "e2e" in item.path.parts[-2:]:
            # Without the flag, these would aim at whatever cluster the developer happens to use.
            item.add_marker(
                pytest.mark.timeout(1800) if config.getoption("--e2e") else pytest.mark.skip("run make e2e")
            )


def _empty_namespace():
    namespace = Namespace(f"fedchain-e2e-{secrets.token_hex(3)}")
    run("kubectl", "create", "namespace", namespace.name)
    run("kubectl", "label", "namespace", namespace.name, "pod-security.kubernetes.io/enforce=restricted")
    return namespace


def _stand_ins(registry, tag):
    """Our own cluster cannot pull the official images, so it gets the same programs, from PATH, in the base image."""
    made = {}
    for program in _IMAGE_VALUES if "CLUSTER_STATE" in os.environ else ():
        if path := shutil.which(program):
            container = run("buildah", "from", "--pull-never", os.environ["BASE_IMAGE"]).strip()
            run("buildah", "add", container, path, f"/usr/local/bin/{program}")
            made[program] = f"{registry}/{program}:{tag}"
            run("buildah", "commit", "--rm", "--timestamp=0", container, made[program])
            run("buildah", "push", made[program])
    return made


@dataclass
class Release:
    namespace: Namespace
    registry: str
    tag: str
    stand_ins: dict[str, str]

    def require(self, *programs):
        if "CLUSTER_STATE" in os.environ and (missing := sorted(set(programs) - self.stand_ins.keys())):
            pytest.skip(f"NOT TESTED: {' and '.join(missing)} not on PATH")

    def image_flags(self):
        return [
            f"--set=image.tag={self.tag}",
            *(f"--set={_IMAGE_VALUES[program]}={each}" for program, each in self.stand_ins.items()),
        ]

    def install(self, *flags, chart="charts/fedchain"):
        image = [f"--set=image.registry={self.registry}", *self.image_flags()]
        run(
            "helm",
            "upgrade",
            "--install",
            "fedchain",
            chart,
            "-n",
            self.namespace.name,
            *image,
            *flags,
            "--wait",
        )

    def uninstall(self, namespace=None):
        name = (namespace or self.namespace).name
        run("helm", "uninstall", "fedchain", "-n", name, "--ignore-not-found", "--wait", "--timeout=2m")

    def remove(self, namespace=None):
        self.uninstall(namespace)
        run("kubectl", "delete", "-f", "crds", "--ignore-not-found", "--timeout=2m")

    def pull_images(self):
        security = {
            "runAsNonRoot": True,
            "runAsUser": 65532,
            "allowPrivilegeEscalation": False,
            "capabilities": {"drop": ["ALL"]},
            "seccompProfile": {"type": "RuntimeDefault"},
        }
        images = {"trainer": f"{self.registry}/fedchain-trainer:{self.tag}", **self.stand_ins}
        containers = [
            {"name": name, "image": image, "command": ["true"], "securityContext": security}
            for name, image in images.items()
        ]
        spec = {"restartPolicy": "Never", "containers": containers}
        self.namespace.apply({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "pull"}, "spec": spec})
        self.namespace.kubectl("wait", "pod/pull", "--for=jsonpath={.status.phase}=Succeeded", "--timeout=10m")


@pytest.fixture(scope="session")
def release():
    if not os.environ.get("REGISTRY"):
        pytest.exit("set REGISTRY to a registry that the cluster can pull from", 2)
    if attempt("kubectl", "get", "crd", "trainingtasks.fedchain.io").returncode == 0:
        pytest.exit("this cluster already has FedChain's CRDs; the tests install and remove their own", 2)
    tag = f"e2e-{secrets.token_hex(4)}"
    run("make", "images", f"REGISTRY={os.environ['REGISTRY']}", f"TAG={tag}")
    installed = Release(_empty_namespace(), os.environ["REGISTRY"], tag, _stand_ins(os.environ["REGISTRY"], tag))
    try:
        installed.install()
        installed.pull_images()
        yield installed
    finally:
        installed.remove()
        run("kubectl", "delete", "namespace", installed.namespace.name, "--timeout=3m")


@contextmanager
def new_namespace(release):
    made = _empty_namespace()
    try:
        yield made
    finally:
        _show_and_remove(made, release)


@pytest.fixture
def namespace(release):
    with new_namespace(release) as made:
        yield made


def _show_and_remove(made, release):
    # pytest shows this only for a test that failed.
    print(attempt("kubectl", "get", "fedchain,pods,pvc", "-o", "wide", "-n", made.name).stdout)
    print(
        attempt(
            "kubectl",
            "logs",
            "-l",
            "app.kubernetes.io/managed-by=fedchain",
            "--prefix",
            "--all-containers",
            "-n",
            made.name,
        ).stdout
    )
    print(attempt("kubectl", "logs", "deployment/fedchain-operator", "--tail=60", "-n", release.namespace.name).stdout)
    run("kubectl", "delete", "namespace", made.name, "--ignore-not-found", "--timeout=3m")
    for volume in json.loads(run("kubectl", "get", "pv", "-o", "json"))["items"]:
        if volume["spec"].get("claimRef", {}).get("namespace") == made.name:
            attempt(
                "kubectl",
                "patch",
                "pv",
                volume["metadata"]["name"],
                "-p",
                '{"spec":{"persistentVolumeReclaimPolicy":"Delete"}}',
            )


@pytest.fixture
def uploaded(namespace, tmp_path):
    samples.write_tables(tmp_path)
    namespace.kubectl("fedchain", "data", "upload", samples.write_manifest(tmp_path, samples.consortium()))
    return namespace
