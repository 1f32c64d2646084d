"""One backward pass, which yields each trained layer's input and the gradient at its output."""

from collections.abc import Callable, Iterator
from typing import Any, cast

import torch
from torch import Tensor, nn
from torch.autograd.graph import GradientEdge, get_gradient_edge

from fedchain.data.schema import NO_CLASS
from fedchain.errors import FedChainError
from fedchain.learning import patches
from fedchain.learning.layers import ByOpacus, LayerGradients, OuterProducts, is_fast
from fedchain.learning.products import linear

Backward = Callable[[nn.Module, Tensor, Tensor], list[LayerGradients]]
_Step = Callable[[Tensor], Tensor]
_SIMPLE = (nn.ReLU, nn.Tanh, nn.Flatten, nn.Unflatten)


def trained_layers(model: nn.Module) -> Iterator[nn.Module]:
    """One that has weights of its own counts whole, with any layers inside it."""
    if any(each.requires_grad for each in model.parameters(recurse=False)):
        yield model
    else:
        for child in model.children():
            yield from trained_layers(child)


def backward_for(model: nn.Module) -> Backward:
    layers = list(model) if type(model) is nn.Sequential else []
    is_chain = (
        layers and len(set(layers)) == len(layers) and all(type(each) in _SIMPLE or is_fast(each) for each in layers)
    )
    return by_hand if is_chain else by_autograd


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
    # torch's own tanh takes three times as long.
    output = (2 * inputs).sigmoid_().mul_(2).sub_(1) if type(layer) is nn.Tanh else layer.forward(inputs)
    if type(layer) is nn.ReLU:
        return output, lambda gradient: torch.ops.aten.threshold_backward(gradient, output, 0)
    if type(layer) is nn.Tanh:
        return output, lambda gradient: torch.ops.aten.tanh_backward(gradient, output)
    return output, lambda gradient: gradient.reshape(inputs.shape)


def forward(model: Any, inputs: Tensor) -> Tensor:
    """The model's scores, by the same quick kernels where it is a plain chain."""
    if backward_for(model) is not by_hand:
        return cast(Tensor, model(inputs))
    for layer in model:
        inputs, _ = _simple(layer, inputs) if type(layer) in _SIMPLE else _weighted(layer, inputs, [])
    return inputs


def by_hand(model: Any, inputs: Tensor, labels: Tensor) -> list[LayerGradients]:
    """For a plain chain of layers, where autograd's own work would be most of a step."""
    found: list[LayerGradients] = []
    steps = []
    for layer in model:
        inputs, step = _simple(layer, inputs) if type(layer) in _SIMPLE else _weighted(layer, inputs, found)
        if found:
            steps.append(step)
    gradient = errors(inputs, labels)
    for step in reversed(steps):
        gradient = step(gradient)
    return found


def by_autograd(model: nn.Module, inputs: Tensor, labels: Tensor) -> list[LayerGradients]:
    calls: list[tuple[nn.Module, Tensor, GradientEdge]] = []

    def record(layer: nn.Module, given: tuple[Any, ...], output: Any) -> Any:
        if len(given) != 1 or not isinstance(output, Tensor) or len(given[0]) != len(inputs):
            raise FedChainError(f"private training needs one tensor in and one out, by example, at the layer {layer}")
        # An edge, unlike the tensor, still means this result after a later layer has changed it in place. Changing a
        # view would go round the edge.
        output = output.clone() if output._is_view() else output
        calls.append((layer, given[0].detach(), get_gradient_edge(output)))
        return output

    hooks = [layer.register_forward_hook(record) for layer in set(trained_layers(model))]
    try:
        with torch.enable_grad():
            scores = model(inputs)
    finally:
        for hook in hooks:
            hook.remove()
    gradients = torch.autograd.grad(
        scores, [edge for _, _, edge in calls], errors(scores.detach(), labels), allow_unused=True
    )
    by_layer: dict[nn.Module, list[tuple[Tensor, Tensor]]] = {}
    for (layer, given, _), gradient in zip(calls, gradients, strict=True):
        if gradient is not None:
            by_layer.setdefault(layer, []).append((given, gradient))
    return [(_outer_products if is_fast(layer) else ByOpacus)(layer, pairs) for layer, pairs in by_layer.items()]


def _outer_products(layer: nn.Module, calls: list[tuple[Tensor, Tensor]]) -> LayerGradients:
    """A layer that is called again simply has more positions."""
    if type(layer) is not nn.Linear:
        calls = [(patches.cut(layer, given), gradient.movedim(1, -1)) for given, gradient in calls]
    if len(calls) == 1:
        return OuterProducts(layer, *calls[0])
    rows, gradients = (
        torch.cat([each.reshape(len(each), -1, each.shape[-1]) for each in side], 1)
        for side in zip(*calls, strict=True)
    )
    return OuterProducts(layer, rows, gradients)
