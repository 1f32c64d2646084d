"""The sum of a batch's gradients, each group's clipped whole."""

from collections.abc import Callable
from functools import cached_property, partial, reduce

import torch
from torch import Tensor, nn

from fedchain.learning.backward import by_hand
from fedchain.learning.chain import chain_of
from fedchain.learning.frozen import trained
from fedchain.learning.layers import LayerGradients, accurate_squares
from fedchain.learning.per_group import by_autograd, by_vmap, vmap_limit
from fedchain.learning.snapshot import Snapshot

_Backward = Callable[[Tensor, Tensor], list[LayerGradients]]
# Of the gradients that one call of vmap writes.
_MOST_ELEMENTS = 1 << 22


def _factors(squares: Tensor, bound: float) -> Tensor:
    bound /= 1 + 1e-5
    return squares.clamp_(min=bound**2).rsqrt_().mul_(bound)


class Gradients:
    """For a model in the mode that it trains in, and examples of this shape. Call its methods with autograd off."""

    def __init__(self, model: nn.Module, shape: tuple[int, ...], rows_at_once: int) -> None:
        self._model, self._chain, self._rows_at_once = model, chain_of(model, shape), rows_at_once
        self.is_chain = bool(self._chain)
        self._vmap_limit = 0 if self._chain else min(rows_at_once, vmap_limit(model, shape))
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
        if self._chain:
            self._add_together(partial(by_hand, self._chain), inputs, labels, sizes, bound)
            return
        snapshot, sizes = Snapshot(self._model), torch.ones_like(labels) if sizes is None else sizes
        # A group's way follows from the model and its own size, never from the other groups.
        is_small = sizes <= self._vmap_limit
        rows = is_small.repeat_interleave(sizes)
        if is_small.any():
            self._add_small(snapshot, inputs[rows], labels[rows], sizes[is_small], bound)
        for end, size in zip(sizes.cumsum(0)[~is_small].tolist(), sizes[~is_small].tolist(), strict=True):
            gradient = snapshot.attempt(self._of_one_group, inputs[end - size : end], labels[end - size : end])
            if gradient is not None and (squares := accurate_squares(gradient[None])).item() < torch.inf:
                self.total.add_(gradient, alpha=_factors(squares, bound).item())

    def _add_together(
        self, backward: _Backward, inputs: Tensor, labels: Tensor, sizes: Tensor | None, bound: float
    ) -> None:
        layers = backward(inputs, labels)
        squares = reduce(torch.add, [layer.squares(sizes) for layer in layers])
        if not squares.max().item() < torch.inf:
            finite = squares.isfinite()
            kept = finite if sizes is None else finite.repeat_interleave(sizes)
            if kept.any():
                self._add_together(
                    backward, inputs[kept], labels[kept], None if sizes is None else sizes[finite], bound
                )
            return
        factors = _factors(squares, bound)
        self._add(layers, factors if sizes is None else factors.repeat_interleave(sizes))

    def _add_small(self, snapshot: Snapshot, inputs: Tensor, labels: Tensor, sizes: Tensor, bound: float) -> None:
        """By vmap, in runs of whole groups whose gradients fit in memory."""
        most_rows = max(1, min(self._rows_at_once, _MOST_ELEMENTS // len(self.total)))
        runs = sizes.split(((sizes.cumsum(0) - 1) // most_rows).unique_consecutive(return_counts=True)[1].tolist())
        backward, rows = partial(by_vmap, self._model, snapshot), [int(each.sum()) for each in runs]
        for run, its_inputs, its_labels in zip(runs, inputs.split(rows), labels.split(rows), strict=True):
            self._add_together(backward, its_inputs, its_labels, run if len(run) < len(its_labels) else None, bound)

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
