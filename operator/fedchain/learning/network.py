"""The built-in models, over one flat vector of weights."""

import numpy as np
import torch
from torch import nn

from fedchain.aggregation.checkpoint import Card, Checkpoint
from fedchain.data.examples import Examples
from fedchain.errors import FedChainError
from fedchain.learning.features import features
from fedchain.learning.scores import confusion
from fedchain.tensors import Array
from fedchain_chaincode.records import Score

_HIDDEN = {"ecg": 64, "mlp": 32}


def _layers(card: Card) -> nn.Sequential:
    width, classes = features(card, np.zeros((1, card.data.width), np.float32)).shape[1], len(card.data.classes)
    if card.model.name == "linear":
        return nn.Sequential(nn.Linear(width, classes))
    hidden = _HIDDEN[card.model.name]
    return nn.Sequential(nn.Linear(width, hidden), nn.Tanh(), nn.Linear(hidden, classes))


def _shapes(layers: nn.Module) -> list[tuple[str, list[int]]]:
    return [(name, list(parameter.shape)) for name, parameter in layers.named_parameters()]


def initial_checkpoint(card: Card, seed: int) -> Checkpoint:
    """Hidden layers start at random and the last at zero, so the first answers are unbiased."""
    layers, random = _layers(card), np.random.default_rng(seed)
    parts = []
    for layer in layers:
        if isinstance(layer, nn.Linear):
            bound = 0 if layer is layers[-1] else layer.in_features**-0.5
            parts += [random.uniform(-bound, bound, parameter.numel()) for parameter in layer.parameters()]
    return Checkpoint(card.model_copy(update={"shapes": _shapes(layers)}), np.concatenate(parts).astype(np.float32))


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
        return torch.from_numpy(np.ascontiguousarray(features(self._card, inputs), np.float32)).to(self.device)

    def classify(self, prepared: torch.Tensor) -> Array:
        with torch.no_grad():
            return np.asarray(self.layers(prepared).argmax(1).cpu().numpy())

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
