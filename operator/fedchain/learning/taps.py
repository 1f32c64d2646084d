"""Catch the linear maps and plain convolutions in any model, so that their weights' gradients need not be built.

A tap is a tensor of zeros that is added to such a call's output. Its gradient is the gradient at that output.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from fedchain.learning import patches
from fedchain.learning.autograd import scores_of
from fedchain.learning.frozen import trained
from fedchain.learning.layers import OuterProducts


@dataclass(frozen=True)
class Call:
    """A call on one example. It stands in for a layer, whose bias is left to autograd."""

    weight: Tensor = field(compare=False)
    kernel_size: tuple[int, ...]
    stride: tuple[int, ...]
    padding: tuple[int, ...]
    output_shape: tuple[int, ...]
    bias: None = None

    def products(self, inputs: Tensor, gradients: Tensor) -> OuterProducts:
        """From each example's input to the call, and its gradient at the output."""
        count = len(inputs)
        if self.kernel_size:
            inputs, gradients = patches.cut(self, inputs.flatten(0, 1)), gradients.movedim(2, -1)
        rows, gradients = (each.reshape(count, -1, each.shape[-1]).squeeze(1) for each in (inputs, gradients))
        return OuterProducts(self, rows, gradients)


def _geometry(
    inputs: Tensor,
    weight: Tensor,
    bias: Any = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
) -> list[tuple[int, ...]] | None:
    """The kernel size, stride and padding of a call with these arguments. None if it is not plain."""
    if weight.ndim < 3:
        return [(), (), ()] if weight.ndim == 2 else None
    if inputs.ndim != weight.ndim or groups != 1 or isinstance(padding, str) or np.any(np.not_equal(dilation, 1)):
        return None
    return [tuple(np.broadcast_to(each, weight.ndim - 2).tolist()) for each in (weight.shape[2:], stride, padding)]


class Tapping(TorchFunctionMode):
    """Within it, the plain calls on these weights are recorded and tapped, and pass no gradient to the weights."""

    def __init__(self, weights: Mapping[str, Tensor], taps: Mapping[str, Tensor]) -> None:
        super().__init__()
        self._names, self._taps = {id(each): name for name, each in weights.items()}, taps
        self.calls: dict[str, list[Call]] = {}
        self.inputs: dict[str, Tensor] = {}

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        if func in (torch.gru, torch.rnn_tanh, torch.rnn_relu) and len(args) > 1 and args[1].is_floating_point():
            # These add to the first hidden state in place, which vmap allows only if each row has its own.
            return func(args[0], args[0].new_zeros(args[1].shape) + args[1], *args[2:], **kwargs)
        is_product = func in (nn.functional.linear, torch.conv1d, torch.conv2d) and len(args) > 1
        if not (is_product and (name := self._names.get(id(args[1]))) and (geometry := _geometry(*args, **kwargs))):
            return func(*args, **kwargs)
        (inputs, weight, *rest), (kernel_size, stride, padding) = args, geometry
        output = func(inputs, weight.detach(), *rest, **kwargs)
        self.calls.setdefault(name, []).append(Call(weight, kernel_size, stride, padding, output.shape))
        self.inputs[name] = inputs
        return output + self._taps[name] if name in self._taps else output


@torch.enable_grad()
def sole_calls(model: nn.Module, example: Tensor) -> dict[str, Call]:
    """By name, the trained weights that reach the scores through one plain call and in no other way."""
    weights = trained(model)
    with Tapping(weights, {}) as tapping:
        scores = scores_of(model, example)
    other_uses = (
        torch.autograd.grad(scores.sum(), list(weights.values()), allow_unused=True)
        if scores.requires_grad
        else [None] * len(weights)
    )
    return {
        name: calls[0]
        for name, other in zip(weights, other_uses, strict=True)
        if other is None and len(calls := tapping.calls.get(name, [])) == 1
    }
