"""A chain's forward and backward passes, written out: autograd's own work would be most of a step."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from fedchain.data.schema import NO_CLASS
from fedchain.learning import patches
from fedchain.learning.chain import NORMS, Chain
from fedchain.learning.layers import LayerGradients, OuterProducts, PerExample
from fedchain.learning.products import linear

_Step = Callable[[Tensor], Tensor]
"""From the gradient at a layer's output to that at its input."""
_SIMPLE = (nn.ReLU, nn.Tanh, nn.Flatten, nn.Unflatten)
_WEIGHTED = (nn.Linear, nn.Conv1d, nn.Conv2d)


def errors(scores: Tensor, labels: Tensor) -> Tensor:
    """The gradient of the summed cross-entropy. It goes by class, as softmax is slow over a short last axis."""
    chances, known = scores.T.softmax(0), labels != NO_CLASS
    return chances.mul_(known).scatter_add_(0, labels.clamp(min=0)[None], known[None] * -1.0).T


def _weighted(layer: Any, inputs: Tensor, found: list[LayerGradients]) -> tuple[Tensor, _Step]:
    is_dense, is_first = type(layer) is nn.Linear, not found
    rows, weight = inputs if is_dense else patches.cut(layer, inputs), patches.matrix(layer)
    output = linear(rows if rows.ndim == 2 else rows.flatten(0, -2), weight, layer.bias)
    output = output if rows.ndim == 2 else output.reshape(*rows.shape[:-1], -1)
    found.append(products := OuterProducts(layer, rows, output))

    def back(gradient: Tensor) -> Tensor:
        products.gradients = gradient = gradient if is_dense else gradient.movedim(1, -1).contiguous()
        if is_first:
            return gradient
        earlier = linear(gradient.flatten(0, -2), weight.T).view(rows.shape) if rows.ndim > 2 else gradient @ weight
        return earlier if is_dense else patches.join(layer, earlier, inputs.shape)

    return output if is_dense else output.movedim(-1, 1), back


def _simple(layer: Any, inputs: Tensor) -> tuple[Tensor, _Step]:
    if type(layer) is nn.ReLU:
        output = inputs.relu()
        return output, lambda gradient: torch.ops.aten.threshold_backward(gradient, output, 0)
    if type(layer) is nn.Tanh:
        # torch's own tanh takes three times as long.
        output = (2 * inputs).sigmoid_().mul_(2).sub_(1)
        return output, lambda gradient: torch.ops.aten.tanh_backward(gradient, output)
    return layer.forward(inputs), lambda gradient: gradient.reshape(inputs.shape)


def _untrained(function: Callable[[Tensor], Tensor], inputs: Tensor, needs_step: bool) -> tuple[Tensor, _Step]:
    given = inputs.detach().requires_grad_(needs_step)
    with torch.set_grad_enabled(needs_step):
        output = function(given.clone() if getattr(function, "inplace", False) else given)
    return output.detach(), lambda gradient: torch.autograd.grad(output, given, gradient)[0]


def _normalised(layer: Any, inputs: Tensor, found: list[LayerGradients]) -> tuple[Tensor, _Step]:
    if type(layer) is nn.GroupNorm:
        standardise = partial(nn.functional.group_norm, num_groups=layer.num_groups, eps=layer.eps)
        shape = (-1, *[1] * (inputs.ndim - 2))
    else:
        standardise = partial(nn.functional.layer_norm, normalized_shape=layer.normalized_shape, eps=layer.eps)
        shape = (*[1] * (inputs.ndim - 1 - layer.weight.ndim), *layer.weight.shape)
    standard, step = _untrained(standardise, inputs.contiguous(), bool(found))
    weight, is_first = layer.weight.view(shape), not found
    found.append(each := PerExample({}))

    def back(gradient: Tensor) -> Tensor:
        each.gradients[layer.weight] = (gradient * standard).sum_to_size(len(inputs), *weight.shape)
        if layer.bias is not None:
            each.gradients[layer.bias] = gradient.sum_to_size(len(inputs), *weight.shape)
        return gradient if is_first else step((gradient * weight).contiguous())

    return standard * weight if layer.bias is None else torch.addcmul(layer.bias.view(shape), standard, weight), back


def _through(layer: Any, inputs: Tensor, found: list[LayerGradients]) -> tuple[Tensor, _Step]:
    """A layer that trains adds itself to `found`. Until one has, no gradient is needed."""
    if (kind := type(layer)) in _SIMPLE:
        return _simple(layer, inputs)
    if kind in _WEIGHTED and layer.weight.requires_grad:
        return _weighted(layer, inputs, found)
    if kind in NORMS and layer.weight is not None and layer.weight.requires_grad:
        return _normalised(layer, inputs, found)
    return _untrained(layer, inputs, bool(found))


def forward(chain: Chain, inputs: Tensor) -> Tensor:
    for layer in chain:
        inputs, _ = _through(layer, inputs, [])
    return inputs


def by_hand(chain: Chain, inputs: Tensor, labels: Tensor) -> list[LayerGradients]:
    found: list[LayerGradients] = []
    steps = []
    for layer in chain:
        inputs, step = _through(layer, inputs, found)
        if found:
            steps.append(step)
    gradient = errors(inputs, labels)
    for step in reversed(steps):
        gradient = step(gradient)
    return found
