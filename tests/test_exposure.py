"""Under `fedchain run`, a task cannot publish a private dataset's files."""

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


def test_only_weights_are_published_as_weights(tmp_path):
    (key := tmp_path / "key.pem").write_bytes(new_key())
    with pytest.raises(FedChainError, match="is not a safetensors file"):
        weights_in(key)
