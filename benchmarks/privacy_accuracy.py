"""Accuracy with the built-in defaults, through `fedchain run`."""

import statistics
from pathlib import Path
from typing import Any

from sklearn.metrics import roc_auc_score

from benchmarks import datasets
from benchmarks.common import averaged, fedchain, run_trial, say, split_ecg
from fedchain.aggregation.checkpoint import Checkpoint
from fedchain.api.source import Source
from fedchain.data import formats
from fedchain.learning.network import Network
from fedchain.learning.scores import Figures

RUNS = 5
OFF = {"privacy": {"enabled": False}}


def _summary(name: str, trial: Path, with_auc: bool = False, **spec: object) -> dict[str, Any]:
    say(name)
    runs = [run_trial(trial, **spec) for _ in range(RUNS)]
    tests = [Figures.model_validate(each.result["test"]) for each in runs]
    examples = tests[0].examples.values()
    summary = averaged(tests) | {
        "commonestClass": round(max(examples) / sum(examples), 4),
        "seconds": round(statistics.median(each.seconds for each in runs), 1),
    }
    return {
        name: summary | ({"auc": round(statistics.mean(_auc(trial, each.out) for each in runs), 4)} if with_auc else {})
    }


def _auc(trial: Path, out: Path) -> float:
    model = Checkpoint.from_export((out / "model.safetensors").read_bytes(), "the model")
    source = Source(format="Table", path="test.csv", label="HeartDisease")
    test, network = formats.read(trial / "table/test.csv", source).conformed(model.card.data), Network(model.card)
    network.load(model.weights)
    return roc_auc_score(test.labels, network.scores(network.features(test.inputs)).softmax(1)[:, 1])


def _as_heartbeats(trial: Path, target: Path) -> Path:
    """The same beats at the same hospitals."""
    (target / "ecg").mkdir(parents=True)
    for part in (trial / "ecg").iterdir():
        datasets.write_heartbeats(part, target / "ecg" / part.name)
    (target / "fedchain.yaml").write_text((trial / "fedchain.yaml").read_text().replace("WFDB", "Heartbeats"))
    return target


def measure_accuracy(folder: Path) -> dict[str, Any]:
    figures = {}
    if trial := split_ecg(folder / "beats"):
        figures |= _summary("WFDB, ε = 0.5 a beat", trial)
        figures |= _summary("188 columns, ε = 0.5 a beat", _as_heartbeats(trial, folder / "columns"))
        figures |= _summary("WFDB, privacy off", trial, **OFF)
        figures |= _summary("DS1 to DS2, ε = 0.5 a beat", split_ecg(folder / "unseen", "--hold-out=DS2"))
        figures |= _summary("WFDB, cnn, ε = 0.5 a beat", trial, model={"name": "cnn"})
    if table := datasets.write_heart_indicators(folder / "heart.csv"):
        trial = folder / "heart"
        fedchain("data", "split", table, "--format=Table", "--label=HeartDisease", "--epsilon=0.5", "--out", trial)
        figures |= _summary("heart-indicators, ε = 0.5 a patient", trial, with_auc=True)
        figures |= _summary("heart-indicators, privacy off", trial, with_auc=True, **OFF)
    return figures
