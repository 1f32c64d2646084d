"""Other recorders' ECG, beats that nobody has marked, and ten times the usual data."""

import gzip
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import psutil
import wfdb
from scipy.signal import resample_poly

from benchmarks.common import DATA, averaged, peak_memory, run_trial, say, split_ecg
from fedchain.api.source import Source
from fedchain.cli.predict import load_model
from fedchain.data import formats
from fedchain.learning.scores import Figures, confusion
from fedchain_chaincode.records import Score
from tests import samples

_RATE = 250
# 150 ms at 360 Hz, as in ANSI/AAMI EC57.
_NEAR = 54


def _rerecorded(records: Path, target: Path) -> Path:
    """At another rate, with the leads swapped, in microvolts and 16 bits."""
    target.mkdir()
    for header in records.glob("*.hea"):
        record, marks = wfdb.read_record(header, layout="uniform"), wfdb.read_annotations(header.with_suffix(".atr"))
        signals = 1000 * resample_poly(record.signals.values[:, ::-1], _RATE, 360)
        leads = {"channel_names": [each.name for each in record.metadata.signals][::-1], "units": ["uV"] * 2}
        wfdb.write_signals(target / header.stem, signals, fs=_RATE, kind="physical", formats="16", **leads)
        places = np.rint(marks.sample_indices * _RATE / 360).astype(int).clip(max=len(signals) - 1)
        moved = wfdb.Annotation(header.stem, "atr", sample_indices=places, symbols=marks.symbols)
        wfdb.write_annotations(target / f"{header.stem}.atr", moved)
    return target


def _recorders(folder: Path) -> dict[str, Any]:
    trial, source = split_ecg(folder / "trial"), Source(format="WFDB", path="x")
    card, network = load_model(run_trial(trial).out)

    def scored(inputs: np.ndarray, labels: np.ndarray) -> dict[str, Any]:
        counts = confusion(labels, network.probabilities(inputs).argmax(1), len(card.data.classes))
        return averaged([Figures.of(Score(confusion=counts.tolist()), card.data.classes)])

    def nearest(marked: Any, found: Any) -> tuple[np.ndarray, np.ndarray]:
        names = np.unique(found.origin["record"])
        ours, theirs = (
            np.searchsorted(names, each.origin["record"]) * 10**7 + each.origin["sample"] for each in (found, marked)
        )
        places = np.searchsorted((ours[1:] + ours[:-1]) / 2, theirs)
        return places, np.abs(ours[places] - theirs) <= _NEAR

    test = formats.read(trial / "ecg/test", source)
    other = formats.read(_rerecorded(trial / "ecg/test", folder / "other"), source)
    (folder / "bare").mkdir()
    for file in (*DATA.glob("mitdb/*.hea"), *DATA.glob("mitdb/*.dat")):
        (folder / "bare" / file.name).symlink_to(file)
    found, everything = formats.read_inputs(folder / "bare", card.data), formats.read(DATA / "mitdb", source)
    (places, is_found), hits = nearest(test, found), nearest(everything, found)[1].sum()
    return {
        "as recorded": scored(test.inputs, test.labels),
        "at 250 Hz, with swapped leads": scored(other.inputs, other.labels),
        "with beats that it found": scored(found.inputs[places[is_found]], test.labels[is_found])
        | {"sensitivity": round(hits / len(everything), 4), "positivePredictivity": round(hits / len(found), 4)},
    }


def _at_one_hospital(folder: Path, dataset: dict[str, Any], **spec: object) -> dict[str, float]:
    """The whole run's seconds, and the memory of its largest process."""
    folder.mkdir()
    *hub, _, _, _, _ = samples.consortium()
    task = samples.task(rounds=40, encryption={"scheme": "None"}, evaluation=None, **spec)
    manifest = samples.write_manifest(folder, [*hub, samples.hospital("a", **dataset), task])
    began, most = time.perf_counter(), 0
    command = [sys.executable, "-m", "fedchain", "run", manifest, "--out", folder / "out", "--state", folder / "state"]
    with psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as run:
        while run.poll() is None:
            with suppress(psutil.Error, OSError, KeyError):
                most = max([most, *map(peak_memory, run.children(recursive=True))])
            time.sleep(0.1)
    assert run.returncode == 0
    return {"seconds": round(time.perf_counter() - began, 1), "megabytes": round(most / 1e6)}


def _sizes(folder: Path) -> dict[str, Any]:
    header, rows = gzip.decompress((DATA / "heart-indicators/heart_2020_cleaned.csv.gz").read_bytes()).split(b"\n", 1)
    words = formats.read(DATA / "heart-indicators", Source(format="Table", path="x", label="HeartDisease")).schema
    figures = {}
    for times in (1, 10):
        for copy in range(times):
            (own := folder / f"ecg-{times}/{copy}").mkdir(parents=True)
            for file in (DATA / "mitdb").iterdir():
                (own / file.name).symlink_to(file)
        (table := folder / f"table-{times}.csv").write_bytes(header + b"\n" + rows * times)
        ecg = {"format": "WFDB", "path": str(own.parent), "label": None}
        figures[f"MIT-BIH × {times}"] = _at_one_hospital(
            folder / f"e{times}", ecg, model={"name": "ecg"}, privacy={"unit": "Example"}
        )
        rest = {"path": str(table), "label": "HeartDisease", "categories": words.categories}
        figures[f"heart-indicators × {times}"] = _at_one_hospital(folder / f"t{times}", rest, classes=words.classes)
    return figures


async def measure() -> dict[str, Any]:
    if not DATA.is_dir():
        say(f"this needs the public datasets in {DATA}; set FEDCHAIN_DATA")
        return {"cases": [], "figures": {}}
    with tempfile.TemporaryDirectory() as name:
        say(str(figures := _recorders(Path(name))))
        return {"cases": [], "figures": figures | _sizes(Path(name))}
