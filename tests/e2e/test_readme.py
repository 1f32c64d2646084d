"""The README's path, on MIT-BIH where it is at hand and on made-up heartbeats otherwise."""

import json
from datetime import UTC, datetime

import pytest

from fedchain.api import kubectl_yaml
from tests import samples
from tests.conftest import SHARED
from tests.e2e.shell import attempt, run


@pytest.mark.parametrize("embedded", [True, False], ids=["embedded", "fabric and ipfs"])
def test_ecg_trains_in_pods(release, namespace, tmp_path, capsys, monkeypatch, embedded):
    monkeypatch.setenv("FEDCHAIN_STATE", str(tmp_path / "state"))
    if not embedded:
        release.require("peer", "orderer", "ipfs")
    records = SHARED / "mitdb" if (SHARED / "mitdb").is_dir() else samples.write_records(tmp_path / "records", 10, 1000)
    trial, manifest = tmp_path / "trial", tmp_path / "trial/fedchain.yaml"
    run(
        "fedchain",
        "data",
        "split",
        records,
        "--format=WFDB",
        "--hold-out=examples",
        "--validation=0.05",
        "--epsilon=0.5",
        "--pool=5000",
        f"--publisher-key={run('fedchain', 'keygen').strip()}",
        *(["--embedded"] if embedded else []),
        "--out",
        trial,
    )
    namespace.kubectl("fedchain", "data", "upload", manifest)
    applied = datetime.now(UTC)
    namespace.kubectl("apply", "-f", manifest)
    watched = namespace.kubectl("fedchain", "status", "ecg", "--watch")
    assert watched.index("ecg: Pending") < watched.index("ecg: Running") < watched.index("ecg: Succeeded  round 40/40")
    finished = datetime.now(UTC)
    namespace.kubectl("fedchain", "download", "ecg", "--out", tmp_path / "model")

    result, status = json.loads((tmp_path / "model/result.json").read_text()), namespace.status("task/ecg")
    with capsys.disabled():
        first_round = datetime.fromisoformat(status["startedAt"]) - applied
        print(f"\n{records.name}, on {'the embedded pair' if embedded else 'Fabric and IPFS'}: ", end="")
        print(f"first round {first_round.total_seconds():.1f} s after kubectl apply, ", end="")
        print(f"done after {(finished - applied).total_seconds():.1f} s, accuracy {status['accuracy']:.2%}")
    assert (result["encryption"], "publisher's key" in status["openableBy"]) == ("BFV", True)
    assert [len(each["accepted"]) for each in result["rounds"]] == [5] * 40
    assert result["test"]["accuracy"] >= 0.948
    assert all(0.49 < each["epsilon"] <= 0.5 for each in result["hospitals"].values())
    header, row = (line.split() for line in namespace.kubectl("get", "trainingtasks").splitlines())
    shown = dict(zip(header, row, strict=True))
    assert (shown["PHASE"], shown["ROUND"], float(shown["ACCURACY"])) == (
        "Succeeded",
        "40",
        round(result["test"]["accuracy"], 4),
    )
    assert 0.49 < float(shown["EPSILON"]) <= 0.5
    assert namespace.status("consortium/trial")["authority"] in run("fedchain", "audit", "verify", tmp_path / "model")
    paid = json.loads(namespace.kubectl("fedchain", "rewards", "ecg", "-o", "json"))
    assert {each["hospital"]: each["reward"] for each in paid} == {
        name: each["reward"] for name, each in result["hospitals"].items()
    }
    assert sum(each["reward"] for each in paid) == 5000
    assert len(namespace.kubectl("fedchain", "audit", "ecg", "-o", "csv").splitlines()) == 1 + 5 * 40
    assert "Succeeded" in namespace.kubectl("fedchain", "audit")
    predictions = run("fedchain", "predict", tmp_path / "model", trial / "ecg/test").splitlines()
    assert len(predictions) - 1 == sum(result["test"]["examples"].values())

    namespace.kubectl("wait", "jobs", "--all", "--for=condition=Complete", "--timeout=1m")
    pods = namespace.get("pods", "-l", "app.kubernetes.io/component=hospital")
    assert [pod["status"]["containerStatuses"][0]["restartCount"] for pod in pods] == [0] * 5
    assert not any("projected" in volume for pod in namespace.get("pods") for volume in pod["spec"]["volumes"])
    assert len(namespace.get("deployments", "-l", "app.kubernetes.io/component=edge")) == 2

    # Without the publisher's key it stays sealed, until a member opens it.
    keyless = ["fedchain", "download", "ecg", "--state", tmp_path / "empty", "--out", tmp_path / "member"]
    assert "the model is sealed" in attempt("kubectl", *keyless, "-n", namespace.name).stderr
    assert not (tmp_path / "member/model.safetensors").exists()
    namespace.kubectl(*keyless, "--hospital=hospital-2")
    assert (tmp_path / "member/model.safetensors").read_bytes() == (tmp_path / "model/model.safetensors").read_bytes()

    # The model outlives every resource.
    namespace.kubectl("delete", "-f", manifest, "--cascade=foreground", "--timeout=2m")
    namespace.apply(kubectl_yaml.load_all(manifest.read_bytes())[0])
    namespace.kubectl("wait", "consortium/trial", "--for=condition=Ready", "--timeout=2m")
    namespace.kubectl("fedchain", "download", "ecg", "--out", tmp_path / "again")
    assert (tmp_path / "again/model.safetensors").read_bytes() == (tmp_path / "model/model.safetensors").read_bytes()
    (tmp_path / "again/model.safetensors").write_bytes(b"edited")
    refused = attempt("kubectl", "fedchain", "download", "ecg", "--out", tmp_path / "again", "-n", namespace.name)
    assert "model.safetensors is damaged or changed" in refused.stderr
    assert (tmp_path / "again/model.safetensors").read_bytes() == b"edited"
    assert "holds no task other" in attempt("kubectl", "fedchain", "download", "other", "-n", namespace.name).stderr


def test_the_operator_has_no_torch_and_little_access(release):
    operator = ["kubectl", "exec", "-n", release.namespace.name, "deployment/fedchain-operator", "--"]
    assert "No module named 'torch'" in attempt(*operator, "python", "-c", "import torch").stderr

    def may(verb, what):
        account = f"system:serviceaccount:{release.namespace.name}:fedchain-operator"
        return attempt("kubectl", "auth", "can-i", verb, what, f"--as={account}").stdout.strip()

    assert may("create", "jobs") == "yes"
    forbidden = [
        ("delete", "persistentvolumeclaims"),
        ("delete", "secrets"),
        ("create", "pods"),
        ("list", "nodes"),
        ("create", "rolebindings"),
        ("delete", "trainingtasks"),
    ]
    assert {may(*each) for each in forbidden} == {"no"}
