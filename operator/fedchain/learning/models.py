"""Each kind of model's layers, and where its weights start."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import nn
from torch.nn.utils.spectral_norm import SpectralNorm

from fedchain import plugins
from fedchain.aggregation.checkpoint import Card, Checkpoint
from fedchain.errors import FedChainError
from fedchain.learning import backbones
from fedchain.learning.catalogue import Family, family_of
from fedchain.learning.features import feature_map
from fedchain.learning.frozen import trained

Shape = tuple[int, ...]
BatchNorm = nn.modules.batchnorm._BatchNorm


@dataclass(frozen=True)
class _Design:
    build: Callable[[Shape, int], list[nn.Module]]
    """From the shape of one example's inputs, and the number of classes."""
    gains: tuple[float, ...]
    """For each layer with weights: they start within this bound, over the root of its number of inputs."""
    priors: dict[str, float] = field(default_factory=dict)
    """Where the classes' scores start."""
    offsets: dict[str, float] = field(default_factory=dict)


def _linear(shape: Shape, classes: int) -> list[nn.Module]:
    return [nn.Linear(shape[0], classes)]


def _perceptron(shape: Shape, classes: int) -> list[nn.Module]:
    return [nn.Linear(shape[0], 32), nn.Tanh(), *_linear((32,), classes)]


def _convolutional(shape: Shape, classes: int) -> list[nn.Module]:
    convolution, (first, second) = (nn.Conv1d, (8, 5)) if len(shape) == 2 else (nn.Conv2d, (4, 3))
    body = [
        *(convolution(shape[0], 16, first, stride=2), nn.ReLU()),
        *(convolution(16, 32, second, stride=2), nn.ReLU()),
        *(convolution(32, 32, 3, stride=2), nn.Tanh()),
        nn.Flatten(),
    ]
    return [*body, *_linear(nn.Sequential(*body)(torch.zeros(1, *shape)).shape[1:], classes)]


_DESIGNS: dict[Family, _Design] = {
    "linear": _Design(_linear, gains=(0,)),
    "head": _Design(_linear, gains=(0,)),
    "mlp": _Design(_perceptron, gains=(0.3, 6)),
    # Unfamiliar patients draw false alarms away from N.
    "ecg": _Design(_linear, gains=(0,), priors={"N": 0.8, "F": -1.2}, offsets={"N": 1}),
    "cnn": _Design(_convolutional, gains=(2, 2, 2, 1)),
}
# With context, false alarms are few enough to favour S, the class that a new patient's model misses most.
_OFFSETS_IN_CONTEXT = {"N": 1.0, "S": 2.0, "V": 1.0}


def input_shape(card: Card) -> Shape:
    """Of one example, as the layers take it."""
    return tuple(
        feature_map(card)(torch.zeros(1, *((card.embedding,) if card.embedding else card.data.shape))).shape[1:]
    )


def rows_at_once(card: Card) -> int:
    """As many as keep a step's intermediate results in the cache."""
    family = family_of(card.model)
    if card.data.side and family != "head":
        return max(4, 200_000 // card.data.side**2)
    return {"ecg": 600, "head": 600, "cnn": 300, "own": 300}.get(family, 2200)


def without_batch_statistics(model: nn.Module, is_pretrained: bool) -> nn.Module:
    """A batch's statistics would mix examples under privacy, and drift apart between hospitals without it.

    So a BatchNorm that has been trained stays as it is, and any other becomes a GroupNorm.
    """
    for name, layer in model.named_children():
        if not isinstance(layer, BatchNorm):
            without_batch_statistics(layer, is_pretrained)
        elif layer.track_running_stats and (is_pretrained or layer.num_batches_tracked):
            layer.requires_grad_(False)
        else:
            groups = 1 if isinstance(layer, nn.BatchNorm1d) else math.gcd(8, layer.num_features)
            setattr(model, name, nn.GroupNorm(groups, layer.num_features, affine=layer.affine))
    return model


def has_running_statistics(layer: nn.Module) -> bool:
    """Whether training mode would have the layer update estimates in its buffers, which no checkpoint carries."""
    kinds = (nn.modules.batchnorm._NormBase, nn.utils.parametrizations._SpectralNorm, SpectralNorm)
    return any(isinstance(each, kinds) for each in (layer, *layer._forward_pre_hooks.values()))


def _own(card: Card) -> nn.Module:
    name, shape, classes = card.model.name, input_shape(card), len(card.data.classes)
    model = plugins.load("models", name)(shape, classes)
    if not isinstance(model, nn.Module) or not trained(model):
        raise FedChainError(f"the model {name} must return a torch module with weights to train")
    model = without_batch_statistics(model, is_pretrained=False).eval()
    if (found := getattr(model(torch.zeros(2, *shape)), "shape", None)) != (2, classes):
        raise FedChainError(f"for 2 examples, the model {name} must give scores of shape (2, {classes}), not {found}")
    return model


def layers_of(card: Card) -> nn.Module:
    """With whatever weights they are made with."""
    family = family_of(card.model)
    if family == "own":
        return _own(card)
    if family == "backbone":
        return without_batch_statistics(backbones.classifier(card), is_pretrained=True)
    return nn.Sequential(*_DESIGNS[family].build(input_shape(card), len(card.data.classes)))


def shapes_of(layers: nn.Module) -> list[tuple[str, list[int]]]:
    return [(name, list(parameter.shape)) for name, parameter in trained(layers).items()]


def checkpoint_of(card: Card, layers: nn.Module) -> Checkpoint:
    weights = torch.cat([each.flatten() for each in trained(layers).values()]).detach().float().numpy()
    return Checkpoint(card.model_copy(update={"shapes": shapes_of(layers)}), weights)


def initial_checkpoint(card: Card, seed: int) -> Checkpoint:
    """Of a built-in model, or a head."""
    family, shape, random = family_of(card.model), input_shape(card), np.random.default_rng(seed)
    # Only their shapes are wanted. The convolutions find theirs by running.
    with torch.device("cpu" if family == "cnn" else "meta"):
        layers = nn.Sequential(*(design := _DESIGNS[family]).build(shape, len(card.data.classes)))
    by_class = _OFFSETS_IN_CONTEXT if card.data.beat_form == "InContext" else design.offsets
    offsets = [float(by_class.get(name.upper(), 0)) for name in card.data.classes]
    card = card.model_copy(update={"offsets": offsets, "shapes": shapes_of(layers)})
    weighted = [each for each in layers.children() if isinstance(each, nn.Linear | nn.Conv1d | nn.Conv2d)]
    weights, end = np.zeros(card.size, np.float32), 0
    for layer, gain in zip(weighted, design.gains, strict=True):
        start, end = end, end + sum(each.numel() for each in layer.parameters())
        if gain:
            weights[start:end] = random.uniform(-1, 1, end - start) * (gain / math.prod(layer.weight.shape[1:]) ** 0.5)
    weights[-len(offsets) :] += [design.priors.get(name.upper(), 0) for name in card.data.classes]
    return Checkpoint(card, weights)
