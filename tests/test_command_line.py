"""`fedchain`, as a user calls it."""

import csv
import json
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress

import pytest

from fedchain.cli import main
from tests import samples
from tests.samples import fedchain

RUN = ("run", "fedchain.yaml", "--out", "out", "--state", "state")


def run(folder, documents):
    samples.write_manifest(folder, documents)
    return fedchain(*RUN, cwd=folder)


def result_in(folder):
    return json.loads((folder / "result.json").read_text())


def rows(completed):
    assert completed.returncode == 0, completed.stderr
    return list(csv.DictReader(completed.stdout.splitlines()))


def test_run_writes_a_result_that_predict_agrees_with(folder):
    completed = run(folder, samples.consortium())
    assert completed.returncode == 0, completed.stderr
    assert "round 5/5" in completed.stderr
    result = result_in(folder / "out")
    assert result["phase"] == "Succeeded"
    assert result["rounds"][0].keys() >= {"round", "accepted", "rejected", "checkpoint", "seconds"}
    assert result["hospitals"]["a"].keys() >= {"epsilon", "delta", "noiseMultiplier", "sampleRate", "steps", "reward"}
    truth = [row["outcome"] for row in csv.DictReader((folder / "test.csv").read_text().splitlines())]
    predicted = [row["prediction"] for row in rows(fedchain("predict", "out", "test.csv", cwd=folder))]
    assert sum(map(str.__eq__, truth, predicted, strict=True)) / len(truth) == result["test"]["accuracy"] > 0.8

    assert fedchain("audit", "verify", "out", "--ca", "state/consortia/cardio/ca.crt", cwd=folder).returncode == 0
    assert "no data was read" in fedchain(*RUN, cwd=folder).stderr
    assert result_in(folder / "out") == result
    assert "another --state" in fedchain(*RUN[:-1], "elsewhere", cwd=folder).stderr
    assert "hospitals.a.label has changed" in run(folder, samples.consortium({"label": "pulse"})).stderr
    changed = run(folder, samples.consortium(privacy={"epsilon": 2}))
    assert changed.returncode == 1
    assert "spec.privacy.epsilon has changed from 1.0 to 2.0" in changed.stderr


@pytest.mark.slow
def test_ecg_from_split_to_prediction(tmp_path):
    samples.write_records(tmp_path / "records")
    assert (
        fedchain(
            "data",
            "split",
            "records",
            "--format",
            "WFDB",
            "--hospitals",
            2,
            "--rounds",
            10,
            "--out",
            "trial",
            cwd=tmp_path,
        ).returncode
        == 0
    )
    completed = fedchain("run", "trial", "--out", "out", "--state", "state", cwd=tmp_path)
    assert completed.returncode == 0, completed.stderr
    assert result_in(tmp_path / "out")["test"]["recall"]["V"] > 0.9
    marks = samples.write_record(tmp_path, "new", "NNVNN", rate=250)
    expected = [
        {"record": "new", "sample": str(mark), "prediction": name} for mark, name in zip(marks, "NNVNN", strict=True)
    ]
    found = rows(fedchain("predict", "out", "new.hea", cwd=tmp_path))
    assert [{name: row[name] for name in expected[0]} for row in found] == expected
    assert all(float(row[f"p({row['prediction']})"]) > 0.5 for row in found)


@pytest.mark.parametrize(
    "stop",
    [lambda pid: os.kill(pid, signal.SIGKILL), lambda pid: os.killpg(pid, signal.SIGINT)],
    ids=["kill", "ctrl-c"],
)
@pytest.mark.slow
def test_a_stopped_run_leaves_no_process_and_resumes(folder, stop):
    samples.write_manifest(folder, samples.consortium(rounds=40, training={"localSteps": 2}))
    command = [sys.executable, "-m", "fedchain", *RUN]
    # A child inherits an ignored SIGINT, as in a shell's background job, but not a handler.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    process = subprocess.Popen(command, cwd=folder, stderr=subprocess.PIPE, text=True, start_new_session=True)
    signal.signal(signal.SIGINT, before)
    with process:
        try:
            assert any(line.startswith("round") for line in process.stderr)
            stop(process.pid)
            began = time.monotonic()
            # Every child holds the pipe, so it ends only when they all have.
            assert "Traceback" not in process.stderr.read()
            assert time.monotonic() - began < 30
        finally:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
    assert not (folder / "out/result.json").exists()
    completed = fedchain(*RUN, cwd=folder)
    assert completed.returncode == 0, completed.stderr
    result = result_in(folder / "out")
    assert [each["round"] for each in result["rounds"]] == list(range(1, 41))
    assert all(each["steps"] == 80 and each["epsilon"] <= 1 for each in result["hospitals"].values())


@pytest.mark.slow
def test_a_stopped_run_can_be_cancelled_and_pays_for_its_rounds(folder):
    samples.write_manifest(
        folder, samples.consortium(rounds=2000, rewards={"pool": 20_000}, training={"localSteps": 1})
    )
    with subprocess.Popen(
        [sys.executable, "-m", "fedchain", *RUN], cwd=folder, stderr=subprocess.PIPE, text=True
    ) as process:
        try:
            assert any(line.startswith("round") and "accuracy" in line for line in process.stderr)
        finally:
            process.kill()
    samples.write_manifest(folder, samples.consortium(name="other"))
    assert "metadata.name has changed" in fedchain(*RUN, "--cancel", cwd=folder).stderr
    samples.write_manifest(folder, samples.consortium(suspend=True))
    assert fedchain(*RUN, "--cancel", cwd=folder).returncode == 0
    result = result_in(folder / "out")
    paid = sum(each["reward"] for each in result["hospitals"].values())
    assert (result["phase"], paid + result["refunded"]) == ("Cancelled", 20_000)
    assert paid == 10 * sum(each["verdict"] == "Committed" for each in result["rounds"]) > 0
    assert fedchain("audit", "verify", "out", cwd=folder).returncode == 0


@pytest.mark.parametrize(
    ("options", "least"),
    [(["--hold-out=DS2"], 0.92), (["--unit=Patient", "--rounds=3"], 0)],
    ids=["unseen patients", "a few patients do not diverge"],
)
@pytest.mark.slow
def test_mit_bih_with_the_defaults(tmp_path, shared, options, least):
    fedchain(
        "data",
        "split",
        shared("mitdb"),
        "--format=WFDB",
        "--validation=0.05",
        "--epsilon=0.5",
        *options,
        "--out",
        tmp_path,
    )
    completed = fedchain(*RUN, cwd=tmp_path)
    assert completed.returncode == 0, completed.stderr
    assert result_in(tmp_path / "out")["test"]["accuracy"] >= least


@pytest.mark.slow
def test_bad_data_gives_one_error_and_spends_nothing(folder):
    # The budget has room for the task just once.
    documents = samples.consortium(
        {"budget": {"epsilon": 1, "delta": 1e-5, "unit": "Patient"}, "oneRecordPerPatient": True}
    )
    good = (folder / "b.csv").read_text()
    (folder / "b.csv").write_text(good + "1,high,3,ill\n")
    completed = run(folder, documents)
    assert completed.returncode == 1
    assert [line.split()[0] for line in completed.stderr.splitlines()] == ["Reading", "Error:", "at"]
    assert "b declined: b.csv: column 'pressure' mixes numbers with text" in completed.stderr
    assert "line 202" in completed.stderr
    (folder / "b.csv").write_text(good)
    assert run(folder, documents).returncode == 0
    again = fedchain("run", "fedchain.yaml", "--out", "again", "--state", "state", cwd=folder)
    assert "declined: the task asks" in again.stderr


@pytest.mark.parametrize(
    ("documents", "words"),
    [
        (samples.consortium()[1:], "there is no Consortium cardio"),
        (samples.consortium()[:2] + samples.consortium()[3:], "there is no MECZone south"),
        (samples.consortium()[:-1], "no TrainingTask"),
        ([*samples.consortium(), samples.task("other")], "--task"),
        (samples.consortium(minHospitals=4), "it needs 4"),
        (samples.consortium(suspend=True), "suspended"),
        (samples.consortium(epochs=3), "unknown field spec.epochs"),
        (samples.consortium(evaluation={"test": samples.table("absent.csv")}), "absent.csv: there is no such file"),
    ],
)
def test_a_run_that_cannot_work_says_why(folder, monkeypatch, capsys, documents, words):
    monkeypatch.chdir(folder)
    samples.write_manifest(folder, documents)
    monkeypatch.setattr(sys, "argv", ["fedchain", *RUN])
    with pytest.raises(SystemExit, match="1"):
        main.fedchain()
    assert words in capsys.readouterr().err


def test_inspect(folder):
    found = json.loads(
        fedchain("data", "inspect", "b.csv", "--format", "Table", "--label", "outcome", "--json", cwd=folder).stdout
    )
    ill = (folder / "b.csv").read_text().count(",ill")
    assert found.items() >= {"examples": 200, "patients": 200, "classes": {"ill": ill, "well": 200 - ill}}.items()
    assert "a Table needs label" in fedchain("data", "inspect", "b.csv", "--format", "Table", cwd=folder).stderr


def test_help_imports_nothing_slow():
    code = "import sys, fedchain.cli.main; print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"torch", "numpy", "pydantic", "grpc"} & set(modules)


@pytest.mark.slow
def test_the_model_outlives_the_publishers_key(folder):
    made = fedchain("keygen", "--out", "mine.key", cwd=folder)
    assert fedchain("keygen", "--out", "mine.key", cwd=folder).stdout == made.stdout
    assert (folder / "mine.key").stat().st_mode & 0o077 == 0
    assert run(folder, samples.consortium(encryption={"publisherKey": made.stdout.strip()})).returncode == 0
    model = (folder / "out/model.safetensors").read_bytes()
    for key in ("mine.key", "state/hospitals/b/envelope.key"):
        (folder / "out/model.safetensors").unlink()
        assert fedchain("unseal", "out", "--key", key, cwd=folder).returncode == 0
        assert (folder / "out/model.safetensors").read_bytes() == model
    fedchain("keygen", "--state", "other", cwd=folder)
    assert made.stdout.strip() in fedchain("unseal", "out", "--state", "other", cwd=folder).stderr
    assert "not a key from fedchain keygen" in fedchain("unseal", "out", "--key", "a.csv", cwd=folder).stderr
