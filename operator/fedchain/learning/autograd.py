"""Run any model on one batch, by autograd."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

from fedchain.learning.backward import errors


def scores_of(model: Callable[[Tensor], Tensor], inputs: Tensor) -> Tensor:
    """The model may change its inputs in place, or squeeze a batch of one."""
    return model(inputs.clone()).reshape(len(inputs), -1)


@torch.enable_grad()
def by_autograd(model: nn.Module, weights: Sequence[Tensor], inputs: Tensor, labels: Tensor) -> list[Tensor]:
    """Each weight's gradient, summed over the rows."""
    scores = scores_of(model, inputs)
    found = torch.autograd.grad(scores, weights, errors(scores.detach(), labels), materialize_grads=True)
    return [each.to_dense() for each in found]
