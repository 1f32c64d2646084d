"""One layer's gradients for each example, from its input and the gradient at its output.

A linear layer's, and a convolution's once its input is cut into patches, is a sum of outer products of those two. So
norms and the clipped sum follow without building it.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Protocol

import torch
from torch import Tensor, nn

from fedchain.learning.products import linear

_MOST_ELEMENTS = 1 << 23
# A group's terms can cancel, and leave less than float32's error in adding them. This much of their size covers it.
_ROUNDING = 1e-3
# Up to this length torch's norm is within the margin that clipping leaves. A longer row is measured in runs.
_LONGEST, _RUN = 10_000, 512


class LayerGradients(Protocol):
    def squares(self, sizes: Tensor | None, rows_at_once: int) -> Tensor:
        """Each group's squared norm. Groups are runs of examples with these sizes, or else single examples.

        The method goes by `rows_at_once`, about the most that a batch has: its real size depends on other groups.
        """

    def sums(self, factors: Tensor | None) -> Iterator[tuple[nn.Parameter, Tensor]]:
        """Over the examples, each times its factor."""


@dataclass
class OuterProducts:
    layer: Any
    rows: Tensor
    """By example, any axes of position, and input."""
    gradients: Tensor
    """The same, by output."""
    _each: tuple[Tensor, Tensor] | None = None

    def squares(self, sizes: Tensor | None, rows_at_once: int) -> Tensor:
        has_bias = self.layer.bias is not None
        if sizes is None and self.rows.ndim == 2:
            of_gradients = self.gradients.square().sum(1)
            return accurate_squares(self.rows).add_(has_bias).mul_(of_gradients)
        rows, gradients = (each.reshape(len(each), -1, each.shape[-1]) for each in (self.rows, self.gradients))
        if sizes is None and rows_at_once * self.layer.weight.numel() <= _MOST_ELEMENTS:
            # Built once, they give both the norms and the sum.
            self._each = (gradients.mT @ rows).flatten(1), gradients.sum(1)
            return accurate_squares(self._each[0]) + (_squares(self._each[1]) if has_bias else 0)
        sizes = torch.ones(len(rows), dtype=torch.int64, device=rows.device) if sizes is None else sizes
        squares = rows.new_empty(len(sizes))
        for groups, members in _alike(sizes, self.layer.weight.numel()):
            squares[groups] = _group_squares(rows[members].flatten(1, 2), gradients[members].flatten(1, 2), has_bias)
        return squares

    def sums(self, factors: Tensor | None) -> Iterator[tuple[nn.Parameter, Tensor]]:
        layer, rows, gradients = self.layer, self.rows, self.gradients
        if self._each and factors is not None:
            weight, bias = (factors @ each for each in self._each)
        else:
            if factors is not None:
                gradients = gradients * factors.view(-1, *[1] * (gradients.ndim - 1))
            if rows.ndim > 2:
                rows, gradients = rows.flatten(0, -2), gradients.flatten(0, -2)
            weight, bias = linear(gradients.T, rows.T), gradients.sum(0)
        if weight.shape != layer.weight.shape:
            weight = weight.reshape(layer.weight.movedim(1, -1).shape).movedim(-1, 1)
        yield layer.weight, weight
        if layer.bias is not None:
            yield layer.bias, bias


def _squares(each: Tensor) -> Tensor:
    squares: Tensor = torch.linalg.vector_norm(each.flatten(1), dim=1).square_()
    return squares


def accurate_squares(each: Tensor) -> Tensor:
    """Each row's squared norm, however long the rows are."""
    if each.shape[1] <= _LONGEST:
        return _squares(each)
    whole = each.shape[1] // _RUN * _RUN
    runs: Tensor = torch.linalg.vector_norm(each[:, :whole].reshape(len(each), -1, _RUN), dim=2)
    return runs.square_().sum(1) + _squares(each[:, whole:])


def _prefers_gram(rows: Tensor, gradients: Tensor) -> bool:
    (_, positions, inputs), outputs = rows.shape, gradients.shape[2]
    return positions * (inputs + outputs) < inputs * outputs


def _group_squares(rows: Tensor, gradients: Tensor, has_bias: bool) -> Tensor:
    if _prefers_gram(rows, gradients):
        squares = ((rows @ rows.mT + has_bias) * (gradients @ gradients.mT)).sum((1, 2)).abs()
    else:
        squares = _squares(gradients.mT @ rows) + (_squares(gradients.sum(1)) if has_bias else 0)
    size: Tensor = (gradients.norm(dim=2) * (rows.norm(dim=2) + has_bias)).sum(1)
    return squares + (_ROUNDING * size).square()


def _alike(sizes: Tensor, width: int) -> Iterator[tuple[Tensor, Tensor]]:
    """Groups of one size, a bounded number at a time, with each one's examples."""
    starts = sizes.cumsum(0) - sizes
    for size in set(sizes.tolist()):
        for groups in (sizes == size).nonzero().flatten().split(max(1, _MOST_ELEMENTS // width)):
            yield groups, starts[groups, None] + torch.arange(size, device=sizes.device)


@dataclass
class PerExample:
    """Gradients that have been built, with the examples along their first axis."""

    gradients: dict[nn.Parameter, Tensor]
    _firsts: Tensor | None = None

    def squares(self, sizes: Tensor | None, rows_at_once: int) -> Tensor:
        self.gradients = {weight: each.reshape(len(each), -1) for weight, each in self.gradients.items()}
        if sizes is not None:
            # What is clipped must be what was measured, so each group is summed once, here.
            owners, self._firsts = torch.repeat_interleave(sizes), sizes.cumsum(0) - sizes
            self.gradients = {
                weight: each.new_zeros(len(sizes), each.shape[1]).index_add_(0, owners, each)
                for weight, each in self.gradients.items()
            }
        return torch.stack([accurate_squares(each) for each in self.gradients.values()]).sum(0)

    def sums(self, factors: Tensor | None) -> Iterator[tuple[nn.Parameter, Tensor]]:
        if factors is not None and self._firsts is not None:
            factors = factors[self._firsts]
        for weight, each in self.gradients.items():
            yield weight, (each.sum(0) if factors is None else factors @ each).reshape(weight.shape)
