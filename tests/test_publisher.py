"""What the publisher reads for a task on a cluster, where a folder with credentials lies beside the claim."""

import asyncio
import shutil

import numpy as np
import pytest
from safetensors.numpy import save

from fedchain.blob import Blob
from fedchain.federation.messages import Wanted
from fedchain.federation.publisher import read_publications
from tests import samples

PICTURES = {"format": "Images", "path": "pictures", "label": "label"}


@pytest.fixture
def claim(tmp_path):
    (tmp_path / "outside").mkdir()
    return samples.write_table(tmp_path / "claim/test.csv").parent


def read(claim, source=None, weights=None):
    """The content, or why it cannot be read."""
    model = {"name": "resnet18", "weights": {"path": weights}} if weights else {"name": "linear"}
    wanted = Wanted.model_validate({"model": model, "evaluation": source and {"test": source}})
    use = "weights" if weights else "test"
    return asyncio.run(read_publications(wanted, {use: claim / (weights or source["path"])}, {use: claim}))[use]


def move_out(claim, name):
    """Leaves a link in its place."""
    (claim / name).symlink_to(shutil.move(claim / name, claim.parent / "outside"))


def test_labels_may_be_anywhere_in_the_claim_and_nowhere_else(claim):
    pictures = samples.write_pictures(claim / "pictures", 4)
    rows = "".join(f"{each.name},{each.parent.name}\n" for each in pictures.rglob("*.png"))
    for folder in (claim, claim.parent / "outside"):
        (folder / "labels.csv").write_text(f"file,label\n{rows}")
    assert isinstance(read(claim, PICTURES | {"labels": "../labels.csv"}), Blob)
    for labels in ("../../outside/labels.csv", str(claim.parent / "outside/labels.csv"), "../../absent", "a\0b"):
        assert read(claim, PICTURES | {"labels": labels}) == "labels leads out of the claim claim"


def test_a_link_may_lead_only_to_the_same_claim(claim):
    (claim / "latest.csv").symlink_to("test.csv")
    assert isinstance(read(claim, samples.table("latest.csv")), Blob)
    move_out(claim, "test.csv")
    assert read(claim, samples.table("latest.csv")) == "path leads out of the claim claim"


def test_weights_are_not_read_through_a_link_that_leads_out(claim):
    (claim / "weights").mkdir()
    (claim / "weights/model.safetensors").write_bytes(weights := save({"bias": np.zeros(2, np.float32)}))
    assert read(claim, weights="weights").read() == weights
    move_out(claim, "weights/model.safetensors")
    assert read(claim, weights="weights").startswith("the link weights/model.safetensors leads out")


@pytest.mark.parametrize("path", ["records", "records/r0"])
def test_a_record_s_signal_is_read_only_from_the_claim(claim, path):
    header, source = samples.write_records(claim / "records", 1, 20) / "r0.hea", {"format": "WFDB", "path": path}
    assert isinstance(read(claim, source), Blob)
    move_out(claim, "records/r0.dat")
    assert read(claim, source).startswith("the link records/r0.dat leads out")

    # The confinement relies on wfdb to refuse a header that names another folder.
    (claim / "records/r0.dat").unlink()
    text = header.read_text()
    for folder in ("../../outside", claim.parent / "outside"):
        header.write_text(text.replace("r0.dat", f"{folder}/r0.dat"))
        assert "header is truncated or damaged" in read(claim, source)
