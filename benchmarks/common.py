"""What the benchmarks share."""

import json
import os
import re
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import Any, NamedTuple

import psutil

from fedchain.api import kubectl_yaml
from fedchain.learning.scores import Figures
from tests import samples

DATA = Path(os.environ.get("FEDCHAIN_DATA", samples.ROOT.parent / "shared/data"))


def say(words: str) -> None:
    print(words, file=sys.stderr, flush=True)


def is_chosen(case: str) -> bool:
    return bool(re.search(os.environ.get("FEDCHAIN_ONLY", ""), case))


def averaged(tests: list[Figures]) -> dict[str, Any]:
    accuracies = [each.accuracy for each in tests]
    return {
        "accuracy": round(statistics.mean(accuracies), 4),
        "range": [round(min(accuracies), 4), round(max(accuracies), 4)],
        "macroF1": round(statistics.mean(each.macro_f1 for each in tests), 3),
        "recall": {name: round(statistics.mean(each.recall[name] for each in tests), 3) for name in tests[0].recall},
    }


def peak_memory(process: psutil.Process) -> int:
    """Since the last call."""
    status = dict(line.split(":") for line in Path(f"/proc/{process.pid}/status").read_text().splitlines())
    Path(f"/proc/{process.pid}/clear_refs").write_text("5")
    return int(status["VmHWM"].split()[0]) << 10


def fedchain(*arguments: object) -> None:
    subprocess.run([sys.executable, "-m", "fedchain", *map(str, arguments)], check=True, capture_output=True)


def split_ecg(out: Path, *options: object) -> Path | None:
    """As `make demo-ecg` does. None without MIT-BIH."""
    if not (DATA / "mitdb").is_dir():
        say(f"skipping what needs MIT-BIH: it is not in {DATA}/mitdb; set FEDCHAIN_DATA")
        return None
    fixed = ["--format=WFDB", "--hold-out=examples", "--validation=0.05", "--epsilon=0.5"]
    fedchain("data", "split", DATA / "mitdb", *fixed, *options, "--out", out)
    return out


class Run(NamedTuple):
    seconds: float
    """From launch to exit."""
    result: dict
    out: Path


def edited(manifest: Path, **spec: object) -> Path:
    """A copy beside it, with these fields of the task changed."""
    *others, task = kubectl_yaml.load_all(manifest.read_bytes())
    copy = manifest.with_name(f"run-{time.monotonic_ns()}.yaml")
    copy.write_text(kubectl_yaml.dump_all([*others, task | {"spec": task["spec"] | spec}]))
    return copy


def run_trial(trial: Path, **spec: object) -> Run:
    manifest = edited(trial / "fedchain.yaml", **spec)
    out, began = manifest.with_suffix(""), time.perf_counter()
    fedchain("run", manifest, "--out", out, "--state", out / "state")
    return Run(time.perf_counter() - began, json.loads((out / "result.json").read_text()), out)
