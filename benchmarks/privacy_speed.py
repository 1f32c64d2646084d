"""Private training's examples a second, beside each of Opacus's modes on the same model, features and batches."""

import copy
import statistics
import time
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from benchmarks.common import say
from benchmarks.peers.work import private_steps
from fedchain.aggregation.checkpoint import Card, Checkpoint
from fedchain.data.examples import Examples
from fedchain.data.schema import ECG_CLASSES, Schema
from fedchain.learning.models import initial_checkpoint
from fedchain.learning.recipe import Recipe
from fedchain.learning.trainer import Groups, Prepared, Sampling, Trainer
from fedchain.randomness import secret_generator

ROWS, BATCHES, REPEATS, SECONDS, TARGET = 20_000, (32, 512, 4096), 5, 0.15, 2
MODES = ("hooks", "ghost", "ew", "functorch")
_ECG = Schema(format="WFDB", classes=ECG_CLASSES)
_TABLE = Schema(format="Table", columns=[f"x{number}" for number in range(50)], classes=["no", "yes"])
MODELS = {"ecg": _ECG, "cnn": _ECG, "mlp": _TABLE, "linear": _TABLE}
_STEPS, _RATE = 5, 0.01


def _opacus(trainer: Trainer, prepared: Prepared, batch: int, mode: str) -> Callable[[], None]:
    model = copy.deepcopy(trainer.network.layers)
    for parameter in model.parameters():
        parameter.data = parameter.data.clone()
    return partial(private_steps(model, prepared.features, prepared.labels, batch, 1.0, 1.0, mode), _STEPS, _RATE)


def _speed(steps: Callable[[], object], batch: int) -> float:
    began, count = time.perf_counter(), 0
    while (seconds := time.perf_counter() - began) < SECONDS:
        steps()
        count += _STEPS * batch
    return count / seconds


def _compare(card: Card, weights: np.ndarray, prepared: Prepared, batch: int) -> dict[str, float]:
    recipe, random = Recipe(local_steps=_STEPS, batch_size=batch, learning_rate=_RATE), secret_generator()
    trainer = Trainer(card, prepared, Sampling.of(Groups(prepared.records), recipe), recipe)
    trainer.network.load(weights)
    sides = {
        "private": lambda: trainer.train(weights, 1, 1.0, random),
        "not private": lambda: trainer.train(weights, 1, None, random),
        **{mode: _opacus(trainer, prepared, batch, mode) for mode in MODES},
    }
    for steps in sides.values():
        steps()
    runs = [{name: _speed(steps, batch) for name, steps in sides.items()} for _ in range(REPEATS)]
    return {name: statistics.median(run[name] for run in runs) for name in sides}


def fastest_mode(start: Checkpoint, prepared: Prepared, batch: int) -> str:
    with warnings.catch_warnings(action="ignore"):
        return max(MODES, key=_compare(start.card, start.weights, prepared, batch).__getitem__)


def measure_speed() -> tuple[list[dict[str, Any]], dict[str, Any]]:
    warnings.simplefilter("ignore")
    cases, figures, random = [], {}, np.random.default_rng(0)
    for model, schema in MODELS.items():
        inputs, labels = (
            random.random((ROWS, *schema.shape), np.float32),
            random.integers(len(schema.classes), size=ROWS),
        )
        start = initial_checkpoint(Card(model={"name": model}, data=schema), 0)
        prepared = Prepared.of(start.card, Examples(schema, inputs, labels, np.arange(ROWS)))
        for batch in BATCHES:
            say(name := f"{model}, batch {batch}")
            speeds = _compare(start.card, start.weights, prepared, batch)
            best = max(MODES, key=speeds.__getitem__)
            cases.append({"name": name, "ratio": round(speeds["private"] / speeds[best], 2), "target": TARGET})
            figures[name] = {
                "examplesPerSecond": {side: round(speed) for side, speed in speeds.items()},
                "fastestMode": best,
                "timeOverNotPrivate": round(speeds["not private"] / speeds["private"], 2),
            }
    return cases, figures
