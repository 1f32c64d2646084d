"""Accuracy with the built-in defaults, through `fedchain run`."""

import statistics
from pathlib import Path
from typing import Any

from benchmarks import datasets
from benchmarks.common import averaged, run_trial, say, split_ecg
from fedchain.learning.scores import Figures

RUNS = 5
OFF = {"privacy": {"enabled": False}}


def _summary(name: str, trial: Path, **spec: object) -> dict[str, Any]:
    say(name)
    runs = [run_trial(trial, **spec) for _ in range(RUNS)]
    tests = [Figures.model_validate(each.result["test"]) for each in runs]
    examples = tests[0].examples.values()
    summary = averaged(tests) | {
        "commonestClass": round(max(examples) / sum(examples), 4),
        "seconds": round(statistics.median(each.seconds for each in runs), 1),
    }
    return {name: summary}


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
        figures |= _summary("WFDB, cnn, ε = 0.5 a beat", trial, model={"name": "cnn"})
    return figures
