"""An upgrade from 0.1, renewal, and backups that come back in another namespace."""

import json
import os
import shlex
import sys
import time

import pytest

from fedchain.controllers import names
from tests import samples
from tests.cluster.releases import check_out_0_1
from tests.e2e.conftest import new_namespace
from tests.e2e.shell import ENDLESS, attempt, eventually, run
from tests.manual import blocks
from tests.test_backup import RELEASED

# Enough that the upgrade falls well inside the task, and few enough to end while the certificates run out.
ROUNDS = 120
PRIVATE = {"budget": {"epsilon": 3, "delta": 1e-5, "unit": "Patient"}, "oneRecordPerPatient": True}


def expect_every_round_whole(namespace, task, out, *opening):
    namespace.kubectl("fedchain", "download", task, *opening, "--out", out)
    result = json.loads((out / "result.json").read_text())
    assert [(each["round"], each["accepted"]) for each in result["rounds"]] == [
        (number + 1, ["a", "b", "c"]) for number in range(len(result["rounds"]))
    ]
    return result


def pods(namespace):
    return {each["metadata"]["uid"]: each["metadata"]["labels"][names.COMPONENT] for each in namespace.get("pods")}


@pytest.fixture
def plugin_0_1(release, tmp_path):
    """Puts release 0.1 in this one's place, and yields a way to run its kubectl plugin."""
    release.require("peer", "orderer", "ipfs")
    source, tag = check_out_0_1(tmp_path / "0.1"), f"{release.tag}-0.1"
    materials = [f"{name}={os.environ.get(f'{name}_0_1', '')}" for name in ("BASE_IMAGE", "WHEELHOUSE")]
    run("make", "-C", source, "images", f"REGISTRY={release.registry}", f"TAG={tag}", *materials)
    # This shows whether an upgrade replaces the definitions, however little they have changed.
    definition = source / "charts/fedchain/definitions/trainingtasks.yaml"
    definition.write_text(definition.read_text().replace("Accuracy", "Older", 1))
    python = ["env", f"PYTHONPATH={source / 'operator'}:{source / 'chaincode'}", sys.executable]
    try:
        release.install(f"--set=image.tag={tag}", chart=source / "charts/fedchain")
        yield lambda *words: run(
            *python, "-c", "from fedchain.cli.main import kubectl_fedchain as main; main()", *words
        )
    finally:
        release.install("--reset-values")


def upgrade_by_the_manual(release):
    words = shlex.split(blocks("docs/administrator.md")[0])
    words[words.index("--namespace") + 1] = release.namespace.name
    run(*words, f"--set=image.tag={release.tag}")


def test_a_task_of_0_1_finishes_after_an_upgrade_and_another_outlives_every_certificate(
    plugin_0_1, namespace, release, tmp_path
):
    life, state = 120, ["--state", tmp_path / "state"]
    sealed = {"encryption": {"publisherKey": plugin_0_1("keygen", *state).strip()}, "rewards": {"pool": 900}}
    *documents, study = samples.consortium(records={}, rounds=ROUNDS, training={"localSteps": 1}, **sealed)
    # An upload takes only trial data, so the hospitals' tables become private after it.
    samples.write_tables(tmp_path)
    plugin_0_1("data", "upload", samples.write_manifest(tmp_path, [*documents, study]), "-n", namespace.name)
    for each in documents[3:]:
        (trial,) = each["spec"]["datasets"]
        private = samples.hospital(each["metadata"]["name"], **PRIVATE)["spec"]["datasets"]
        each["spec"]["datasets"] = [*private, trial | {"name": "open"}]
    namespace.apply(*documents, study)
    namespace.expect_training(10)
    authority, old_pods = namespace.status("consortium/cardio")["authority"], pods(namespace)
    assert "OLDER" in namespace.kubectl("get", "trainingtasks")

    upgrade_by_the_manual(release)
    assert "OLDER" not in namespace.kubectl("get", "trainingtasks")
    namespace.patch("consortium/cardio", certificateSeconds=life)

    # The claim that 0.1 made has no mark, and an upload gives it none. Only a new task needs one.
    namespace.apply(endless := samples.task("endless", dataset="open", **ENDLESS))
    uploading = ["kubectl", "fedchain", "data", "upload", samples.write_manifest(tmp_path, [endless])]
    assert "is not marked public" in attempt(*uploading, "-n", namespace.name).stderr
    advice = namespace.expect("task/endless", "Progressing", "ClaimNotPublic")

    def all_are_new():
        running = [each for each in namespace.get("pods") if each["status"]["phase"] != "Succeeded"]
        images = {one["image"] for each in running for one in each["spec"]["containers"] if "fedchain-" in one["image"]}
        assert {each.rsplit(":", 1)[1] for each in images} == {release.tag}

    eventually(all_are_new)
    assert "hospital" not in {part for uid, part in old_pods.items() if uid in pods(namespace)}
    print(f"the upgrade was over by round {namespace.status()['round']} of {ROUNDS}")
    assert namespace.status()["round"] < ROUNDS - 20
    namespace.expect_training(5)
    run(*advice.partition("can run: ")[2].split())

    namespace.expect_training(10, "endless")
    before, ends = pods(namespace), time.monotonic() + life
    while time.monotonic() < ends:
        namespace.expect_training(10, "endless")
    assert {part for uid, part in before.items() if uid not in pods(namespace)} - {"visit"} == {"orderer", "peer"}
    expect_every_round_whole(namespace, "endless", tmp_path / "endless", "--hospital=a")
    namespace.kubectl("delete", "task/endless")

    namespace.kubectl("wait", "task/study", "--for=condition=Succeeded", "--timeout=4m")
    result = expect_every_round_whole(namespace, "study", tmp_path / "out", *state)
    assert (len(result["rounds"]), result["encryption"]) == (ROUNDS, "BFV")
    assert sum(each["reward"] for each in result["hospitals"].values()) == 900
    # A hospital that had forgotten the rounds under 0.1 would end with less than the task's ε.
    assert all(0.99 < each["epsilon"] <= 1 for each in result["hospitals"].values())

    def is_charged_once():
        for name in "abc":
            (budget,) = namespace.status(f"hospital/{name}")["budgets"]
            assert (1 < budget["spent"] < 1.15, budget["reserved"]) == (True, 0), budget

    eventually(is_charged_once, 30)
    assert authority in run("fedchain", "audit", "verify", tmp_path / "out")
    assert len(run("fedchain", "predict", tmp_path / "out", tmp_path / "test.csv").splitlines()) == 201


def test_a_backup_comes_back_in_an_empty_namespace(uploaded, release, tmp_path):
    release.require("peer", "orderer", "ipfs")
    *documents, study = samples.consortium(PRIVATE, records={}, rewards={"pool": 900})
    uploaded.apply(*documents, study)
    uploaded.kubectl("wait", "task/study", "--for=condition=Succeeded", "--timeout=4m")
    uploaded.kubectl("fedchain", "download", "study", "--hospital=a", "--out", tmp_path / "before")
    authority = json.loads((tmp_path / "before/audit/seal.json").read_text())["authority"]
    (tmp_path / "ca.crt").write_text(authority)

    backup, state = tmp_path / "backup", ["--state", tmp_path / "state"]
    assert "keep it apart" in uploaded.kubectl("fedchain", "backup", backup, *state)
    assert all(each.read_bytes().startswith(b"age-encryption.org/v1") for each in backup.iterdir())
    assert not uploaded.get("consortium/cardio")["spec"]["suspend"]
    restoring = ["kubectl", "fedchain", "restore", backup, *state, "--forget-later-spend"]

    uploaded.kubectl("delete", "secret/fedchain-authority-cardio")
    uploaded.expect("consortium/cardio", "Ready", "KeysLost", "--keys-only")
    uploaded.expect("hospital/a", "Ready", "KeysLost")
    uploaded.kubectl(*restoring[1:-1], "--keys-only")
    uploaded.expect("hospital/a", "Ready", "Ready")
    assert "overwrites nothing" in attempt(*restoring, "-n", uploaded.name).stderr

    fabric_keys = names.child("msp", "cardio", "hub")
    uploaded.kubectl("patch", "secret", fabric_keys, "-p", json.dumps({"stringData": {"authority.tls.key": "junk"}}))
    refused = attempt("kubectl", "fedchain", "backup", tmp_path / "unusable", *state, "-n", uploaded.name)
    assert f"{fabric_keys} is damaged" in refused.stderr
    assert not list(tmp_path.glob("unusable/*"))
    run("kubectl", "delete", "namespace", uploaded.name, "--timeout=3m")

    with new_namespace(release) as fresh:
        assert "what privacy a, b, c spent" in attempt(*restoring[:-1], "-n", fresh.name).stderr
        fresh.kubectl(*restoring[1:])
        fresh.kubectl("wait", "consortium/cardio", "--for=condition=Ready", "--timeout=3m")
        fresh.kubectl("fedchain", "download", "study", "--hospital=b", "--out", tmp_path / "after")
        run("fedchain", "audit", "verify", tmp_path / "after", "--ca", tmp_path / "ca.crt")
        for name in ("model.safetensors", "result.json"):
            assert (tmp_path / "after" / name).read_bytes() == (tmp_path / "before" / name).read_bytes()

        # As GitOps would. The task shows its result, and the ledger holds no second one.
        fresh.apply(*documents, study)
        fresh.kubectl("wait", "task/study", "--for=condition=Succeeded", "--timeout=1m")
        uid = json.loads((tmp_path / "before/result.json").read_text())["uid"]
        assert fresh.status()["resultOf"] == uid
        assert len(json.loads(fresh.kubectl("fedchain", "audit", "-o", "json"))) == 1
        assert (
            sum(each["reward"] for each in json.loads(fresh.kubectl("fedchain", "rewards", "study", "-o", "json")))
            == 900
        )

        fresh.kubectl("fedchain", "data", "upload", tmp_path / "fedchain.yaml")
        fresh.apply(samples.task("later", model={"name": "linear", "startFrom": "study"}))

        # Meanwhile, another consortium comes back from a backup by 0.1.
        fresh.kubectl("fedchain", "restore", RELEASED / "saved", *state, "--unencrypted", "--forget-later-spend")
        fresh.kubectl("wait", "consortium/renal", "--for=condition=Ready", "--timeout=3m")
        opening = ["--consortium=renal", "--key", RELEASED / "publisher.key", "--out", tmp_path / "pilot"]
        fresh.kubectl("fedchain", "download", "pilot", *opening)
        stored = json.loads((RELEASED / "resources.json").read_text())["items"][0]
        assert stored["status"]["authority"] in run("fedchain", "audit", "verify", tmp_path / "pilot")
        assert (tmp_path / "pilot/model.safetensors").read_bytes() == (RELEASED / "model.safetensors").read_bytes()

        fresh.kubectl("wait", "task/later", "--for=condition=Succeeded", "--timeout=3m")

        def both_are_charged():
            assert fresh.status("hospital/a")["budgets"][0]["spent"] > 1.3

        eventually(both_are_charged)
