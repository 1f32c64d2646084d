"""Splitting, fetching and uploading public data."""

import hashlib
import io
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fedchain.api.manifests import load
from fedchain.api.source import Source
from fedchain.data import formats, parcel
from fedchain.data.examples import Examples
from fedchain.data.fetch import fetch_mitdb
from fedchain.data.schema import Schema
from fedchain.data.split import DS1, DS2, Dealing, deal
from fedchain.errors import FedChainError
from tests import samples


@given(
    st.lists(st.integers(4, 9), min_size=12, max_size=40),
    st.integers(1, 4),
    st.sampled_from(["patients", "examples"]),
    st.integers(0, 99),
)
def test_every_example_goes_to_one_place_and_no_patient_to_two_hospitals(sizes, hospitals, hold_out, seed):
    records = np.random.default_rng(seed).permutation(np.arange(len(sizes)).repeat(sizes))
    examples = Examples(Schema(format="Table", classes=[]), np.zeros((len(records), 0)), records, records)
    dealt = deal(examples, Dealing([1] * hospitals), 0.1, 0.2, hold_out, seed)
    parts = [*dealt.hospitals, dealt.validation, dealt.test]
    assert sorted(np.concatenate(parts)) == list(range(len(records)))
    patients = [set(records[rows]) for rows in (parts if hold_out == "patients" else dealt.hospitals)]
    assert all(patients)
    assert sum(map(len, patients)) == len(set().union(*patients))
    assert len(dealt.hospitals) == hospitals


def test_split_records_give_back_exactly_the_original_beats(tmp_path):
    origin = samples.write_records(tmp_path / "origin", count=4, beats=50)
    arguments = [
        "data",
        "split",
        origin,
        "--format",
        "WFDB",
        "--hold-out",
        "examples",
        "--hospitals",
        2,
        "--out",
        tmp_path / "trial",
    ]
    assert samples.fedchain(*arguments).returncode == 0

    def beats(examples):
        return list(
            zip(
                examples.origin["record"],
                examples.origin["sample"],
                examples.labels,
                map(bytes, examples.inputs),
                strict=True,
            )
        )

    manifests = load([tmp_path / "trial"])
    task = manifests.trainingtasks["ecg"]
    places = [(each, each.spec.datasets[0]) for each in manifests.hospitalclients.values()]
    places += [(task, source) for source in task.spec.evaluation.sources().values()]
    parts = [beats(formats.read(manifests.locate(owner, source), source)) for owner, source in places]
    assert len(parts[-1]) == 40
    assert sorted(beat for part in parts for beat in part) == beats(
        formats.read(origin, Source(format="WFDB", path="x"))
    )
    assert "is not empty" in samples.fedchain(*arguments).stderr


def test_ds2_is_held_out_whole(shared):
    examples = formats.read(shared("mitdb"), Source(format="WFDB", path="x"))
    dealt, names = deal(examples, Dealing([1] * 5), 0.05, 0.2, "DS2", 0), examples.origin["record"]
    assert set(names[dealt.test]) == set(DS2)
    assert set(names[np.concatenate([*dealt.hospitals, dealt.validation])]) == set(DS1)


@pytest.fixture
def mirror(tmp_path):
    folder = tmp_path / "mirror"
    folder.mkdir()
    files = {"100.hea": b"header", "100.dat": b"signal", "../escape.dat": b"", "notes/intro.htm": b""}
    (folder / "SHA256SUMS.txt").write_text(
        "".join(f"{hashlib.sha256(content).hexdigest()} {name}\n" for name, content in files.items())
    )
    for name in ("100.hea", "100.dat"):
        (folder / name).write_bytes(files[name])
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield folder, lambda: fetch_mitdb(tmp_path / "mitdb", f"http://127.0.0.1:{server.server_port}", lambda *_: None)
        server.shutdown()


def test_fetch_takes_only_records_checks_them_and_resumes(tmp_path, mirror):
    folder, fetch = mirror
    (folder / "100.dat").write_bytes(b"sign")
    with pytest.raises(FedChainError, match=r"100\.dat does not match"):
        fetch()
    (folder / "100.dat").write_bytes(b"signal")
    (folder / "100.hea").unlink()
    fetch()
    assert {each.name: each.read_bytes() for each in (tmp_path / "mitdb").iterdir()} == {
        "100.hea": b"header",
        "100.dat": b"signal",
    }
    (folder / "SHA256SUMS.txt").unlink()
    with pytest.raises(FedChainError, match="cannot download"):
        fetch()


def test_an_upload_appears_whole_or_not_at_all_and_overwrites_only_when_asked(tmp_path):
    source, target = tmp_path / "source", tmp_path / "volume/data"
    source.mkdir()

    def packed(content):
        for name in "ab":
            (source / name).write_text(content)
        parcel.pack(source, stream := io.BytesIO())
        return stream.getvalue()

    first = packed("one")
    for cut in range(0, first.index(b"end\0"), 256):
        with pytest.raises(FedChainError, match="cut short"):
            parcel.unpack(io.BytesIO(first[:cut]), target, replace=False)
        assert list(target.parent.iterdir()) == []
    for _ in range(2):
        parcel.unpack(io.BytesIO(first), target, replace=False)
    with pytest.raises(FedChainError, match="--replace"):
        parcel.unpack(io.BytesIO(packed("two")), target, replace=False)
    assert (target / "b").read_text() == "one"
    parcel.unpack(io.BytesIO(packed("two")), target, replace=True)
    assert (target / "b").read_text() == "two"


@given(st.sampled_from([[70, 30], [90, 10], [5, 3, 2]]), st.integers(0, 99))
def test_hospitals_get_the_sizes_asked_for(sizes, seed):
    rows = np.arange(2000)
    examples = Examples(Schema(format="Table", classes=[]), np.zeros((2000, 0)), rows % 2, rows // 2)
    dealt = deal(examples, Dealing(sizes), 0, 0, "patients", seed)
    assert [len(each) for each in dealt.hospitals] == pytest.approx(2000 * np.divide(sizes, sum(sizes)), abs=4)


def test_a_smaller_skew_deals_the_classes_more_unevenly():
    rows = np.arange(5000)
    examples = Examples(Schema(format="Table", classes=[]), np.zeros((5000, 0)), rows % 10, rows)

    def largest_share(skew):
        dealt = deal(examples, Dealing([1] * 5, skew=skew), 0, 0, "patients", 0)
        assert sorted(np.concatenate(dealt.hospitals)) == list(rows)
        return np.max([np.bincount(each % 10, minlength=10) for each in dealt.hospitals], 0).mean() / 500

    assert largest_share(0.1) > 0.65 > 0.35 > largest_share(100)


@given(st.integers(100, 400), st.integers(2, 5), st.sampled_from(["patients", "examples"]), st.integers(0, 99))
def test_every_part_has_each_class_in_proportion(count, hospitals, hold_out, seed):
    labels = np.random.default_rng(seed).choice(3, count, p=[0.85, 0.1, 0.05])
    examples = Examples(Schema(format="Table", classes=[]), np.zeros((count, 0)), labels, np.arange(count))
    dealt = deal(examples, Dealing([1] * hospitals), 0.1, 0.2, hold_out, seed)
    for rows in (*dealt.hospitals, dealt.validation, dealt.test):
        expected = np.bincount(labels, minlength=3) * len(rows) / count
        assert np.bincount(labels[rows], minlength=3) == pytest.approx(expected, abs=2.5)


def test_real_sites_and_a_published_split(tmp_path, command):
    sites = ["St. Mary's"] * 9 + ["ZÜRICH", "Zürich"] * 4 + ["7"] * 7 + ["test"] * 6 + [""]
    rows = (f"{site},{('train', 'train', 'Test')[row % 3]},{row},{row % 2}" for row, site in enumerate(sites))
    (path := tmp_path / "all.csv").write_text("\n".join(["centre,split,x,y", *rows]))
    words = ["data", "split", path, "--format=Table", "--label=y", "--by=Centre", "--validation=0"]
    status, _, errors = command(*words, "--test=split=test", "--hospitals=3", "--out", tmp_path / "trial")
    assert (status, "5 examples are left out" in errors) == (0, True)
    parts = {each.stem: each.read_text().splitlines() for each in (tmp_path / "trial/table").iterdir()}
    assert {lines[0] for lines in parts.values()} == {"x,y"}
    assert {name: [int(float(each.split(",")[0])) for each in lines[1:]] for name, lines in parts.items()} == {
        "st-mary-s": [0, 1, 3, 4, 6, 7],
        "zurich": [9, 10, 12, 13, 15, 16],
        "site-7": [18, 19, 21, 22],
        "test": [2, 5, 8, 11, 14, 17, 20, 23, 26, 29],
    }
    assert command(*words, "--out", tmp_path / "all")[0] == 0
    assert "site-test" in load([tmp_path / "all"]).hospitalclients
    assert command(*words, "--hospitals=3", "--test=centre=test", "--out", tmp_path / "small")[0] == 0
    assert len((tmp_path / "small/table/test.csv").read_text().splitlines()) == 1 + 6
    twice = "--test=centre=7", "--validation=centre=7"
    assert "the same examples" in command(*words[:-1], *twice, "--out", tmp_path / "none")[2]
    assert "no example has 'holdout'" in command(*words, "--test=split=holdout", "--out", tmp_path / "none")[2]
