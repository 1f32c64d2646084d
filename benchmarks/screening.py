"""How often screening faults honest hospitals, and whether it finds bad ones, in simulated tasks."""

import os
import statistics
import tempfile
from collections import Counter
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

from benchmarks.common import DATA, is_chosen, say
from fedchain.api.source import Source
from fedchain.data import formats
from fedchain.data.examples import Examples
from fedchain.data.fetch import write_breast_cancer
from fedchain.data.split import Dealing, deal
from tests import samples
from tests.federation import PLAIN
from tests.misbehaviour import KINDS
from tests.simulated import Run, Task, rows_of

# The thresholds were chosen on seeds below this, and on 3000 to 3023.
FIRST_SEED = 2000
MOST_FAULTED = 0.001
MODES = {"encrypted": {}, "unencrypted": PLAIN}
_SHARED = {"heart": "heart-indicators", "ecg": "mitdb"}


@cache
def _examples(data: str) -> Examples:
    with tempfile.TemporaryDirectory() as name:
        if data == "cancer":
            source = Source(format="Table", path=str(write_breast_cancer(Path(name))), label="diagnosis")
        elif data == "made-up":
            source = Source(**samples.table(str(samples.write_table(Path(name, "table.csv"), 20_000))))
        elif data == "heart":
            source = Source(format="Table", path=str(DATA / _SHARED[data]), label="HeartDisease")
        else:
            source = Source(format="WFDB", path=str(DATA / _SHARED[data]))
        return formats.read(Path(source.path), source)


@dataclass(frozen=True)
class Setting:
    data: str
    epsilon: float | None
    hospitals: int = 5
    each: int | None = None
    """Examples at a hospital. Default: all that there are."""
    validation: int = 114
    skew: float | None = None
    model: str = "linear"
    sizes: tuple[int, ...] = ()
    """The hospitals' shares. Default: even."""
    spec: dict[str, Any] = field(default_factory=dict)

    @property
    def is_available(self) -> bool:
        return self.data not in _SHARED or (DATA / _SHARED[self.data]).is_dir()

    async def run(self, seed: int, mode: str, bad: dict[str, str] | None = None) -> Run:
        examples = _examples(self.data)
        validation = self.validation / len(examples)
        rest = 1 - validation - self.hospitals * self.each / len(examples) if self.each else 0.2
        dealt = deal(
            examples, Dealing(self.sizes or [1] * self.hospitals, True, self.skew), validation, rest, "examples", seed
        )
        privacy = {"epsilon": self.epsilon, "unit": "Example"} if self.epsilon else {"enabled": False}
        spec = {"model": {"name": self.model}, "privacy": privacy, "encryption": MODES[mode], "rounds": 40} | self.spec
        parts = [rows_of(examples, rows) for rows in dealt.hospitals]
        task = Task(parts, rows_of(examples, dealt.validation), seed, bad, **spec)
        return await task.run(rows_of(examples, dealt.test[:: 1 + len(dealt.test) // 25_000]) if bad else None)


def _rate(rate: float) -> dict[str, Any]:
    return {"training": {"learningRate": rate}}


def _strategy(name: str) -> dict[str, Any]:
    return {"strategy": {"name": name}}


_EPSILONS = (0.01, 0.1, 0.3, 1, 8, 100, None)
HONEST: dict[str, list[Setting]] = {
    "breast cancer, ε = 0.1": [Setting("cancer", 0.1, 4)] * 4,
    "breast cancer, ε = 0.3 and 1": [Setting("cancer", each, 4) for each in (0.3, 1)] * 2,
    "breast cancer, other ε": [Setting("cancer", each, 4) for each in (0.01, 8, 100, None)],
    "small tables": [Setting("made-up", 1, count, 250, 100, spec={"rounds": 60}) for count in (3, 4, 5)],
    "large validation sets": [Setting("heart", each, 5, 2000, 5000) for each in _EPSILONS],
    "20 hospitals": [Setting("heart", each, 20, 200, 1000) for each in (0.1, 8, None)],
    "uneven sizes": [Setting("heart", each, 5, 1000, 2000, sizes=(1, 2, 5, 20, 70)) for each in (0.3, None)],
    "skewed": [Setting("cancer", each, skew=0.3) for each in (0.1, 1, 100, None)]
    + [Setting("heart", each, 5, 1000, 2000, 0.3) for each in (1, None)],
    "mlp": [Setting("cancer", each, model="mlp") for each in (0.1, 1, None)]
    + [Setting("heart", each, 5, 2000, 2000, model="mlp") for each in (0.1, 8, None)],
    "own learning rate": [Setting("cancer", each, spec=_rate(0.3)) for each in (0.1, 1, 8)]
    + [Setting("heart", each, 5, 2000, 2000, spec=_rate(rate)) for each, rate in ((1, 0.1), (100, 1), (None, 1))],
    "own batch size and steps": [
        Setting(data, epsilon, 5, each, validation, spec={"training": training})
        for data, each, validation in (("cancer", None, 114), ("heart", 2000, 2000))
        for epsilon, training in (
            (None, {"batchSize": 8}),
            (100, {"batchSize": 8, "learningRate": 0.3}),
            (None, {"batchSize": 2000, "learningRate": 5}),
            (None, {"batchSize": 32, "localSteps": 20}),
        )
    ],
    "compression": [
        Setting(data, 0.3, 5, each, validation, spec={"compression": compression})
        for data, each, validation in (("cancer", None, 114), ("heart", 250, 2000))
        for compression in ({"bits": 4}, {"keep": 0.1}, {"bits": 8, "keep": 0.25})
    ],
    "other strategies and schedules": [
        Setting("heart", 0.3, 5, 250, 2000, spec=spec)
        for spec in (
            *map(_strategy, ("FedAvg", "FedOpt", "FedProx", "SCAFFOLD")),
            _strategy("FedNova") | {"training": {"localEpochs": 3}},
            {"fraction": 0.6},
        )
    ],
    "signal just strong enough to stall": [
        Setting("made-up", 0.7, 5, 250, 2000),
        Setting("cancer", 2.5),
        Setting("cancer", 3, skew=0.3),
        Setting("heart", 0.7, 5, 250, 2000),
        Setting("heart", 1, 5, 250, 2000, 0.3),
        Setting("heart", 0.7, 5, 250, 2000, model="mlp"),
    ],
    "ecg": [Setting("ecg", each, 5, 4000, 2000, skew, "ecg") for each, skew in ((0.05, None), (0.5, 0.3), (None, 0.3))],
}
# With how many are bad when encrypted, and when not.
BAD: dict[str, tuple[Setting, int, int]] = {
    "ecg, ε = 0.5": (Setting("ecg", 0.5, 10, None, 5475, model="ecg"), 1, 3),
    "table, ε = 1": (Setting("made-up", 1, 5, 250, 2000), 1, 1),
    "table, ε = 8": (Setting("made-up", 8, 5, 250, 2000), 1, 1),
    "table, batches of 64": (Setting("made-up", 1, 5, 250, 2000, spec={"training": {"batchSize": 64}}), 1, 1),
    "breast cancer, privacy off": (Setting("cancer", None), 1, 1),
}


def _seeds(default: int) -> range:
    first = int(os.environ.get("FEDCHAIN_SEED", FIRST_SEED))
    return range(first, first + int(os.environ.get("FEDCHAIN_RUNS", default)))


async def _honest(settings: list[Setting], mode: str) -> Counter[str]:
    counts: Counter[str] = Counter()
    for place, setting in enumerate(settings):
        for seed in _seeds(2):
            run = await setting.run(100 * seed + place, mode)
            counts.update(tasks=1, rounds=run.rounds, discarded=run.discarded, leftOut=len(run.left_out))
            is_routine = setting.hospitals >= 6
            searches = {"routineSearchRounds" if is_routine else "searchRounds": run.searches}
            counts.update(searches if mode == "encrypted" else {"updates": run.updates, "rejected": run.rejected})
    return counts


async def _bad(setting: Setting, mode: str, kind: str, count: int) -> dict[str, Any]:
    bad = {f"h{number}": kind for number in range(count)}
    runs = [await setting.run(seed, mode, bad) for seed in _seeds(3 if setting.data == "ecg" else 6)]
    found = [number for run in runs for name, number in run.left_out.items() if name in bad]
    return {
        "found": f"{len(found)} of {count * len(runs)}",
        "medianRound": statistics.median(found) if found else None,
        "honestLeftOut": sum(len(run.left_out.keys() - bad) for run in runs),
        "accuracy": round(statistics.mean(float(run.test.accuracy()) for run in runs), 4),
        "worstAccuracy": round(min(float(run.test.accuracy()) for run in runs), 4),
    }


def _is_wanted(name: str, setting: Setting) -> bool:
    if is_chosen(name) and not setting.is_available:
        say(f"skipping {name}: its data is not in {DATA}; set FEDCHAIN_DATA")
    return is_chosen(name) and setting.is_available


async def measure() -> dict[str, Any]:
    cases, figures = [], {}
    for mode, (faults, whole) in zip(MODES, (("discarded", "rounds"), ("rejected", "updates")), strict=True):
        total: Counter[str] = Counter()
        for group, settings in HONEST.items():
            name = f"honest, {mode}, {group}"
            if wanted := [each for each in settings if _is_wanted(name, each)]:
                figures[name] = await _honest(wanted, mode)
                say(f"{name}: {dict(figures[name])}")
                total.update(figures[name])
        if total:
            figures[f"honest, {mode}"] = total
            # No faults count as one, so that the ratio claims no more than was measured.
            ratio = round(MOST_FAULTED * total[whole] / max(1, total[faults]), 2)
            cases.append({"name": f"1 in 1,000 over the share of honest {whole} {faults}", "ratio": ratio, "target": 1})
    for group, (setting, *counts) in BAD.items():
        for mode, count in zip(MODES, counts, strict=True):
            for kind in KINDS:
                if _is_wanted(name := f"bad, {mode}, {group}, {kind}", setting):
                    figures[name] = await _bad(setting, mode, kind, count)
                    say(f"{name}: {figures[name]}")
    return {"cases": cases, "figures": figures}
