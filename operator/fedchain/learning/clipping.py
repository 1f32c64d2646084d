"""The sum of a batch's gradients, each group's clipped whole."""

from functools import reduce

import torch
from torch import Tensor, nn

from fedchain.learning.backward import backward_for, by_hand, errors
from fedchain.learning.layers import LayerGradients


class Gradients:
    """Call its methods with autograd off."""

    def __init__(self, model: nn.Module) -> None:
        self._model, self._backward = model, backward_for(model)
        self.is_chain = self._backward is by_hand
        parameters = [each for each in model.parameters() if each.requires_grad]
        self.total = parameters[0].new_zeros(sum(each.numel() for each in parameters))
        """Flat, in the order of the model's trained parameters."""
        parts = torch.split(self.total, [each.numel() for each in parameters])
        self._parts = {each: part.view(each.shape) for each, part in zip(parameters, parts, strict=True)}

    def _add(self, layers: list[LayerGradients], factors: Tensor | None) -> None:
        for layer in layers:
            for parameter, gradient in layer.sums(factors):
                self._parts[parameter].add_(gradient)

    def add_plain(self, inputs: Tensor, labels: Tensor) -> None:
        if self.is_chain:
            self._add(by_hand(self._model, inputs, labels), None)
            return
        with torch.enable_grad():
            scores = self._model(inputs)
        found = torch.autograd.grad(scores, list(self._parts), errors(scores.detach(), labels), materialize_grads=True)
        for part, gradient in zip(self._parts.values(), found, strict=True):
            part.add_(gradient)

    def add_clipped(self, inputs: Tensor, labels: Tensor, sizes: Tensor | None, bound: float) -> None:
        """Groups are runs of examples with the given sizes, or single examples when there are none."""
        layers = self._backward(self._model, inputs, labels)
        squares = reduce(torch.add, [layer.squares(sizes) for layer in layers])
        if not squares.max().item() < torch.inf:
            # A group that overflows adds nothing: a NaN in the sum would show through any noise.
            finite = squares.isfinite()
            kept = finite if sizes is None else finite.repeat_interleave(sizes)
            if kept.any():
                self.add_clipped(inputs[kept], labels[kept], None if sizes is None else sizes[finite], bound)
            return
        bound /= 1 + 1e-5
        factors = squares.clamp_(min=bound**2).rsqrt_().mul_(bound)
        self._add(layers, factors if sizes is None else factors.repeat_interleave(sizes))
