"""Records as databases ship them, and the beats that are found in them."""

import numpy as np
import pytest
import scipy.io
import wfdb
from hypothesis import given, settings
from hypothesis import strategies as st

from fedchain.api.source import Source
from fedchain.data import beats, formats, qrs, wfdb_records
from fedchain.data.schema import Schema
from fedchain.data.signals import Trace
from fedchain.errors import DataError
from tests.samples import ecg

RATE = 250
TIMES = 0.6 + 0.8 * np.arange(12)
PEAKS = np.rint(TIMES * RATE).astype(int)
STRONG, WEAK = ecg(TIMES, RATE, 10), ecg(TIMES, RATE, 10, height=0.15)


def write(folder, name, first_line, *signals, suffix="dat"):
    """Each signal is its header line after the file's name, and its values. A file holds 1,000 for each unit."""
    folder.mkdir(parents=True, exist_ok=True)
    lines = [first_line, *(f"{name}.{suffix} {line}" for line, _ in signals)]
    (folder / f"{name}.hea").write_text("\n".join(lines) + "\n")
    frames = min(len(values) for _, values in signals) if len(signals) > 1 else 1
    stored = np.hstack([np.nan_to_num(1000 * values, nan=-32768).reshape(frames, -1) for _, values in signals])
    if suffix == "mat":
        scipy.io.savemat(folder / f"{name}.mat", {"val": np.rint(stored).astype("<i2").T}, format="4")
    else:
        np.rint(stored).astype("<i2").tofile(folder / f"{name}.dat")


def lead(name, values, storage="16", units="mV"):
    return f"{storage} 1000/{units} 16 0 0 0 0 {name}", values


def mark(folder, name, samples, **options):
    marks = wfdb.Annotation(name, "atr", sample_indices=np.array(samples), symbols=["N"] * len(samples), **options)
    wfdb.write_annotations(folder / f"{name}.atr", marks)


def inputs(path, form="InContext", **reading):
    schema = Schema(format="WFDB", beat_form=form, classes=[], reading={"format": "WFDB", **reading})
    return formats.read_inputs(path, schema)


@pytest.fixture(scope="module")
def usual(tmp_path_factory):
    write(folder := tmp_path_factory.mktemp("usual"), "r", "r 1 250 2500", lead("II", STRONG))
    mark(folder, "r", PEAKS)
    return inputs(folder)


def assert_same_beats(examples, usual):
    np.testing.assert_allclose(examples.origin["sample"], PEAKS, atol=1)
    np.testing.assert_allclose(examples.inputs, usual.inputs, atol=0.03)


@given(st.integers(0, 1000), st.sampled_from([100, 128, 250, 360, 1000]), st.sampled_from([1.0, -1.0, 0.3]))
@settings(max_examples=20)
def test_marks_within_60_ms_give_the_same_windows(seed, rate, height):
    random = np.random.default_rng(seed)
    times = np.cumsum(random.uniform(0.45, 1.1, 5))
    trace = Trace(ecg(times, rate, 6.5, height) + random.normal(0, 0.005, round(6.5 * rate)), rate)
    moves = random.choice([-0.06, 0.06, random.uniform(-0.06, 0.06)], 5)
    on, off = (trace.windows(trace.centred(np.rint(each * rate).astype(int))) for each in (times, times + moves))
    np.testing.assert_allclose(off, on, atol=0.06 * abs(height))


def test_early_marks_give_the_same_examples_and_keep_their_own_samples(tmp_path, usual):
    write(tmp_path, "r", "r 1 250 2500", lead("II", STRONG))
    mark(tmp_path, "r", PEAKS - 12)
    np.testing.assert_allclose(inputs(tmp_path).inputs, usual.inputs, atol=0.03)
    assert inputs(tmp_path).origin["sample"].tolist() == (PEAKS - 12).tolist()


@pytest.mark.parametrize("marks", [[0], [0, 0, 2499], [2499]])
def test_marks_at_a_record_s_ends_or_on_one_sample_are_read(tmp_path, marks):
    write(tmp_path, "r", "r 1 250 2500", lead("II", ecg([0.02, 9.97], RATE, 10)))
    mark(tmp_path, "r", marks)
    assert np.isfinite(inputs(tmp_path).inputs).all(1).tolist() == [True] * len(marks)


HALF = np.arange(2500) < 1250
NOISE = np.random.default_rng(0).normal(0, 0.3, 2500)


@pytest.mark.parametrize("form", ["Marked", "InContext"])
@pytest.mark.parametrize(
    "leads",
    [
        [lead("II", WEAK), lead("V5", STRONG)],
        [lead("V1", -STRONG), lead("aVL", NOISE), lead("II", WEAK)],
        [lead("II", STRONG / 10)],
        [lead("II", np.where(HALF, STRONG, WEAK)), lead("V", STRONG)],
    ],
    ids=["weak", "noisy beside it", "alone", "fading"],
)
def test_a_weak_lead_loses_no_beat(tmp_path, leads, form):
    write(tmp_path, "r", f"r {len(leads)} 250 2500", *leads)
    for examples in (inputs(tmp_path, form), inputs(tmp_path, form, leads=["II"])):
        np.testing.assert_allclose(examples.origin["sample"], PEAKS, atol=1)


def test_each_stretch_of_a_long_record_has_its_own_best_lead():
    times, is_early = 0.6 + 0.8 * np.arange(49), np.arange(10_000) < 5000
    strong, noise = ecg(times, RATE, 40), np.random.default_rng(0).normal(0, 0.3, 10_000)
    found = qrs.detect([np.where(is_early, strong, noise), np.where(is_early, np.nan, strong)], RATE)
    np.testing.assert_allclose(found, times * RATE, atol=0.1 * RATE)


@pytest.mark.parametrize("pause", [np.zeros(1500), np.full(1500, np.nan), NOISE[:1500] / 30])
def test_the_beats_beside_a_long_pause_or_gap_are_found(pause):
    found = qrs.detect([np.r_[STRONG, pause, STRONG, pause]], RATE)
    np.testing.assert_allclose(found, np.r_[PEAKS, PEAKS + 4000], atol=1)


@pytest.mark.parametrize("signal", [np.zeros(2500), np.full(2500, np.nan), NOISE / 60, NOISE / 12, STRONG[:300]])
def test_no_beat_is_found_in_silence_or_in_a_second(signal):
    assert not len(qrs.detect([signal], RATE))


@pytest.mark.parametrize("off", [np.zeros(2500), np.full(2500, np.nan)], ids=["flat", "missing"])
def test_a_lead_that_is_off_gives_way_to_the_next_only_in_prediction(tmp_path, usual, off):
    write(tmp_path, "r", "r 2 250 2500", lead("II", off), lead("V5", STRONG))
    assert_same_beats(examples := inputs(tmp_path), usual)
    assert "lead V5" in examples.notes[0]
    with pytest.raises(DataError, match="no beat that can be read"):
        inputs(tmp_path, leads=["II"])
    mark(tmp_path, "r", PEAKS)
    with pytest.raises(DataError, match="the signal has a gap there"):
        formats.read(tmp_path, Source(format="WFDB", path="x"))


@pytest.mark.parametrize(
    ("first_line", "signals"),
    [
        ("r 1 1 10", [lead("II", STRONG, "16x250")]),
        ("r 2 125 1250", [lead("ABP", NOISE[::2], units="mmHg"), lead("II", STRONG, "16x2")]),
        ("r 2 62.5/1000(0) 625", [lead("II", STRONG, "16x4"), lead("V", STRONG[::4])]),
        ("r 2 125", [lead("V", STRONG[::2]), lead("II", STRONG, "16x2")]),
    ],
)
def test_each_signal_is_read_at_its_own_rate(tmp_path, monkeypatch, usual, first_line, signals):
    monkeypatch.setattr(wfdb_records, "_PIECE", 1500)
    write(tmp_path, "r", first_line, *signals)
    assert_same_beats(examples := inputs(tmp_path), usual)
    assert "lead II at 250 Hz" in examples.notes[0]


@pytest.mark.parametrize("rate", [None, 250, 1000], ids=["frames", "samples", "finer"])
def test_a_split_s_copies_of_a_multi_frequency_record_with_early_marks_hold_the_same_examples(tmp_path, usual, rate):
    write(tmp_path / "all", "r", "r.dat 2 125 1250", lead("II", STRONG, "16x2"), lead("V", STRONG[::2]))
    mark(tmp_path / "all", "r", np.rint((TIMES - 0.048) * (rate or 125)).astype(int), fs=rate)
    examples = formats.read(tmp_path / "all", source := Source(format="WFDB", path=str(tmp_path / "all")))
    np.testing.assert_allclose(examples.inputs, usual.inputs[:, : beats.WIDTH], atol=0.03)
    wfdb_records.write(examples, rows := np.array([0, 3, 4, 11]), source, tmp_path / "part")
    np.testing.assert_array_equal(formats.read(tmp_path / "part", source).inputs, examples.inputs[rows])
    np.testing.assert_array_equal(inputs(tmp_path / "part").inputs, inputs(tmp_path / "all").inputs[rows])


@pytest.mark.parametrize(
    ("first_line", "suffix", "storage"),
    [
        ("r.mat 2 250 2500 05-May-2020 14:50:55", "mat", "16+24"),
        ("r 2 250 2500 05-Feb-2020 11:39:16", "mat", "16x1+24"),
        ("r 2 250 2500 2014-05-08 05:05:15 ", "mat", "16+24"),
        ("#wfdb 10.7\r\n\r\nr.dat 2 250 2500 03-Mar-2021 10:11:12\r", "dat", "16"),
        ("r 2 250/999.56 2500 14:08:00.566 23/7/2180", "dat", "16"),
    ],
)
def test_headers_of_the_challenges_and_of_mimic(tmp_path, recwarn, usual, first_line, suffix, storage):
    write(tmp_path, "r", first_line, lead("I", WEAK, storage), lead("II", STRONG, storage, "mv"), suffix=suffix)
    for path in (tmp_path, tmp_path / f"r.{suffix}"):
        assert_same_beats(examples := inputs(path), usual)
    assert not examples.skipped
    assert not [each for each in recwarn if "Record line" in str(each.message)]
    (tmp_path / f"r.{suffix}").unlink()
    with pytest.raises(DataError, match=rf"signal file is missing \(r.{suffix}\)"):
        inputs(tmp_path)


@pytest.mark.parametrize("per_frame", [1, 2])
def test_a_mimic_record_has_a_layout_gaps_and_segments_that_lack_the_lead(tmp_path, usual, per_frame):
    frames, rate, storage = 2500 // per_frame, 250 // per_frame, f"16x{per_frame}"
    pressure = lead("ABP", NOISE[:frames], units="mmHg")
    write(tmp_path, "3_0001", f"3_0001 2 {rate} {frames}", pressure, lead("II", STRONG, storage))
    write(tmp_path, "3_0002", f"3_0002 1 {rate} {frames}", pressure)
    layout = f"3_layout 2 {rate} 0\n~ 0x{per_frame} 200/mV 14 0 0 0 0 II\n~ 0 1/mmHg 8 0 0 0 0 ABP\n"
    (tmp_path / "3_layout.hea").write_text(layout)
    segments = f"3_layout 0\n3_0001 {frames}\n~ {frames}\n3_0002 {frames}\n"
    (tmp_path / "p1-2183-04-28.hea").write_text(f"p1-2183-04-28/4 2 {rate} {3 * frames} 17:47:59.486\n{segments}")
    examples = inputs(tmp_path)
    assert set(examples.origin["record"]) == {"p1-2183-04-28"}
    np.testing.assert_allclose(examples.inputs[:, beats.WINDOW], usual.inputs[:, beats.WINDOW], atol=0.03)
    (tmp_path / "p1-2183-04-28.hea").unlink()
    assert inputs(tmp_path).skipped == dict.fromkeys(["3_0002", "3_layout"], "it holds no ECG")


@pytest.mark.parametrize(
    ("rate", "signal"),
    [
        ("1", lead("HR", NOISE, units="bpm")),
        ("0.0166666666667/125", lead("ST II", NOISE)),
        ("250", lead("PLETH", NOISE, units="NU")),
        ("250", lead("Fp1-F7", NOISE, units="uV")),
        ("2000", lead("PCG", NOISE)),
    ],
)
def test_a_record_with_no_ecg_is_skipped_and_named(tmp_path, rate, signal):
    write(tmp_path, "n", f"n 1 {rate} 2500", signal)
    (tmp_path / "notes.hea").write_text("notes 0 250\n")
    with pytest.raises(DataError, match="no record holds an ECG"):
        inputs(tmp_path)
    write(tmp_path, "p1", "p1 1 250 2500", lead("II", STRONG))
    mark(tmp_path, "p1", PEAKS)
    examples = formats.read(tmp_path, Source(format="WFDB", path="x", leads=["II"], patientPattern=r"p\d"))
    assert (len(examples), examples.patients) == (12, 1)
    assert examples.skipped == dict.fromkeys(["n", "notes"], "it holds no ECG")


def test_an_ecg_in_unknown_units_is_refused_and_not_skipped(tmp_path):
    write(tmp_path, "r", "r 1 250 2500", lead("II", STRONG, units="NU"))
    with pytest.raises(DataError, match="does not have an ECG lead in mV, uV or V"):
        inputs(tmp_path)
