"""Gradients of any model, each from one group's rows alone: the model never sees two groups in one batch."""

import warnings
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from fedchain.errors import FedChainError
from fedchain.learning.backward import errors
from fedchain.learning.frozen import trained
from fedchain.learning.layers import LayerGradients, PerExample
from fedchain.learning.snapshot import Snapshot
from fedchain.learning.soundness import probing

# vmap writes a gradient for every row. Past this many values or rows in a group, a pass of its own costs less.
_WORTH_VMAP, _MOST_VMAP_ROWS = 1 << 18, 16

# An operator that vmap cannot batch is run row by row, which is as good as the alternative.
warnings.filterwarnings("ignore", "There is a performance drop because we have not yet implemented the batching rule")


def scores_of(model: Any, inputs: Tensor) -> Tensor:
    """The model may change its inputs in place, or squeeze a batch of one."""
    scores: Tensor = model(inputs.clone())
    return scores.reshape(len(inputs), -1)


@torch.enable_grad()
def by_autograd(model: nn.Module, weights: Sequence[Tensor], inputs: Tensor, labels: Tensor) -> list[Tensor]:
    """Each weight's gradient, summed over the rows."""
    scores = scores_of(model, inputs)
    found = torch.autograd.grad(scores, weights, errors(scores.detach(), labels), materialize_grads=True)
    return [each.to_dense() for each in found]


def _vmapped(model: nn.Module, inputs: Tensor, labels: Tensor) -> list[Tensor]:
    """Each trained weight's gradient for each row, which the model sees as a batch of one."""

    def surrogate(weights: dict[str, Tensor], row: Tensor, label: Tensor) -> Tensor:
        scores = scores_of(lambda batch: torch.func.functional_call(model, weights, batch), row)
        return (scores * errors(scores.detach(), label)).sum()

    weights = {name: each.detach() for name, each in trained(model).items()}
    for_each_row = torch.func.vmap(torch.func.grad(surrogate), (None, 0, 0), randomness="different")
    return list(for_each_row(weights, inputs[:, None], labels[:, None]).values())


def by_vmap(model: nn.Module, snapshot: Snapshot, inputs: Tensor, labels: Tensor) -> list[LayerGradients]:
    """A row on which the model raises an error gets a gradient of NaN, and the others are not affected."""
    weights = list(trained(model).values())

    def gradients(inputs: Tensor, labels: Tensor) -> list[Tensor]:
        if found := snapshot.attempt(_vmapped, model, inputs, labels):
            return found
        if len(inputs) == 1:
            return [torch.full_like(each, torch.nan)[None] for each in weights]
        return [torch.cat(each) for each in zip(*map(gradients, inputs.chunk(2), labels.chunk(2)), strict=True)]

    return [PerExample(dict(zip(weights, gradients(inputs, labels), strict=True)))]


def _suits_vmap(model: nn.Module, inputs: Tensor, labels: Tensor) -> bool:
    snapshot, weights = Snapshot(model), list(trained(model).values())
    with torch.enable_grad():
        found = snapshot.attempt(_vmapped, model, inputs, labels)
    # A graph means that the model reached a weight by a reference of its own, which vmap does not follow.
    if not found or any(each.requires_grad for each in found):
        return False
    # Without dropout the two ways must agree. They do not if a weight has a hook, for example.
    snapshot = Snapshot(model.eval())
    found = snapshot.attempt(_vmapped, model, inputs, labels)
    expected = snapshot.attempt(by_autograd, model, weights, inputs, labels)
    if not (found and expected):
        return False
    floor = 1e-6 * max(each.norm().item() for each in expected)
    return all((a.sum(0) - b).norm() <= 1e-3 * b.norm() + floor for a, b in zip(found, expected, strict=True))


def vmap_limit(model: nn.Module, shape: tuple[int, ...]) -> int:
    """The most rows that a group may have to go through vmap, found with no private data. 0 if none can.

    It refuses a model that cannot train on one example, as errors on private rows are never shown.
    """
    weights = list(trained(model).values())
    limit = min(_MOST_VMAP_ROWS, _WORTH_VMAP // sum(each.numel() for each in weights))
    with probing(model, shape, 3) as inputs:
        labels = torch.zeros(len(inputs), dtype=torch.int64, device=inputs.device)
        try:
            with Snapshot(model):
                by_autograd(model, weights, inputs[:1], labels[:1])
        except Exception as error:
            raise FedChainError(f"the model cannot train on a batch of one made-up example: {error}") from error
        return limit if limit and _suits_vmap(model, inputs, labels) else 0
