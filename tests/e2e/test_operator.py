"""How the operator behaves when things are missing, deleted or restarted."""

import json

from tests import samples
from tests.e2e.shell import ENDLESS, attempt, eventually, run

CHILDREN = "deployments,statefulsets,services,secrets,jobs"


def uids(namespace, kinds):
    return {(each["kind"], each["metadata"]["name"]): each["metadata"]["uid"] for each in namespace.get(kinds)}


def test_any_order_works_and_every_wait_names_its_cause(uploaded, tmp_path):
    consortium, north, south, a, b, c, study = samples.consortium()

    def waits(reason, words):
        uploaded.expect("task/study", "Progressing", reason, words)
        assert uploaded.status()["phase"] == "Pending"

    uploaded.apply(study)
    waits("ConsortiumMissing", "no Consortium cardio")
    uploaded.apply(consortium)
    waits("TooFewHospitals", "offers the dataset vitals")
    uploaded.apply(c, b, a, north)
    waits("ZoneMissing", "c: there is no MECZone south")
    uploaded.expect("hospital/c", "Ready", "ZoneMissing")

    uploaded.apply(samples.hospital("c", "south", claimName="elsewhere"), south)
    waits("ClaimMissing", "no claim elsewhere")
    request = {
        "accessModes": ["ReadWriteOnce"],
        "storageClassName": "absent",
        "resources": {"requests": {"storage": "1Gi"}},
    }
    uploaded.apply(
        {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "elsewhere"}, "spec": request}
    )
    waits("ClaimUnbound", "no StorageClass absent")

    def change_c(dataset=None, **spec):
        changed = samples.hospital("c", "south", **(dataset or {}))
        changed["spec"] |= spec
        uploaded.apply(changed)

    change_c(image="127.0.0.1:1/absent")
    waits("ImagePullFailed", "127.0.0.1:1/absent")
    change_c(resources={"limits": {"nvidia.com/gpu": 1000}})
    waits("Unschedulable", "nvidia.com/gpu")
    change_c(nodeSelector={"not a label": "x"})
    waits("ChildRefused", "not a label")
    change_c({"path": "later.csv"})
    waits("Declined", "c declined: later.csv: there is no such file")
    warnings = {
        each["reason"] for each in uploaded.get("events", "--field-selector=involvedObject.name=study,type=Warning")
    }
    assert warnings >= {
        "ConsortiumMissing",
        "ZoneMissing",
        "ClaimMissing",
        "ClaimUnbound",
        "ImagePullFailed",
        "Declined",
    }

    def has_no_publisher():
        assert not uploaded.get("jobs", "-l", "app.kubernetes.io/component=publisher")

    uploaded.kubectl("label", "pvc/data-a", "fedchain.io/public=true")
    uploaded.patch("task/study", evaluation={"test": {"claimName": "data-a", "path": "a.csv"}})
    waits("ClaimPrivate", "data-a is for the data of the hospital a")
    uploaded.kubectl("label", "pvc/evaluation-cardio", "fedchain.io/public-")
    eventually(has_no_publisher)
    uploaded.kubectl("label", "pvc/evaluation-cardio", "fedchain.io/public=true")

    uploaded.patch("task/study", rounds=3, evaluation={"test": {"claimName": None, "path": "test.csv"}})
    samples.write_table(tmp_path / "later.csv")
    uploaded.kubectl(
        "fedchain",
        "data",
        "upload",
        samples.write_manifest(tmp_path, [samples.hospital("c", "south", path="later.csv")]),
    )
    uploaded.kubectl("wait", "task/study", "--for=condition=Succeeded", "--timeout=3m")
    assert uploaded.status()["round"] == 3


def test_a_running_task_survives_suspension_deletions_and_the_operator(uploaded, release, tmp_path):
    release.require("ipfs")
    uploaded.apply(*samples.consortium(records={"ledger": {"type": "Embedded"}}, **ENDLESS))
    uploaded.expect_training()
    started = uploaded.status()["startedAt"]
    assert (
        "cannot change"
        in attempt(
            "kubectl", "-n", uploaded.name, "patch", "task/study", "--type=merge", "-p", '{"spec":{"rounds":5}}'
        ).stderr
    )

    uploaded.patch("task/study", suspend=True)
    uploaded.kubectl("wait", "pods", "-l", "app.kubernetes.io/component=hospital", "--for=delete", "--timeout=2m")
    assert uploaded.status()["phase"] == "Suspended"

    # With nothing moving, a new operator must write nothing at all.
    uploaded.expect_no_writes_from_a_new_operator(release)
    uploaded.patch("task/study", suspend=False)
    uploaded.expect_training()

    # The evaluation Job has done its work, and need not return.
    uploaded.kubectl("delete", "jobs", "-l", "app.kubernetes.io/component=publisher")
    children = uids(uploaded, CHILDREN)
    uploaded.kubectl("delete", CHILDREN, "-l", "app.kubernetes.io/managed-by=fedchain")
    # The authority was among them, and a new one is made only on request.
    advice = uploaded.expect("consortium/cardio", "Ready", "KeysLost", "fedchain-authority-cardio is missing")
    assert ("Secret", "fedchain-authority-cardio") not in uids(uploaded, "secrets")
    run(*advice.rpartition("run ")[2].split())

    def all_back():
        now = uids(uploaded, CHILDREN)
        assert now.keys() == children.keys()
        assert not set(now.values()) & set(children.values())

    eventually(all_back)
    uploaded.expect_training()
    assert uploaded.status()["startedAt"] == started

    uploaded.kubectl("fedchain", "download", "study", "--hospital=a", "--out", tmp_path / "so-far")
    rounds = json.loads((tmp_path / "so-far/result.json").read_text())["rounds"]
    assert [(each["round"], each["accepted"]) for each in rounds] == [
        (number + 1, ["a", "b", "c"]) for number in range(len(rounds))
    ]


def test_privacy_spend_outlives_the_resources_and_the_release(uploaded, release):
    documents = samples.consortium(
        {"budget": {"epsilon": 1.2, "delta": 1e-5, "unit": "Patient"}, "oneRecordPerPatient": True}
    )
    uploaded.apply(*documents)
    uploaded.kubectl("wait", "task/study", "--for=condition=Succeeded", "--timeout=3m")
    uploaded.kubectl("wait", "jobs", "--all", "--for=condition=Complete", "--timeout=1m")
    (balance,) = json.loads(uploaded.kubectl("fedchain", "privacy", "budget", "--hospital=a", "-o", "json"))
    (shown,) = uploaded.status("hospital/a")["budgets"]
    assert (shown["spent"], shown["reserved"], shown["left"]) == (balance["spent"], 0, balance["left"])
    assert 1 < shown["spent"] < 1.15
    uploaded.expect("hospital/a", "DataRetained", "NotRetained", "privacy spend")
    volume = uploaded.get("pvc/fedchain-state-a")["spec"]["volumeName"]
    uploaded.patch(f"pv/{volume}", persistentVolumeReclaimPolicy="Retain")
    uploaded.expect("hospital/a", "DataRetained", "Retained")

    claims = uids(uploaded, "pvc")
    try:
        release.uninstall()
        uploaded.kubectl("delete", "fedchain", "--all", "--timeout=1m")
        assert uids(uploaded, "pvc") == claims
        # The second time, with access to this namespace alone.
        release.install(f"--set=watchNamespaces={{{uploaded.name}}}")
        uploaded.apply(*documents)
        uploaded.expect("task/study", "Progressing", "Succeeded", "spec.attempt")
        uploaded.kubectl("delete", "task/study")
        uploaded.apply(samples.task(attempt=2))
        uploaded.expect("task/study", "Progressing", "Declined", f"has ε = {balance['left']} left")
        run("kubectl", "delete", "namespace", uploaded.name, "--timeout=3m")
        assert uploaded.get(f"pv/{volume}")["spec"]["persistentVolumeReclaimPolicy"] == "Retain"
    finally:
        release.install("--reset-values")
