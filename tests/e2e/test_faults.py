"""Whatever is deleted in mid-round, training goes on soon after it is back."""

import json
import os
import subprocess
import time
from pathlib import Path

import psutil

from tests import samples
from tests.e2e.shell import ENDLESS, attempt, eventually

COMPONENTS = ("hospital", "edge", "coordinator", "peer", "orderer", "ipfs", "operator")
# The status can be a few rounds behind.
ROUNDS = 10


def replace_pods(namespace, component):
    """Returns once the new ones are ready."""
    selector = f"--selector=app.kubernetes.io/component={component}"
    old = {each["metadata"]["uid"] for each in namespace.get("pods", selector)}
    assert old
    namespace.kubectl("delete", "pods", selector)

    def are_back():
        pods = [each for each in namespace.get("pods", selector) if each["metadata"]["uid"] not in old]
        assert len(pods) >= len(old)
        assert all(one["ready"] for each in pods for one in each["status"]["containerStatuses"])

    eventually(are_back)


def restart_api_server():
    """Only in our own cluster, whose end also ends the new one."""
    state = Path(os.environ["CLUSTER_STATE"])
    server = psutil.Process(int((state / "kube-apiserver.pid").read_text()))
    command = server.cmdline()
    server.kill()
    server.wait(30)
    with (state / "logs/kube-apiserver.log").open("ab") as log:
        subprocess.Popen(command, stdout=log, stderr=log, start_new_session=True)

    def is_ready():
        assert attempt("kubectl", "get", "--raw=/readyz").returncode == 0

    eventually(is_ready)


def test_training_goes_on_after_the_loss_of_each_kind_of_pod_and_of_the_api_server(uploaded, release, tmp_path):
    release.require("peer", "orderer", "ipfs")
    uploaded.apply(*samples.consortium(records={}, rewards={"pool": 1_000_000}, **ENDLESS))
    uploaded.expect_training(ROUNDS)
    seconds = {}
    for lost in (*COMPONENTS, *(["API server"] if "CLUSTER_STATE" in os.environ else [])):
        if lost in COMPONENTS:
            replace_pods(release.namespace if lost == "operator" else uploaded, lost)
        else:
            restart_api_server()
        began = time.monotonic()
        uploaded.expect_training(ROUNDS)
        seconds[lost] = round(time.monotonic() - began, 1)
    print(f"seconds from its return until {ROUNDS} more rounds showed: {seconds}")

    uploaded.kubectl("fedchain", "download", "study", "--hospital=a", "--out", tmp_path / "out")
    rounds = json.loads((tmp_path / "out/result.json").read_text())["rounds"]
    assert [(each["round"], each["accepted"]) for each in rounds] == [
        (number + 1, ["a", "b", "c"]) for number in range(len(rounds))
    ]


def test_a_lost_zone_holds_up_no_other_and_its_hospital_rejoins(uploaded, tmp_path):
    uploaded.apply(*samples.consortium(encryption={"minGroup": 2}, deadlineSeconds=10, **ENDLESS))
    uploaded.expect_training(ROUNDS)

    def expect_members(members):
        uploaded.kubectl("fedchain", "download", "study", "--hospital=a", "--out", tmp_path / "out")
        assert json.loads((tmp_path / "out/result.json").read_text())["rounds"][-1]["accepted"] == members

    uploaded.patch("zone/south", nodeSelector={"fedchain.io/nowhere": "true"})
    uploaded.expect("task/study", "HospitalsReady", "Unschedulable", "c: ")
    eventually(lambda: expect_members(["a", "b"]))
    uploaded.patch("zone/south", nodeSelector=None)
    eventually(lambda: expect_members(["a", "b", "c"]))
