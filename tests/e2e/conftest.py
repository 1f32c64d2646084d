import json
import os
import secrets
from dataclasses import dataclass

import pytest

from tests.e2e.shell import Namespace, attempt, run


def pytest_collection_modifyitems(config, items):
    for item in items:
        if "e2e" in item.path.parts[-2:]:
            # Without the flag, these would aim at whatever cluster the developer happens to use.
            item.add_marker(
                pytest.mark.timeout(1800) if config.getoption("--e2e") else pytest.mark.skip("run make e2e")
            )


def _new_namespace():
    namespace = Namespace(f"fedchain-e2e-{secrets.token_hex(3)}")
    run("kubectl", "create", "namespace", namespace.name)
    run("kubectl", "label", "namespace", namespace.name, "pod-security.kubernetes.io/enforce=restricted")
    return namespace


@dataclass
class Release:
    namespace: Namespace
    registry: str
    tag: str

    def install(self, *flags):
        image = [f"--set=image.registry={self.registry}", f"--set=image.tag={self.tag}"]
        run(
            "helm",
            "upgrade",
            "--install",
            "fedchain",
            "charts/fedchain",
            "-n",
            self.namespace.name,
            *image,
            *flags,
            "--wait",
        )

    def uninstall(self):
        run("helm", "uninstall", "fedchain", "-n", self.namespace.name, "--ignore-not-found", "--wait", "--timeout=2m")

    def pull_trainer(self):
        security = {
            "runAsNonRoot": True,
            "allowPrivilegeEscalation": False,
            "capabilities": {"drop": ["ALL"]},
            "seccompProfile": {"type": "RuntimeDefault"},
        }
        container = {
            "name": "pull",
            "image": f"{self.registry}/fedchain-trainer:{self.tag}",
            "args": ["--version"],
            "securityContext": security,
        }
        self.namespace.apply(
            {
                "apiVersion": "v1",
                "kind": "Pod",
                "metadata": {"name": "pull"},
                "spec": {"restartPolicy": "Never", "containers": [container]},
            }
        )
        self.namespace.kubectl("wait", "pod/pull", "--for=jsonpath={.status.phase}=Succeeded", "--timeout=10m")


@pytest.fixture(scope="session")
def release():
    if not os.environ.get("REGISTRY"):
        pytest.exit("set REGISTRY to a registry that the cluster can pull from", 2)
    if attempt("kubectl", "get", "crd", "trainingtasks.fedchain.io").returncode == 0:
        pytest.exit("this cluster already has FedChain's CRDs; the tests install and remove their own", 2)
    tag = f"e2e-{secrets.token_hex(4)}"
    run("make", "images", f"REGISTRY={os.environ['REGISTRY']}", f"TAG={tag}")
    installed = Release(_new_namespace(), os.environ["REGISTRY"], tag)
    try:
        installed.install()
        installed.pull_trainer()
        yield installed
    finally:
        installed.uninstall()
        run("kubectl", "delete", "-f", "crds", "--ignore-not-found", "--timeout=2m")
        run("kubectl", "delete", "namespace", installed.namespace.name, "--timeout=3m")


@pytest.fixture
def namespace(release):
    made = _new_namespace()
    yield made
    # pytest shows this only for a test that failed.
    print(attempt("kubectl", "get", "fedchain,pods,pvc", "-o", "wide", "-n", made.name).stdout)
    print(attempt("kubectl", "logs", "-l", "app.kubernetes.io/managed-by=fedchain", "--prefix", "-n", made.name).stdout)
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
