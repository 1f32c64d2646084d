"""The manual's pages, run as they are written, with one hospital outside the cluster."""

import json
import os
import re
import socket
import subprocess
import time
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import pytest

from fedchain.controllers import names
from tests import samples
from tests.cluster.network import NODE_ADDRESS
from tests.e2e.conftest import new_namespace
from tests.e2e.outside import ADDRESS, outside
from tests.e2e.shell import ENVIRONMENT, Namespace, eventually, run
from tests.manual import blocks
from tests.policies import End, allows, end_of


@dataclass
class Reader:
    folder: Path
    environment: dict
    helm_flags: list
    endings: ExitStack

    def types(self, block, namespace, at=(), **variables):
        """What it leaves running in the background goes on until the test ends."""
        settings = json.loads(run("kubectl", "config", "view", "--raw", "--minify", "-o", "json"))
        settings["contexts"][0]["context"]["namespace"] = namespace.name
        (config := self.folder / f"{namespace.name}.kubeconfig").write_text(json.dumps(settings))
        # The page cannot know this run's images.
        flags = f'$([ "$3" = charts/fedchain ] && echo {" ".join(self.helm_flags)} || echo {self.helm_flags[0]})'
        helm = f'helm() {{ command helm "$@" {flags}; }}'
        environment = self.environment | {"KUBECONFIG": str(config)} | variables
        with (log := self.folder / f"{time.monotonic_ns()}.log").open("w") as output:
            shell = subprocess.Popen(
                [*at, "bash", "-ec", f"{helm}\n{block}"],
                cwd=self.folder,
                env=environment,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        if " &\n" in block:
            self.endings.callback(os.killpg, shell.pid, 15)
        assert shell.wait(600) == 0, f"{block}\n{log.read_text()}"
        return log


@pytest.fixture
def reader(release, tmp_path):
    """On a cluster that has the images, and neither the release nor its definitions."""
    if "CLUSTER_STATE" not in os.environ:
        pytest.skip("needs our own cluster, beside which a machine can be put")
    release.require("peer", "orderer", "ipfs")
    release.remove()
    (tmp_path / "charts").symlink_to(samples.ROOT / "charts")
    variables = {"REGISTRY": release.registry, "NODE": NODE_ADDRESS, "FEDCHAIN_STATE": str(tmp_path / "hub")}
    with ExitStack() as endings:
        endings.callback(release.install)
        endings.callback(release.remove, Namespace("fedchain"))
        yield Reader(tmp_path, ENVIRONMENT | variables, release.image_flags(), endings)


def expect_policies_to_allow_every_connection():
    everywhere = json.loads(run("kubectl", "get", "pods,networkpolicies", "-A", "-o", "json"))["items"]
    policies, ends = {}, {}
    for each in everywhere:
        if each["kind"] == "NetworkPolicy":
            policies.setdefault(each["metadata"]["namespace"], []).append(each)
        elif each["status"]["phase"] == "Running":
            ends[each["status"]["podIP"]] = end_of(each["metadata"]["namespace"], each)
    ends |= {ADDRESS: End(None, {}, {})}
    # The first address is the caller's, and the reply's first address and port are the Pod's that answered.
    flows = re.findall(r"ESTABLISHED src=(\S+) .*? src=(\S+) dst=\S+ sport=(\d+)", run("conntrack", "-L", "-p", "tcp"))
    seen = {
        (
            ends[source].labels.get(names.COMPONENT),
            ends[target].labels.get(names.COMPONENT),
            allows(policies, ends[source], ends[target], int(port)),
        )
        for source, target, port in flows
        if source in ends and target in ends
    }
    assert seen >= {
        (None, "edge", True),
        ("edge", "peer", True),
        ("peer", "orderer", True),
        ("operator", "coordinator", True),
    }
    assert all(is_allowed for _, _, is_allowed in seen), seen


def test_the_manual(reader, release, capsys):
    folder, own = reader.folder, {"FEDCHAIN_STATE": str(reader.folder / "st-mary")}
    install, describe, invite, join, result = blocks("docs/tutorial.md")
    with outside() as machine, new_namespace(release) as elsewhere:
        with new_namespace(release) as home:
            dealing, _, installing = install.rpartition("helm install")
            reader.types(dealing, home)
            began, moments = time.monotonic(), {}
            for step, block in {"helm": f"helm install{installing}", "ready": describe, "invited": invite}.items():
                reader.types(block, home)
                moments[step] = time.monotonic() - began
            assert (folder / "invitation.sh").stat().st_mode & 0o777 == 0o600
            served = reader.types(join, home, machine.command(), **own)
            moments["joined"] = time.monotonic() - began
            home.kubectl("wait", "task/first", "--for=jsonpath={.status.startedAt}", "--timeout=3m")
            moments["first round opened"] = time.monotonic() - began

            def has_committed():
                assert home.status("task/first")["round"]

            eventually(has_committed)
            moments["first round committed"] = time.monotonic() - began
            with capsys.disabled():
                print(f"\nseconds from helm install: { {step: round(each, 1) for step, each in moments.items()} }")
            reader.types(result, home)
            outcome = json.loads((folder / "first/result.json").read_text())
            assert outcome["encryption"] == "BFV"
            assert [each["accepted"] for each in outcome["rounds"]] == [["general", "st-mary", "university"]] * 20
            assert 900 < outcome["hospitals"]["st-mary"]["reward"] < 1100
            with pytest.raises(TimeoutError):
                socket.create_connection((ADDRESS, 22), 1)
            expect_policies_to_allow_every_connection()

            for block in blocks("docs/researcher.md"):
                reader.types(block, home)
            checks, in_a_cluster = blocks("docs/hospital.md")
            assert "agrees with the 20 rounds" in reader.types(checks, home, machine.command(), **own).read_text()
            reader.types(*blocks("docs/troubleshooting.md"), home)

            # A second hospital, from the chart, whose revocation is then watched.
            home.apply(samples.resource("HospitalClient", "st-luke", zone="north", remote={"datasets": ["biopsies"]}))
            home.expect("hospital/st-luke", "Ready", "NotJoined")
            token = home.kubectl("fedchain", "invite", "st-luke").split()[-1]
            (folder / "biopsies.csv").symlink_to(folder / "trial/table/hospital-3.csv")
            source = samples.hospital("st-luke", path="biopsies.csv", claimName="archive")
            elsewhere.kubectl("fedchain", "data", "upload", samples.write_manifest(folder, [source]))
            reader.types(in_a_cluster, elsewhere, TOKEN=token)
            home.expect("hospital/st-luke", "Ready", "Ready")
            third = home.get("task/second")["spec"] | {
                "rounds": 2,
                "encryption": {"minGroup": 2},
                "model": {"name": "linear"},
            }
            home.apply(samples.resource("TrainingTask", "third", **third))
            home.expect("task/third", "Progressing", "Declined", "st-luke, st-mary declined: its policy requires")
            home.patch("task/third", encryption={"minGroup": 4})
            home.kubectl("wait", "task/third", "--for=condition=Succeeded", "--timeout=3m")
            home.kubectl("delete", "hospital/st-luke")

            def is_told():
                assert "st-luke is not a hospital of the zone north" in elsewhere.kubectl("logs", "deployment/hospital")

            eventually(is_told, 10)
            logs = ["logs", "--all-containers", "--tail=-1", "-l"]
            said = [
                served.read_text(),
                home.kubectl("get", "fedchain,events", "-o", "json"),
                home.kubectl(*logs, "app.kubernetes.io/managed-by=fedchain"),
                elsewhere.kubectl(*logs, "app.kubernetes.io/name=fedchain-hospital"),
                Namespace("fedchain").kubectl(*logs, "app.kubernetes.io/name=fedchain"),
            ]
            assert all(said)
            # The last is how a PEM file starts in base64.
            assert not re.search("fedchain1|PRIVATE KEY|LS0tLS1CRUdJTi", "".join(said))
            run("helm", "uninstall", "hospital", "-n", elsewhere.name)

            upgrade, back_up, restore = blocks("docs/administrator.md")
            reader.types(upgrade + back_up, home)
        reader.types(restore, elsewhere, NAMESPACE=elsewhere.name)
        elsewhere.expect("hospital/st-mary", "Ready", "Ready")
