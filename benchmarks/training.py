"""The strategies, bad hospitals and the asynchronous mode, on the ECG task at ε = 0.5 a beat."""

import statistics
import tempfile
import time
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np

from benchmarks.common import averaged, say, split_ecg
from fedchain.aggregation.strategies import STRATEGIES
from fedchain.aggregation.strategies.fedavg import FedAvg
from fedchain.aggregation.strategies.fedavgm import DEFAULT_MOMENTUM
from fedchain.api.manifests import load
from fedchain.api.task import StrategySpec
from fedchain.audit.result import Result
from fedchain.learning.scores import Figures
from fedchain.learning.simulation import Simulation
from fedchain.local.trial import Trial
from tests.federation import PLAIN, running
from tests.misbehaviour import KINDS, misbehaving, slowed

RUNS, TARGET = 3, 0.96
UNSCALED = "FedAvg at FedAvgM's local rate"
DEALS = {
    "even": ["--deal=examples"],
    "skewed": ["--deal=examples", "--skew=0.3"],
    "50/50": ["--deal=examples", "--sizes=50/50"],
    "90/10": ["--deal=examples", "--sizes=90/10"],
}


def _compared(folder: Path, strategies: list[str]) -> dict[str, Any]:
    """Without the network or screening, which would hide the differences. The target is on the validation set."""
    manifests = load([folder / "fedchain.yaml"])
    trial, found = Trial.read(manifests, manifests.choose_task(None)), {}
    scorers, classes = (
        {use: trial.scorer(use) for use in trial.evaluation},
        trial.card.data.classes,
    )
    for name in strategies:
        spec, reached, tests = trial.spec.model_copy(update={"strategy": StrategySpec(name=name.split()[0])}), [], []
        for _ in range(RUNS):
            # A recipe raises the local rate to make up for the momentum that its strategy lacks.
            with patch.object(FedAvg, "momentum", DEFAULT_MOMENTUM if name == UNSCALED else 0):
                models = [each.weights for each in Simulation(spec, trial.start, list(trial.prepared.values()))]
            hits = (
                number
                for number, each in enumerate(models, 1)
                if scorers["validation"].score(each).accuracy() >= TARGET
            )
            reached.append(next(hits, np.inf))
            tests.append(Figures.of(scorers["test"].score(models[-1]), classes))
        rounds = statistics.median(reached)
        found[name] = {"roundsToTarget": rounds if np.isfinite(rounds) else None} | averaged(tests)
    return found


async def _task(trial: Path, names: list[str], **spec: object) -> tuple[Result, float]:
    """With every part in this process, and the seconds from the end of the first round."""
    for name in names:
        if not (link := trial / f"{name}.csv").exists():
            link.symlink_to(trial / "ecg" / name)
    spec |= {
        "model": {"name": "ecg"},
        "privacy": {"epsilon": 0.5, "unit": "Example"},
        "evaluation": {use: {"format": "WFDB", "path": f"ecg/{use}"} for use in ("validation", "test")},
    }
    zones = {name: ("north", "south")[number % 2] for number, name in enumerate(names)}
    async with running(trial, dataset={"format": "WFDB", "label": None}, zones=zones, **{"rounds": 40} | spec) as task:
        await task.until(lambda progress: progress.round >= 1)
        began = time.perf_counter()
        await task.until(lambda progress: progress.phase in ("Succeeded", "Failed"))
        seconds = time.perf_counter() - began
        return (await task.finished())[0], seconds


def _hospitals(count: int) -> list[str]:
    return [f"hospital-{number}" for number in range(1, count + 1)]


async def _outcome(trial: Path, names: list[str], **spec: object) -> dict[str, Any]:
    results = [(await _task(trial, names, **spec))[0] for _ in range(RUNS)]
    return averaged([each.test for each in results]) | {"leftOut": [sorted(each.left_out) for each in results]}


async def _bad_hospitals(folder: Path) -> dict[str, Any]:
    everyone, found = _hospitals(10), {}
    trial = split_ecg(folder / "ten", "--hospitals=10")
    skewed = split_ecg(folder / "ten skewed", "--hospitals=10", *DEALS["skewed"])
    for mode, encryption, count in (("unencrypted", PLAIN, 3), ("encrypted", {}, 1)):
        say(f"bad hospitals, {mode}")
        found[f"{mode}, the honest ones alone"] = await _outcome(trial, everyone[count:], encryption=encryption)
        for kind in KINDS:
            with misbehaving(kind, everyone[:count]):
                found[f"{mode}, {count} with {kind}"] = await _outcome(trial, everyone, encryption=encryption)
        found[f"{mode}, all honest and skewed"] = await _outcome(skewed, everyone, encryption=encryption)
    return found


async def _asynchronous(trial: Path) -> tuple[dict[str, Any], dict[str, Any]]:
    """Each hospital waits a tenth of a second in a round, as if on a machine of its own, and one a whole second."""
    say("asynchronous")
    names, modes = _hospitals(5), {"synchronous": {}, "asynchronous": {"asynchronous": {}}}
    with slowed(dict.fromkeys(names, 0.1) | {names[0]: 1}):
        runs = [
            [await _task(trial, names, encryption=PLAIN, targetAccuracy=0.97, **spec) for spec in modes.values()]
            for _ in range(RUNS)
        ]
    found = {
        mode: averaged([result.test for result, _ in side])
        | {
            "seconds": round(statistics.median(each for _, each in side), 1),
            "rounds": [len(each.rounds) for each, _ in side],
        }
        for mode, side in zip(modes, zip(*runs, strict=True), strict=True)
    }
    ratio = found["synchronous"]["seconds"] / found["asynchronous"]["seconds"]
    return {"name": "time to 97%, with one hospital ten times slower", "ratio": round(ratio, 2), "target": 2}, found


async def measure() -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as name:
        folder, figures = Path(name), {}
        for deal, options in DEALS.items():
            say(deal)
            if not (trial := split_ecg(folder / deal.replace("/", "-"), *options)):
                return {"cases": [], "figures": {}}
            figures[deal] = _compared(trial, ["FedAvgM"] if "/" in deal else [*STRATEGIES, UNSCALED])
        case, waits = await _asynchronous(folder / "even")
        return {"cases": [case], "figures": figures | waits | await _bad_hospitals(folder)}
