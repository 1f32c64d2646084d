"""Renewal, an upgrade, and a backup that comes back in another namespace."""

import json
import shutil
import time

from fedchain.controllers import names
from tests import samples
from tests.e2e.conftest import new_namespace
from tests.e2e.shell import ENDLESS, attempt, eventually, run

PRIVATE = {"budget": {"epsilon": 3, "delta": 1e-5, "unit": "Patient"}, "oneRecordPerPatient": True}


def expect_every_round_whole(namespace, out):
    namespace.kubectl("fedchain", "download", "study", "--hospital=a", "--out", out)
    rounds = json.loads((out / "result.json").read_text())["rounds"]
    assert [(each["round"], each["accepted"]) for each in rounds] == [
        (number + 1, ["a", "b", "c"]) for number in range(len(rounds))
    ]


def pods(namespace):
    return {each["metadata"]["uid"]: each["metadata"]["labels"][names.COMPONENT] for each in namespace.get("pods")}


def test_a_task_outlives_every_certificate_and_then_an_upgrade(uploaded, release, tmp_path):
    release.require("peer", "orderer", "ipfs")
    life = 120
    uploaded.apply(*samples.consortium(records={"certificateSeconds": life}, **ENDLESS))
    uploaded.expect_training(10)
    before, ends = pods(uploaded), time.monotonic() + life
    while time.monotonic() < ends:
        uploaded.expect_training(10)
    assert {part for uid, part in before.items() if uid not in pods(uploaded)} - {"visit"} == {"orderer", "peer"}

    # The next release: new images, and so new chaincode, and definitions with one more column.
    tag, chart = f"{release.tag}-next", shutil.copytree(samples.ROOT / "charts/fedchain", tmp_path / "chart")
    run("make", "images", f"REGISTRY={release.registry}", f"TAG={tag}")
    definition = chart / "definitions/trainingtasks.yaml"
    definition.write_text(definition.read_text().replace("Accuracy", "Newer", 1))
    uploaded.patch("consortium/cardio", certificateSeconds=None)
    try:
        release.install(f"--set=image.tag={tag}", chart=chart)
        assert "NEWER" in run("kubectl", "get", "trainingtasks", "-n", uploaded.name)

        def all_are_new():
            running = [each for each in uploaded.get("pods") if each["status"]["phase"] != "Succeeded"]
            images = {
                one["image"] for each in running for one in each["spec"]["containers"] if "fedchain-" in one["image"]
            }
            assert {each.rsplit(":", 1)[1] for each in images} == {tag}

        eventually(all_are_new)
        uploaded.expect_training(10)
        expect_every_round_whole(uploaded, tmp_path / "out")
        uploaded.kubectl("delete", "fedchain", "--all")
    finally:
        release.install("--reset-values")


def test_a_backup_comes_back_in_an_empty_namespace(uploaded, release, tmp_path):
    release.require("peer", "orderer", "ipfs")
    *documents, study = samples.consortium(PRIVATE, records={}, rewards={"pool": 900})
    uploaded.apply(*documents, study)
    uploaded.kubectl("wait", "task/study", "--for=condition=Succeeded", "--timeout=4m")
    uploaded.kubectl("fedchain", "download", "study", "--hospital=a", "--out", tmp_path / "before")
    authority = json.loads((tmp_path / "before/audit/seal.json").read_text())["authority"]
    (tmp_path / "ca.crt").write_text(authority)

    backup = tmp_path / "backup"
    uploaded.kubectl("fedchain", "backup", backup)
    assert not uploaded.get("consortium/cardio")["spec"]["suspend"]
    restoring = ["kubectl", "fedchain", "restore", backup, "--forget-later-spend"]
    assert "overwrites nothing" in attempt(*restoring, "-n", uploaded.name).stderr
    run("kubectl", "delete", "namespace", uploaded.name, "--timeout=3m")

    with new_namespace(release) as fresh:
        assert "what privacy a, b, c spent" in attempt(*restoring[:-1], "-n", fresh.name).stderr
        fresh.kubectl(*restoring[1:])
        fresh.kubectl("wait", "consortium/cardio", "--for=condition=Ready", "--timeout=3m")
        fresh.kubectl("fedchain", "download", "study", "--hospital=b", "--out", tmp_path / "after")
        run("fedchain", "audit", "verify", tmp_path / "after", "--ca", tmp_path / "ca.crt")
        for name in ("model.safetensors", "result.json"):
            assert (tmp_path / "after" / name).read_bytes() == (tmp_path / "before" / name).read_bytes()

        fresh.kubectl("fedchain", "data", "upload", tmp_path / "fedchain.yaml")
        fresh.apply(samples.task("later", model={"name": "linear", "startFrom": "study"}))
        fresh.kubectl("wait", "task/later", "--for=condition=Succeeded", "--timeout=3m")

        def both_are_charged():
            assert fresh.status("hospital/a")["budgets"][0]["spent"] > 1.3

        eventually(both_are_charged)
