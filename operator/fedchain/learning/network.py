"""The built-in models, over one flat vector of weights."""

from dataclasses import dataclass, field

import numpy as np
import torch
from torch import nn

from fedchain.aggregation.checkpoint import Card, Checkpoint
from fedchain.api.task import ModelName
from fedchain.data.examples import Examples
from fedchain.errors import FedChainError
from fedchain.learning.features import features
from fedchain.learning.products import linear
from fedchain.learning.scores import confusion
from fedchain.tensors import Array
from fedchain_chaincode.records import Score

# Small enough that a feature map's intermediate arrays stay in the cache.
_BLOCK = 512


@dataclass(frozen=True)
class _Architecture:
    gains: tuple[float, ...]
    """For each linear layer: its weights start within this bound, over the root of its number of inputs."""
    hidden: int = 0
    activation: type[nn.Module] = nn.ReLU
    offsets: dict[str, float] = field(default_factory=dict)


_ARCHITECTURES: dict[ModelName, _Architecture] = {
    "linear": _Architecture(gains=(0,)),
    "mlp": _Architecture(gains=(0.3, 6), hidden=32, activation=nn.Tanh),
    # Clipping starves the rare F beats, and unfamiliar patients draw false alarms away from N.
    "ecg": _Architecture(gains=(6, 1), hidden=96, offsets={"N": 1, "F": 2}),
}


class Dense(nn.Linear):
    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        return super().forward(inputs) if torch.is_grad_enabled() else linear(inputs, self.weight, self.bias)


def _width(card: Card) -> int:
    return int(features(card, np.zeros((1, card.data.width), np.float32)).shape[1])


def _layers(card: Card) -> nn.Sequential:
    width, classes = _width(card), len(card.data.classes)
    design = _ARCHITECTURES[card.model.name]
    if not design.hidden:
        return nn.Sequential(Dense(width, classes))
    return nn.Sequential(Dense(width, design.hidden), design.activation(), Dense(design.hidden, classes))


def _shapes(layers: nn.Module) -> list[tuple[str, list[int]]]:
    return [(name, list(parameter.shape)) for name, parameter in layers.named_parameters()]


def initial_checkpoint(card: Card, seed: int) -> Checkpoint:
    layers, design, random = _layers(card), _ARCHITECTURES[card.model.name], np.random.default_rng(seed)
    parts = [
        random.uniform(-1, 1, parameter.numel()) * gain / layer.in_features**0.5
        for layer, gain in zip((each for each in layers if isinstance(each, nn.Linear)), design.gains, strict=True)
        for parameter in layer.parameters()
    ]
    offsets = [float(design.offsets.get(name.upper(), 0)) for name in card.data.classes]
    described = card.model_copy(update={"shapes": _shapes(layers), "offsets": offsets})
    return Checkpoint(described, np.concatenate(parts).astype(np.float32))


class Network:
    def __init__(self, card: Card) -> None:
        self._card = card
        self.device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
        self.layers = _layers(card).to(self.device)
        if _shapes(self.layers) != card.shapes:
            raise FedChainError(f"the weights do not have the shapes of this release's {card.model.name} model")
        self.weights = torch.zeros(card.size, device=self.device)
        # The parameters become views of the one vector.
        nn.utils.vector_to_parameters(self.weights, self.layers.parameters())

    def load(self, weights: Array) -> None:
        self.weights.copy_(torch.from_numpy(weights))

    def features(self, inputs: Array) -> torch.Tensor:
        mapped = np.empty((len(inputs), _width(self._card)), np.float32)
        for start in range(0, len(inputs), _BLOCK):
            mapped[start : start + _BLOCK] = features(self._card, inputs[start : start + _BLOCK])
        return torch.from_numpy(mapped).to(self.device)

    def classify(self, prepared: torch.Tensor) -> Array:
        with torch.no_grad():
            return np.asarray((self.layers(prepared).cpu().numpy() + self._card.offsets).argmax(1))

    def predict(self, inputs: Array) -> Array:
        return self.classify(self.features(inputs))


class Scorer:
    """Scores weights on one evaluation set."""

    def __init__(self, card: Card, examples: Examples) -> None:
        examples = examples.conformed(card.data)
        self._network, self._labels, self._classes = Network(card), examples.labels, len(card.data.classes)
        self._features = self._network.features(examples.inputs)

    def score(self, weights: Array) -> Score:
        self._network.load(weights)
        return Score(confusion=confusion(self._labels, self._network.classify(self._features), self._classes).tolist())

    def loss(self, weights: Array) -> float:
        self._network.load(weights)
        with torch.no_grad():
            scores = self._network.layers(self._features).cpu()
        return float(nn.functional.cross_entropy(scores.double(), torch.from_numpy(self._labels)))
