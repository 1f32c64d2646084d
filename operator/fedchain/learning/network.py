"""The built-in models, over one flat vector of weights."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import nn

from fedchain.aggregation.checkpoint import Card, Checkpoint
from fedchain.aggregation.screening import FEWEST_TO_JUDGE, errors_of
from fedchain.api.task import ModelName
from fedchain.data.examples import Examples
from fedchain.errors import FedChainError
from fedchain.learning.features import features
from fedchain.learning.scores import confusion
from fedchain.tensors import Array
from fedchain_chaincode.records import Score

# Small enough that a feature map's intermediate arrays stay in the cache.
_BLOCK = 512


@dataclass(frozen=True)
class _Architecture:
    build: Callable[[Card, int], list[nn.Module]]
    """From the number of inputs."""
    gains: tuple[float, ...]
    """For each layer with weights: they start within this bound, over the root of its number of inputs."""
    priors: dict[str, float] = field(default_factory=dict)
    """Where the classes' scores start."""
    offsets: dict[str, float] = field(default_factory=dict)
    rows_at_once: int = 2200
    """As many as keep a step's intermediate results in the cache."""


def _linear(card: Card, width: int) -> list[nn.Module]:
    return [nn.Linear(width, len(card.data.classes))]


def _perceptron(card: Card, width: int) -> list[nn.Module]:
    return [nn.Linear(width, 32), nn.Tanh(), *_linear(card, 32)]


def _convolutional(card: Card, width: int) -> list[nn.Module]:
    channels = 3 if card.data.format == "WFDB" else 1
    body = [
        nn.Unflatten(1, (channels, width // channels)),
        *(nn.Conv1d(channels, 16, 8, stride=2), nn.ReLU()),
        *(nn.Conv1d(16, 32, 5, stride=2), nn.ReLU()),
        *(nn.Conv1d(32, 32, 3, stride=2), nn.Tanh()),
        nn.Flatten(),
    ]
    return [*body, *_linear(card, nn.Sequential(*body)(torch.zeros(1, width)).shape[1])]


_ARCHITECTURES: dict[ModelName, _Architecture] = {
    "linear": _Architecture(_linear, gains=(0,)),
    "mlp": _Architecture(_perceptron, gains=(0.3, 6)),
    # Unfamiliar patients draw false alarms away from N.
    "ecg": _Architecture(_linear, gains=(0,), priors={"N": 0.8, "F": -1.2}, offsets={"N": 1}, rows_at_once=600),
    "cnn": _Architecture(_convolutional, gains=(2, 2, 2, 1), rows_at_once=300),
}


def _width(card: Card) -> int:
    return int(features(card, np.zeros((1, card.data.width), np.float32)).shape[1])


def _layers(card: Card) -> nn.Sequential:
    return nn.Sequential(*_ARCHITECTURES[card.model.name].build(card, _width(card)))


def _shapes(layers: nn.Module) -> list[tuple[str, list[int]]]:
    return [(name, list(parameter.shape)) for name, parameter in layers.named_parameters()]


def initial_checkpoint(card: Card, seed: int) -> Checkpoint:
    layers, design, random = _layers(card), _ARCHITECTURES[card.model.name], np.random.default_rng(seed)
    weighted = [each for each in layers if isinstance(each, nn.Linear | nn.Conv1d)]
    parts = [
        random.uniform(-1, 1, parameter.numel()) * gain / layer.weight[0].numel() ** 0.5
        for layer, gain in zip(weighted, design.gains, strict=True)
        for parameter in layer.parameters()
    ]
    parts[-1] += [design.priors.get(name.upper(), 0) for name in card.data.classes]
    offsets = [float(design.offsets.get(name.upper(), 0)) for name in card.data.classes]
    return Checkpoint(
        card.model_copy(update={"shapes": _shapes(layers), "offsets": offsets}),
        np.concatenate(parts).astype(np.float32),
    )


class Network:
    def __init__(self, card: Card) -> None:
        self._card, self.rows_at_once = card, _ARCHITECTURES[card.model.name].rows_at_once
        self.device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
        self.layers, self._width = _layers(card).to(self.device), _width(card)
        if _shapes(self.layers) != card.shapes:
            raise FedChainError(f"the weights do not have the shapes of this release's {card.model.name} model")
        self.weights = torch.zeros(card.size, device=self.device)
        # The parameters become views of the one vector.
        nn.utils.vector_to_parameters(self.weights, self.layers.parameters())

    def load(self, weights: Array) -> None:
        self.weights.copy_(torch.from_numpy(weights))

    def features(self, inputs: Array) -> torch.Tensor:
        mapped = np.empty((len(inputs), self._width), np.float32)
        # A warning in the log would show that some record overflowed.
        with np.errstate(all="ignore"):
            for start in range(0, len(inputs), _BLOCK):
                mapped[start : start + _BLOCK] = features(self._card, inputs[start : start + _BLOCK])
        return torch.from_numpy(mapped).to(self.device)

    def scores(self, prepared: torch.Tensor) -> torch.Tensor:
        with torch.no_grad():
            return torch.cat([self.layers(each) for each in torch.split(prepared, 8 * self.rows_at_once)]).cpu()

    def classify(self, prepared: torch.Tensor) -> Array:
        return np.asarray((self.scores(prepared).numpy() + np.array(self._card.offsets, np.float32)).argmax(1))

    def predict(self, inputs: Array) -> Array:
        blocks = np.array_split(inputs, len(inputs) // (16 * _BLOCK) + 1)
        return np.concatenate([self.classify(self.features(each)) for each in blocks])


class Scorer:
    """Scores weights on one evaluation set."""

    def __init__(self, card: Card, examples: Examples) -> None:
        examples = examples.conformed(card.data)
        self._network, self._labels, self._classes = Network(card), examples.labels, len(card.data.classes)
        self._features, self.can_judge = self._network.features(examples.inputs), len(examples) >= FEWEST_TO_JUDGE

    def score(self, weights: Array) -> Score:
        self._network.load(weights)
        return Score(confusion=confusion(self._labels, self._network.classify(self._features), self._classes).tolist())

    def errors(self, weights: Array) -> Array:
        self._network.load(weights)
        return errors_of(self._network.scores(self._features).numpy(), self._labels)
