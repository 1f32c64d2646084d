"""The sum of a batch's gradients, each group's clipped whole."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial, reduce

import torch
from torch import Tensor, nn

from fedchain.learning.autograd import by_autograd
from fedchain.learning.backward import by_hand
from fedchain.learning.chain import chain_of
from fedchain.learning.frozen import trained
from fedchain.learning.layers import LayerGradients, accurate_squares
from fedchain.learning.snapshot import Snapshot
from fedchain.learning.vmapped import Vmapped

_Backward = Callable[[Tensor, Tensor], list[LayerGradients] | None]
"""None if the model failed on some row."""


@dataclass
class _Batch:
    """Groups are runs of examples with these sizes, or single examples when there are none."""

    inputs: Tensor
    labels: Tensor
    sizes: Tensor | None

    def counts(self) -> Tensor:
        return torch.ones_like(self.labels) if self.sizes is None else self.sizes

    def only(self, groups: Tensor) -> _Batch:
        rows = groups.repeat_interleave(self.counts())
        return _Batch(self.inputs[rows], self.labels[rows], None if self.sizes is None else self.sizes[groups])

    def runs(self, rows: int) -> Iterator[_Batch]:
        """Of whole groups, with about so many rows each."""
        counts = self.counts()
        lengths = torch.unique_consecutive((counts.cumsum(0) - 1) // rows, return_counts=True)[1]
        end = 0
        for run in torch.split(counts, lengths.tolist()):
            span = slice(end, end := end + int(run.sum()))
            yield _Batch(self.inputs[span], self.labels[span], None if self.sizes is None else run)


def _factors(squares: Tensor, bound: float) -> Tensor:
    bound /= 1 + 1e-5
    return squares.clamp_(min=bound**2).rsqrt_().mul_(bound)


class Gradients:
    """For a model in the mode that it trains in, and examples of this shape. Call its methods with autograd off."""

    def __init__(self, model: nn.Module, shape: tuple[int, ...], rows_at_once: int) -> None:
        self._model, self._chain, self._rows_at_once = model, chain_of(model, shape), rows_at_once
        self.is_chain = bool(self._chain)
        self._vmapped = None if self._chain else Vmapped.of(model, shape, rows_at_once)
        self._weights = list(trained(model).values())
        self.total = self._weights[0].new_zeros(sum(each.numel() for each in self._weights))
        """Flat, in the order of the model's trained parameters."""
        self._parts = dict(zip(self._weights, self._views(self.total), strict=True))

    def _views(self, flat: Tensor) -> list[Tensor]:
        parts = torch.split(flat, [each.numel() for each in self._weights])
        return [part.view(each.shape) for each, part in zip(self._weights, parts, strict=True)]

    def _add(self, layers: list[LayerGradients], factors: Tensor | None) -> None:
        for layer in layers:
            for parameter, gradient in layer.sums(factors):
                self._parts[parameter].add_(gradient)

    def add_plain(self, inputs: Tensor, labels: Tensor) -> None:
        if self._chain:
            self._add(by_hand(self._chain, inputs, labels), None)
        else:
            torch._foreach_add_(list(self._parts.values()), by_autograd(self._model, self._weights, inputs, labels))

    def add_clipped(self, inputs: Tensor, labels: Tensor, sizes: Tensor | None, bound: float) -> None:
        """Groups are runs of examples with the given sizes, or single examples when there are none.

        A group adds nothing if its gradient overflows or the model fails on it: either would show through any noise.
        """
        batch = _Batch(inputs, labels, sizes)
        if self._chain:
            self._add_together(partial(by_hand, self._chain), batch, bound)
            return
        snapshot = Snapshot(self._model)
        # A group's way follows from the model and its own size, never from the other groups.
        if self._vmapped and (is_small := batch.counts() <= self._vmapped.largest_group).any():
            for run in batch.only(is_small).runs(self._vmapped.rows_at_once):
                self._add_together(partial(snapshot.attempt, self._vmapped), run, bound)
            batch = batch.only(~is_small)
        for group in batch.runs(1):
            gradient = snapshot.attempt(self._of_one_group, group.inputs, group.labels)
            if gradient is not None and (squares := accurate_squares(gradient[None])).item() < torch.inf:
                self.total.add_(gradient, alpha=_factors(squares, bound).item())

    def _add_together(self, backward: _Backward, batch: _Batch, bound: float) -> None:
        if not (layers := backward(batch.inputs, batch.labels)):
            if (count := len(batch.counts())) > 1:
                is_early = torch.arange(count, device=batch.labels.device) < count // 2
                self._add_together(backward, batch.only(is_early), bound)
                self._add_together(backward, batch.only(~is_early), bound)
            return
        squares = reduce(torch.add, [layer.squares(batch.sizes, self._rows_at_once) for layer in layers])
        if not squares.max().item() < torch.inf:
            if (is_finite := squares.isfinite()).any():
                self._add_together(backward, batch.only(is_finite), bound)
            return
        factors = _factors(squares, bound)
        self._add(layers, factors if batch.sizes is None else factors.repeat_interleave(batch.sizes))

    @cached_property
    def _scratch(self) -> tuple[Tensor, list[Tensor]]:
        return (flat := torch.empty_like(self.total)), self._views(flat)

    def _of_one_group(self, inputs: Tensor, labels: Tensor) -> Tensor:
        """Flat, and overwritten by the next. A large group goes through the model in slices."""
        flat, parts = self._scratch
        for start in range(0, len(inputs), self._rows_at_once):
            span = slice(start, start + self._rows_at_once)
            found = by_autograd(self._model, self._weights, inputs[span], labels[span])
            (torch._foreach_add_ if start else torch._foreach_copy_)(parts, found)
        return flat
