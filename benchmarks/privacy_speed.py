"""Private training's examples a second, beside each of Opacus's modes on the same model, features and batches."""

import copy
import statistics
import time
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import nn

from benchmarks.common import say
from benchmarks.peers.work import private_steps
from fedchain.aggregation.checkpoint import Card, Checkpoint
from fedchain.data.examples import Examples
from fedchain.data.schema import ECG_CLASSES, Schema
from fedchain.learning.clipping import Gradients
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


def _speed(steps: Callable[[], object], batch: int, steps_each: int = _STEPS) -> float:
    began, count = time.perf_counter(), 0
    while (seconds := time.perf_counter() - began) < SECONDS:
        steps()
        count += steps_each * batch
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


class _Custom(nn.Module):
    """Its own class, so that it is not proved to be a chain."""

    def __init__(self, *layers: nn.Module) -> None:
        super().__init__()
        self.layers = nn.ModuleList(layers)

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        for layer in self.layers:
            inputs = layer(inputs)[0][:, -1] if isinstance(layer, nn.RNNBase) else layer(inputs)
        return inputs


def _own_models() -> dict[str, tuple[tuple[int, ...], nn.Module]]:
    dense = nn.Linear(150, 256), nn.GELU(), nn.Linear(256, 256), nn.GELU(), nn.Linear(256, 2)
    convolutions = nn.Conv1d(3, 16, 5, 2), nn.GELU(), nn.Conv1d(16, 32, 5, 2), nn.GELU(), nn.AdaptiveAvgPool1d(1)
    encoder = nn.TransformerEncoderLayer(32, 4, 64, batch_first=True)
    return {
        "perceptron as a chain": ((150,), nn.Sequential(*dense)),
        "perceptron": ((150,), _Custom(*dense)),
        "convolutions": ((3, 85), _Custom(*convolutions, nn.Flatten(), nn.Linear(32, 2))),
        "transformer": ((17, 32), _Custom(encoder, nn.Flatten(), nn.Linear(17 * 32, 2))),
        "GRU": ((85, 3), _Custom(nn.GRU(3, 32, batch_first=True), nn.Linear(32, 2))),
        "LSTM": ((85, 3), _Custom(nn.LSTM(3, 32, batch_first=True), nn.Linear(32, 2))),
    }


@torch.no_grad()
def measure_own_models(batch: int = 256) -> dict[str, Any]:
    """Clipped gradients alone, with one example for each patient."""
    figures = {}
    for name, (shape, model) in _own_models().items():
        say(name := f"own {name}")
        gradients, rows = Gradients(model, shape, batch), (torch.randn(batch, *shape), torch.arange(batch) % 2)
        sides = partial(gradients.add_clipped, *rows, None, 1.0), partial(gradients.add_plain, *rows)
        runs = [[_speed(side, batch, steps_each=1) for side in sides] for _ in range(REPEATS)]
        private, plain = map(statistics.median, zip(*runs, strict=True))
        figures[name] = {
            "examplesPerSecond": {"private": round(private), "not private": round(plain)},
            "timeOverNotPrivate": round(plain / private, 2),
        }
    return figures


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
    return cases, figures | measure_own_models()
