import numpy as np
import pytest
import wfdb

from fedchain.api.source import Source
from fedchain.data import beats, formats, wfdb_records
from fedchain.data.schema import Schema
from fedchain.errors import DataError
from tests.samples import write_record


def read(path, **options):
    return formats.read(path, Source(format="WFDB", path="data", **options))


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


def rewrite(stem, change=lambda signals: signals, leads=("MLII", "V5"), formats="16"):
    signals = change(wfdb.read_record(stem, layout="uniform").signals.values.copy())
    wfdb.write_signals(stem, signals, fs=360, kind="physical", formats=formats, channel_names=leads, units=["mV"] * 2)


@pytest.mark.parametrize(
    ("change", "options"),
    [
        ({"formats": "212"}, {}),
        ({"formats": "516"}, {}),
        ({"leads": ["ECG lead II", "I"]}, {}),
        ({"leads": ["V2", "V5"], "change": np.fliplr}, {}),
        ({"leads": ["ABP", "chest"], "change": np.fliplr}, {}),
        ({"leads": ["chest", "II"]}, {"leads": ["absent", "Chest"]}),
    ],
)
def test_storage_and_lead_names_do_not_change_an_example(tmp_path, change, options):
    write_record(tmp_path, "one", "NVN")
    usual = read(tmp_path)
    rewrite(tmp_path / "one", **change)
    np.testing.assert_allclose(
        read(tmp_path, **options).inputs[:, beats.WINDOW], usual.inputs[:, beats.WINDOW], atol=0.01
    )
    with pytest.raises(DataError, match="does not have the lead aVR"):
        read(tmp_path, leads=["aVR"])


def test_a_short_gap_is_bridged_and_a_beat_in_a_long_one_is_skipped_and_listed(tmp_path):
    samples = write_record(tmp_path, "one", "NNNNNN")
    usual = read(tmp_path).inputs[:, beats.WINDOW]

    def with_gaps(signals):
        signals[samples[0] + 60 : samples[0] + 63] = signals[samples[3] - 20 : samples[3] + 20] = np.nan
        return signals

    rewrite(tmp_path / "one", with_gaps)
    examples = read(tmp_path)
    np.testing.assert_allclose(examples.inputs[:, beats.WINDOW], np.delete(usual, 3, 0), atol=0.01)
    assert examples.skipped == {f"one, 1 beats from sample {samples[3]}": "the signal has a gap there"}


def test_segments_subfolders_and_pieces(tmp_path, monkeypatch):
    samples = write_record(tmp_path / "p1", "part", "NVNN")
    usual, length = read(tmp_path).inputs[:, beats.WINDOW], wfdb.read_header(tmp_path / "p1/part").n_frames
    (tmp_path / "p1/part.atr").unlink()
    (tmp_path / "p1/day.hea").write_text(f"day/2 2 360 {2 * length}\npart {length}\npart {length}\n")
    marks = wfdb.Annotation("day", "atr", sample_indices=np.r_[samples, samples + length], symbols=list("NVNN" * 2))
    wfdb.write_annotations(tmp_path / "p1/day.atr", marks)
    write_record(tmp_path / "p1", "night", "NVNN")
    monkeypatch.setattr(wfdb_records, "_PIECE", 700)
    examples = read(tmp_path, patientPattern="p[0-9]")
    np.testing.assert_allclose(examples.inputs[:, beats.WINDOW], np.tile(usual, (3, 1)), atol=1e-3)
    assert (examples.patients, examples.names_patients, examples.skipped) == (1, True, {})


@pytest.mark.parametrize("rate", [250, 1000])
def test_beats_are_found_where_none_is_marked(tmp_path, rate):
    samples, schema = write_record(tmp_path, "one", "NNVN" * 5, rate=rate), read(tmp_path).schema
    (tmp_path / "one.atr").unlink()
    np.testing.assert_allclose(formats.read_inputs(tmp_path / "one", schema).origin["sample"], samples, atol=1)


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


def test_records_of_one_name_in_two_folders_are_told_apart(tmp_path):
    for patient in ("p1", "p2"):
        write_record(tmp_path / patient, "r", "NNNN")
    examples = formats.read(tmp_path, Source(format="WFDB", path="x"))
    assert set(examples.origin["record"]) == {"p1/r", "p2/r"}


def test_beats_are_not_cut_from_a_lead_that_records_only_noise(tmp_path):
    write_record(tmp_path, "whole", "NNVNNVNNVNNN")
    trace = wfdb.read_record(tmp_path / "whole.hea", layout="uniform").signals.values[:, 0]
    noise = np.random.default_rng(0).normal(0, 0.02, (2, len(trace)))
    for name, signals in {"off": [noise[0], trace], "noise": noise}.items():
        options = {"fs": 360, "kind": "physical", "formats": "16", "units": ["mV"] * 2}
        wfdb.write_signals(tmp_path / name, np.transpose(signals), channel_names=["II", "V5"], **options)
    (tmp_path / "whole.atr").unlink()
    found = formats.read_inputs(tmp_path, Schema(format="WFDB", beat_form="InContext", classes=[]))
    whole, off = (found.inputs[found.origin["record"] == name] for name in ("whole", "off"))
    assert (len(off), found.skipped) == (12, {"noise": "it has no beats"})
    np.testing.assert_allclose(off, whole, atol=0.02)
