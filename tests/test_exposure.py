"""Under `fedchain run`, a task cannot publish a private dataset's files."""

import shutil

import pytest

from fedchain.api.manifests import load
from fedchain.errors import FedChainError
from fedchain.federation.publisher import weights_in
from fedchain.identity.credentials import new_key
from tests import samples
from tests.visit import budget

PICTURES = {"format": "Images", "label": None}
RECORDS = {"format": "WFDB", "label": None}


@pytest.mark.parametrize(
    ("private", "named", "is_refused"),
    [
        ({}, samples.table("test.csv"), False),
        ({}, samples.table("./public/../a.csv"), True),
        ({}, samples.table("link.csv"), True),
        ({}, samples.table("hard.csv"), True),
        ({}, samples.table("copy.csv"), True),
        ({}, samples.table("edited.csv"), False),
        (PICTURES | {"path": "scans"}, {"format": "Images", "path": "copies"}, True),
        (PICTURES | {"path": "scans"}, {"format": "Images", "path": "others"}, False),
        ({}, samples.table("."), True),
        ({}, samples.table("public"), True),
        (PICTURES | {"path": "scans"}, {"format": "Images", "path": "scans/ill"}, True),
        ({}, {"format": "Images", "path": "scans", "labels": "../a.csv", "label": "outcome"}, True),
        (PICTURES | {"path": "scans", "labels": "../test.csv", "label": "outcome"}, samples.table("test.csv"), True),
        (RECORDS | {"path": "scans"}, {"format": "WFDB", "path": "scans/100"}, True),
        (RECORDS | {"path": "scans/100"}, {"format": "WFDB", "path": "scans/100.hea"}, True),
        (RECORDS | {"path": "scans/100"}, {"format": "WFDB", "path": "scans/1000"}, False),
    ],
)
def test_however_the_file_is_named(folder, private, named, is_refused):
    for name in ("public/deep/other", "scans/ill/1.png", "scans/100.hea", "scans/100.dat", "scans/1000.hea"):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()
    for link in ("link.csv", "public/deep/link.csv"):
        (folder / link).symlink_to(folder / "a.csv")
    (folder / "public/loop").symlink_to(folder / "public")
    (folder / "hard.csv").hardlink_to(folder / "a.csv")
    shutil.copy(folder / "a.csv", folder / "copy.csv")
    (folder / "edited.csv").write_bytes((folder / "a.csv").read_bytes()[:-1] + b" ")
    picture = bytes(20_000)
    contents = {"scans/2.png": picture, "copies/x.png": picture, "others/2.png": picture[1:] + b"x", "others/0": b""}
    for name, content in (contents | dict.fromkeys(["scans/LICENSE.txt", "others/LICENSE.txt"], b"CC0")).items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_bytes(content)
    # The task does not even ask this hospital.
    documents = [samples.hospital("a", name="other", **budget(**private)), samples.task(evaluation={"test": named})]
    manifests = load([samples.write_manifest(folder, documents)])
    task = manifests.choose_task(None)
    if not is_refused:
        assert manifests.locate(task, task.spec.evaluation.test) == folder / named["path"]
        return
    with pytest.raises(FedChainError, match="would publish files of other, which is private data of a"):
        manifests.locate(task, task.spec.evaluation.test)


@pytest.mark.parametrize(
    "fields",
    [
        {"evaluation": {"validation": samples.table("b.csv")}},
        {"model": {"name": "resnet18", "weights": {"path": "b.csv"}}},
    ],
)
def test_the_run_stops_before_anything_is_stored(folder, command, fields):
    manifest = samples.write_manifest(folder, samples.consortium(budget(), **fields))
    status, _, errors = command("run", manifest, "--out", folder / "out", "--state", folder / "state")
    assert (status, "b.csv would publish files of vitals" in errors) == (1, True)
    assert not list(folder.glob("out/records/store/*"))


@pytest.mark.parametrize("name", ["c.csv", "copy.csv"])
@pytest.mark.parametrize("verb", [("run", "--out", "new"), ("privacy", "plan")], ids=lambda words: words[0])
def test_a_hospital_that_is_left_out_is_still_known_to_the_state(runs, command, verb, name):
    shutil.copy(samples.write_table(runs / "c.csv", seed=99), runs / "copy.csv")
    documents = samples.consortium(budget(), evaluation={"test": samples.table(name)}, encryption={"scheme": "None"})
    manifest = samples.write_manifest(runs, [each for each in documents if each["metadata"]["name"] != "c"])
    status, _, errors = command(*verb, manifest, "--state", "state")
    assert (status, "state records c.csv as private data of c" in errors) == (1, True), errors
    assert not list(runs.glob("new/records/store/*"))


def test_only_weights_are_published_as_weights(tmp_path):
    (key := tmp_path / "key.pem").write_bytes(new_key())
    with pytest.raises(FedChainError, match="is not a safetensors file"):
        weights_in(key)
