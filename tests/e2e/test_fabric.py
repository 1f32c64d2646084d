"""A Consortium's own Fabric network and IPFS swarm, and a Consortium that points at existing ones."""

import base64
import json
import subprocess
from contextlib import contextmanager

import pytest
import requests

from fedchain.controllers import names
from fedchain.identity.authority import MEMBER_LIFETIME
from fedchain.ledger.fabric.network import Network, Organisation, Place
from tests import samples
from tests.e2e.shell import ENDLESS, eventually, run


@pytest.fixture(autouse=True)
def programs(release):
    release.require("peer", "orderer", "ipfs")


@contextmanager
def forwarded(namespace, target, port):
    command = ["kubectl", "port-forward", "-n", namespace.name, target, f":{port}"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process.stdout.readline().split()[2].rsplit(":", 1)[1]
        finally:
            process.kill()


def test_a_running_network_gains_an_organisation_survives_restarts_and_settles_a_deleted_task(
    uploaded, release, tmp_path
):
    uploaded.apply(*samples.consortium(records={}, rewards={"pool": 1_000_000}, **ENDLESS))
    # The operator goes in the middle of the set-up.
    eventually(lambda: uploaded.kubectl("get", "deployment", names.child("peer", "cardio", "hub")))
    release.namespace.kubectl("delete", "pods", "-l", "app.kubernetes.io/component=operator")
    uploaded.expect_training()

    uploaded.patch("consortium/cardio", organisations=[{"name": name} for name in ("hub", "second", "third")])
    eventually(lambda: uploaded.kubectl("get", "deployment", names.child("peer", "cardio", "third")))
    uploaded.kubectl("wait", "consortium/cardio", "--for=condition=Ready", "--timeout=3m")
    uploaded.expect_training()
    # The newcomers now make a majority without the founder.
    founder = {"name": "hub", "nodeSelector": {"fedchain.io/nowhere": "true"}}
    uploaded.patch("consortium/cardio", organisations=[founder, {"name": "second"}, {"name": "third"}])
    uploaded.expect("consortium/cardio", "Ready", "Unschedulable", "peer-cardio-hub")
    uploaded.expect_training()
    uploaded.patch("consortium/cardio", organisations=[{"name": name} for name in ("hub", "second", "third")])

    uploaded.kubectl("delete", "pods", "-l", "app.kubernetes.io/component in (orderer,peer,ipfs)")
    uploaded.expect_training()

    uploaded.kubectl("delete", "task/study")

    def settled():
        (task,) = json.loads(uploaded.kubectl("fedchain", "audit", "-o", "json"))
        assert task["phase"] == "Cancelled"
        assert task["refunded"]

    eventually(settled)
    uploaded.kubectl("fedchain", "download", "study", "--hospital=a", "--out", tmp_path / "out")
    result = json.loads((tmp_path / "out/result.json").read_text())
    assert 1_000_000 - result["refunded"] == 10 * sum(each["verdict"] == "Committed" for each in result["rounds"])

    member = tmp_path / "member"
    uploaded.kubectl("fedchain", "audit", "credentials", "ethics board", "--out", member)
    assert (member / "tls.key").stat().st_mode & 0o777 == 0o600
    run("fedchain", "audit", "verify", tmp_path / "out", "--ca", member / "ca.crt")
    with forwarded(uploaded, "service/fedchain-coordinator-cardio", 8443) as port:
        tls = {"verify": member / "ca.crt", "cert": (member / "tls.crt", member / "tls.key")}
        served = requests.get(f"https://localhost:{port}/v1/tasks/study/rewards", timeout=60, **tls).json()
    assert served["items"] == json.loads(uploaded.kubectl("fedchain", "rewards", "study", "-o", "json"))
    uploaded.expect_no_writes_from_a_new_operator(release)


def test_a_consortium_can_point_at_a_network_and_a_node_that_already_run(uploaded, tmp_path):
    """Another Consortium's stand in for the user's own."""
    uploaded.apply(samples.resource("Consortium", "elder", ledger={"orderers": 1}, store={"replicas": 1}))
    uploaded.kubectl("wait", "consortium/elder", "--for=condition=Ready", "--timeout=3m")
    keys = uploaded.get("secret", names.child("msp", "elder", "hub"))["data"]
    peer = Place(names.host(names.child("peer", "elder", "hub"), uploaded.name), 7051, 0)
    organisation = Organisation.from_files(
        "hub", [peer], {name: base64.b64decode(text) for name, text in keys.items()}, MEMBER_LIFETIME
    )
    for role, name in (("coordinator", "cardio"), ("edge", "north"), ("edge", "south")):
        files = Network(organisation, [organisation], b"").client(role, name).files()
        data = {file: content.decode() for file, content in files.items()}
        uploaded.apply({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": f"own-{name}"}, "stringData": data})
    records = {
        "ledger": {
            "external": {"peers": [peer.address], "channel": "fedchain", "mspId": "hub", "identitySecret": "own-cardio"}
        },
        "store": {"external": {"urls": ["http://fedchain-ipfs-elder:5001"], "tokenSecret": "fedchain-ipfs-elder"}},
    }
    uploaded.apply(*samples.consortium(records=records))
    uploaded.expect("task/study", "Progressing", "LedgerIdentity", "ledgerIdentitySecret")
    for zone in ("north", "south"):
        uploaded.patch(f"zone/{zone}", ledgerIdentitySecret=f"own-{zone}")
    uploaded.kubectl("wait", "task/study", "--for=condition=Succeeded", "--timeout=3m")
    uploaded.kubectl("fedchain", "download", "study", "--hospital=a", "--out", tmp_path / "out")
    run("fedchain", "audit", "verify", tmp_path / "out")
    assert json.loads(uploaded.kubectl("fedchain", "audit", "--consortium=elder", "-o", "json")) == []
    assert not uploaded.get("pods", "-l", f"{names.CONSORTIUM}=cardio")
