"""The `ecg` model on unseen patients and under marks that miss the peak, and the beat finder on 12-lead records."""

import os
import tarfile
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import wfdb

from benchmarks.common import DATA, fedchain, is_chosen, run_trial, say, split_ecg
from benchmarks.privacy_accuracy import OFF
from fedchain.api.source import Source
from fedchain.cli.predict import load_model
from fedchain.data import formats, qrs
from fedchain.data.leads import Leads
from fedchain.data.schema import ECG_CLASSES
from fedchain.data.wfdb_files import Record
from fedchain.learning.scores import confusion

_SETTINGS = {"privacy off": OFF, "ε = 0.5 a beat": {}}
# In seconds: the least and the most by which each mark is moved.
_SHIFTS = {"60 ms early": (-0.06, -0.06), "60 ms late": (0.06, 0.06), "jittered within 60 ms": (-0.06, 0.06)}
# In seconds, as in ANSI/AAMI EC57.
_NEAR = 0.15


def _by_record(model: Path, records: Path) -> dict[str, np.ndarray]:
    """Each record's confusion matrix."""
    card, network = load_model(model)
    examples = formats.read(records, Source(format="WFDB", path="x"), formats.Needs(beat_form=card.data.beat_form))
    answers, names = network.probabilities(examples.inputs).argmax(1), examples.origin["record"]
    return {
        name: confusion(examples.labels[names == name], answers[names == name], len(ECG_CLASSES))
        for name in np.unique(names).tolist()
    }


def _accuracy(counts: np.ndarray) -> float:
    return round(float(counts.trace() / counts.sum()), 4)


def _figures(runs: list[np.ndarray]) -> dict[str, Any]:
    """Of several runs' confusion matrices, pooled."""
    counts = np.mean(runs, axis=0)

    def shares(totals: np.ndarray) -> dict[str, float]:
        pairs = zip(ECG_CLASSES, counts.diagonal(), totals, strict=True)
        return {name: round(float(right / total), 3) for name, right, total in pairs if total}

    return {
        "accuracy": _accuracy(counts),
        "beats": dict(zip(ECG_CLASSES, map(round, counts.sum(1)), strict=True)),
        "recall": shares(counts.sum(1)),
        "precision": shares(counts.sum(0)),
        "answers": dict(zip(ECG_CLASSES, map(round, counts.sum(0)), strict=True)),
    }


def _summary(runs: list[dict[str, np.ndarray]]) -> dict[str, Any]:
    wholes = [sum(each.values()) for each in runs]
    most_s = max(runs[0], key=lambda name: runs[0][name][ECG_CLASSES.index("S")].sum())
    return _figures(wholes) | {
        "runs": [{"accuracy": _accuracy(each), "recallOfS": _figures([each])["recall"]["S"]} for each in wholes],
        f"without {most_s}": _figures([whole - each[most_s] for whole, each in zip(wholes, runs, strict=True)]),
        "records": {name: _figures([each[name] for each in runs]) for name in runs[0]},
    }


def _unseen_patients(folder: Path) -> dict[str, Any]:
    """Each seed deals DS1's patients to the hospitals afresh, and draws other batches."""
    runs: dict[str, list[dict[str, np.ndarray]]] = {name: [] for name in _SETTINGS}
    for seed in range(int(os.environ.get("FEDCHAIN_RUNS", 5))):
        options = ["--format=WFDB", "--hold-out=DS2", "--epsilon=0.5", f"--seed={seed}"]
        fedchain("data", "split", DATA / "mitdb", *options, "--out", trial := folder / f"unseen-{seed}")
        for name, spec in _SETTINGS.items():
            run = run_trial(trial, seed=seed, **spec)
            runs[name].append(_by_record(run.out, trial / "ecg/test"))
            assert abs(_accuracy(sum(runs[name][-1].values())) - run.result["test"]["accuracy"]) < 2e-4
            say(f"DS1 to DS2, {name}, seed {seed}: {run.result['test']['accuracy']:.4f}")
    return {f"DS1 to DS2, {name}": _summary(each) for name, each in runs.items()}


def _with_moved_marks(records: Path, target: Path, least: float, most: float) -> Path:
    target.mkdir()
    random = np.random.default_rng(0)
    for header in sorted(records.glob("*.hea")):
        record = Record.at(header)
        for file in (header, *record.parts):
            (target / file.name).symlink_to(file)
        marks = wfdb.read_annotations(record.annotations)
        moves = np.rint(random.uniform(least, most, len(marks.symbols)) * marks.fs).astype(int)
        places = (marks.sample_indices + moves).clip(0, record.frames - 1)
        moved = wfdb.Annotation(header.stem, "atr", sample_indices=np.sort(places), symbols=marks.symbols)
        wfdb.write_annotations(target / record.annotations.name, moved)
    return target


def _moved_marks(folder: Path) -> dict[str, Any]:
    """On the random fifth of beats that `make demo-ecg` holds out."""
    test = (trial := split_ecg(folder / "beats")) / "ecg/test"
    sets = {"as marked": test} | {name: _with_moved_marks(test, folder / name, *by) for name, by in _SHIFTS.items()}
    models = {name: run_trial(trial, **spec).out for name, spec in _SETTINGS.items()}
    return {
        f"moved marks, {name}": {how: _accuracy(sum(_by_record(model, each).values())) for how, each in sets.items()}
        for name, model in models.items()
    }


def _twelve_leads(folder: Path) -> dict[str, Any]:
    """PTB-XL marks no beats, so the reference is those that the finder sees in most of the leads, one at a time."""
    with tarfile.open(DATA / "ptb-xl/records100.tar.xz") as archive:
        archive.extractall(folder / "ptb-xl", filter="data")
    counts = []
    for header in sorted((folder / "ptb-xl").rglob("*.hea"))[1::4]:
        leads = Leads.of(Record.at(header))
        signals, near = leads.signals(with_others=True), _NEAR * leads.rate
        votes = np.sort(np.concatenate([qrs.detect([each], leads.rate) for each in signals]))
        groups = np.split(votes, np.flatnonzero(np.diff(votes) > near) + 1)
        agreed = np.array([np.median(each) for each in groups if 2 * len(each) > len(signals)])
        is_near = np.abs(qrs.detect(signals, leads.rate)[:, None] - agreed) <= near
        counts.append([is_near.any(0).sum(), len(agreed), is_near.any(1).sum(), len(is_near)])
    found, agreed, right, reported = np.array(counts).T
    figures = {
        "records": len(counts),
        "sensitivity": round(found.sum() / agreed.sum(), 4),
        "positivePredictivity": round(right.sum() / reported.sum(), 4),
        "recordsThatLoseAFifth": int((found < 0.8 * agreed).sum()),
    }
    return {"beats found in PTB-XL": figures}


async def measure() -> dict[str, Any]:
    parts = {
        "unseen": (_unseen_patients, "mitdb"),
        "marks": (_moved_marks, "mitdb"),
        "leads": (_twelve_leads, "ptb-xl"),
    }
    figures: dict[str, Any] = {}
    with tempfile.TemporaryDirectory() as folder:
        for name, (part, dataset) in parts.items():
            if not (DATA / dataset).is_dir():
                say(f"skipping {name}: it needs {DATA / dataset}; set FEDCHAIN_DATA")
            elif is_chosen(name):
                figures |= part(Path(folder))
    return {"cases": [], "figures": figures}
