import numpy as np
import pytest

from fedchain.api.source import Source
from fedchain.data import beats, formats
from fedchain.errors import DataError
from tests.samples import write_record


def read(path):
    return formats.read(path, Source(format="WFDB", path="data"))


def test_beats_get_their_aami_classes_and_other_marks_none(tmp_path):
    samples = write_record(tmp_path, "one", "NLRejAaJSVEF/fQ+~?N")
    examples = read(tmp_path)
    assert "".join(examples.schema.classes[label] for label in examples.labels) == "NNNNNSSSSVVFQQQN"
    assert examples.origin["sample"].tolist() == [*samples[:15], samples[-1]]


def test_an_example_holds_its_two_gaps(tmp_path):
    write_record(tmp_path, "one", "N?VN")
    np.testing.assert_allclose(read(tmp_path).inputs[:, beats.GAPS], [[0.8, 0.8], [0.55, 0.8], [0.8, 0.8]], atol=0.003)


@pytest.mark.parametrize("options", [{"leads": ("V5", "MLII")}, {"units": "uV"}, {"rate": 250}, {"rate": 1000}])
def test_lead_order_units_and_rate_do_not_change_an_example(tmp_path, options):
    # The tolerance is for beats that are marked to the nearest sample, on a steep slope.
    write_record(tmp_path, "usual", "NVN")
    write_record(tmp_path, "other", "NVN", **options)
    np.testing.assert_allclose(read(tmp_path / "other").inputs, read(tmp_path / "usual.hea").inputs, atol=0.15)


def test_an_example_depends_on_no_distant_beat(tmp_path):
    write_record(tmp_path, "calm", "NNN" + "N" * 20)
    write_record(tmp_path, "wild", "NNN" + "V" * 50)
    np.testing.assert_allclose(read(tmp_path / "calm").inputs[1], read(tmp_path / "wild").inputs[1], atol=1e-3)


def cut(path, keep):
    path.write_bytes(path.read_bytes()[:keep])


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda stem: stem.with_suffix(".dat").unlink(), "signal file is missing"),
        (lambda stem: stem.with_suffix(".atr").unlink(), "annotation file is missing"),
        (lambda stem: stem.with_suffix(".hea").unlink(), "no .hea header"),
        (lambda stem: cut(stem.with_suffix(".dat"), 4000), "signal file is truncated"),
        (lambda stem: cut(stem.with_suffix(".dat"), 0), "signal file is truncated"),
        (lambda stem: cut(stem.with_suffix(".atr"), 8), "annotation file is truncated"),
        (lambda stem: cut(stem.with_suffix(".hea"), 12), "header is truncated"),
        (lambda stem: cut(stem.with_suffix(".hea"), 0), "header is truncated"),
        (lambda stem: stem.with_suffix(".dat").write_bytes(b"\x00\x80" * 40_000), "missing samples"),
    ],
)
def test_a_damaged_record_is_named_only_at_the_hospital(tmp_path, damage, cause):
    write_record(tmp_path, "good", "NN")
    write_record(tmp_path, "smith", "NVNNVNNN")
    damage(tmp_path / "smith")
    with pytest.raises(DataError, match=cause) as refusal:
        read(tmp_path)
    assert "smith" in refusal.value.detail
    assert "smith" not in refusal.value.cause


def test_an_empty_or_missing_folder(tmp_path):
    (tmp_path / "._junk.hea").write_bytes(b"\0")
    with pytest.raises(DataError, match="holds no WFDB record"):
        read(tmp_path)
    with pytest.raises(DataError, match="no such file or folder"):
        read(tmp_path / "absent")


def test_mit_bih_as_published(shared):
    examples = read(shared("mitdb"))
    assert (np.bincount(examples.labels).tolist(), examples.patients) == ([90631, 2781, 7236, 803, 8043], 48)
