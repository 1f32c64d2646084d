"""The example of a model of one's own, here and in an image built on ours; and a task that starts from it."""

import json
import os
import sys

import pytest

from tests import samples
from tests.e2e.shell import run

EXAMPLE = samples.ROOT / "examples/own-model"
OWN = {"model": {"name": "acme.wide"}, "strategy": {"name": "acme.cautious"}, "privacy": {"epsilon": 8}}


def test_the_example_trains_here_and_in_pods_and_a_later_task_goes_on_from_it(uploaded, release, tmp_path):
    if not (wheelhouse := os.environ.get("WHEELHOUSE")):
        pytest.skip("NOT TESTED: needs buildah and a wheelhouse, as in our own cluster")
    (offline := tmp_path / "pip.conf").write_text(f"[global]\nno-index = true\nfind-links = {wheelhouse}\n")
    run(
        "env",
        "PIP_NO_INDEX=1",
        f"PIP_FIND_LINKS={wheelhouse}",
        sys.executable,
        "-m",
        "pip",
        "install",
        "--target",
        tmp_path / "site",
        EXAMPLE,
    )
    here, documents = ["env", f"PYTHONPATH={tmp_path / 'site'}", "fedchain"], samples.consortium(**OWN)
    run(
        *here,
        "run",
        samples.write_manifest(tmp_path, documents),
        "--out",
        tmp_path / "local",
        "--state",
        tmp_path / "s",
    )
    assert json.loads((tmp_path / "local/result.json").read_text())["test"]["accuracy"] > 0.85
    still = {"model": {"name": "acme.wide", "startFrom": "study"}, "training": {"learningRate": 1e-6}, "rounds": 1}
    later = samples.write_manifest(tmp_path, [*documents[:-1], samples.task("later", **OWN | still)])
    places = ["--out", tmp_path / "next", "--state", tmp_path / "s", "--earlier", tmp_path / "local"]
    assert "started from the model of study" in run(*here, "run", later, *places)
    assert json.loads((tmp_path / "next/result.json").read_text())["test"]["accuracy"] > 0.85

    image, trainer = (f"{release.registry}/{name}:{release.tag}" for name in ("acme", "fedchain-trainer"))
    volumes = [f"--volume={wheelhouse}:{wheelhouse}:ro", f"--volume={offline}:/etc/pip.conf:ro"]
    run("buildah", "build", f"--build-arg=TRAINER_IMAGE={trainer}", *volumes, "--tag", image, EXAMPLE)
    run("buildah", "push", image)
    for each in documents[:-1]:
        each["spec"]["image"] = image
    uploaded.apply(*documents, samples.task("later", **OWN | still))
    uploaded.kubectl("wait", "task/later", "--for=condition=Succeeded", "--timeout=3m")
    assert uploaded.status("task/later")["accuracy"] == uploaded.status()["accuracy"] > 0.85
    uploaded.kubectl("fedchain", "download", "later", "--hospital=a", "--out", tmp_path / "later")
    assert len(run(*here, "predict", tmp_path / "later", tmp_path / "test.csv").splitlines()) == 201
    assert "Wrote" in run(*here, "export", tmp_path / "later", "--check", tmp_path / "test.csv")
