"""The sum of clipped gradients, from one backward pass.

A linear layer's gradient for one example is the outer product of the gradient at its output and its input. So norms
and the clipped sum follow from those two, and no per-example gradient is ever built.
"""

from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor, nn

from fedchain.data.schema import NO_CLASS
from fedchain.errors import FedChainError

_MAX_ELEMENTS = 1 << 22


class _Layer(NamedTuple):
    inputs: Tensor
    output_gradients: Tensor


def require_supported(model: nn.Sequential) -> None:
    for layer in model:
        if not isinstance(layer, nn.Tanh | nn.ReLU) and not (isinstance(layer, nn.Linear) and layer.bias is not None):
            raise FedChainError(f"private training does not support the layer {layer}")


def _backward(model: nn.Sequential, inputs: Tensor, labels: Tensor) -> list[_Layer]:
    layer_inputs, outputs = [], []
    flow = inputs
    for layer in model:
        entering, flow = flow, layer(flow)
        if isinstance(layer, nn.Linear):
            layer_inputs.append(entering.detach())
            outputs.append(flow)
    loss = nn.functional.cross_entropy(flow, labels, reduction="sum", ignore_index=NO_CLASS)
    return [_Layer(*pair) for pair in zip(layer_inputs, torch.autograd.grad(loss, outputs), strict=True)]


def _flat_sum(layers: list[_Layer]) -> Tensor:
    return torch.cat(
        [part for inputs, gradients in layers for part in ((gradients.T @ inputs).flatten(), gradients.sum(0))]
    )


def gradient_sum(model: nn.Sequential, inputs: Tensor, labels: Tensor) -> Tensor:
    return _flat_sum(_backward(model, inputs, labels))


def clipped_sum(model: nn.Sequential, inputs: Tensor, labels: Tensor, sizes: Tensor | None, bound: float) -> Tensor:
    """Clip each group's whole gradient to `bound`, and add them up in the order of `model.parameters()`.

    Groups are runs of rows with the given sizes, or single rows when there are none.
    """
    layers = _backward(model, inputs, labels)
    squares = [_example_squares(layer) if sizes is None else _group_squares(layer, sizes) for layer in layers]
    norms = torch.stack(squares).sum(0).sqrt()
    norms = norms if sizes is None else norms.repeat_interleave(sizes)
    # A group that overflows adds nothing: a NaN in the sum would show through any noise.
    if not (finite := norms.isfinite()).all():
        layers, norms = [_Layer(each.inputs[finite], each.output_gradients[finite]) for each in layers], norms[finite]
    factors = (bound / (norms * (1 + 1e-5))).clamp(max=1).unsqueeze(1)
    return _flat_sum([_Layer(each.inputs, each.output_gradients * factors) for each in layers])


def _example_squares(layer: _Layer) -> Tensor:
    inputs, gradients = (torch.norm(each, dim=1).square() for each in layer)
    squares: Tensor = gradients * (inputs + 1)
    return squares


def _group_squares(layer: _Layer, sizes: Tensor) -> Tensor:
    # Double precision, because a group's examples can cancel and leave rounding error larger than their sum.
    squares = torch.empty(len(sizes), dtype=torch.float64, device=sizes.device)
    for groups, rows in _alike(sizes, layer.inputs.shape[1] * layer.output_gradients.shape[1]):
        gradients = layer.output_gradients[rows].double()
        weights = gradients.transpose(1, 2) @ layer.inputs[rows].double()
        squares[groups] = weights.square().sum((1, 2)) + gradients.sum(1).square().sum(1)
    return squares.float()


def _alike(sizes: Tensor, width: int) -> Iterator[tuple[Tensor, Tensor]]:
    """Groups of one size, a bounded number at a time, with each one's rows."""
    starts = sizes.cumsum(0) - sizes
    for size in set(sizes.tolist()):
        for groups in (sizes == size).nonzero().flatten().split(max(1, _MAX_ELEMENTS // width)):
            yield groups, starts[groups, None] + torch.arange(size, device=sizes.device)
