"""Try a model on made-up inputs and weights, so that the outcome says nothing of any record.

Such a trial can be fooled, so privacy does not rest on it. It tells a model's author of a mistake.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from fedchain.errors import FedChainError
from fedchain.learning.autograd import by_autograd
from fedchain.learning.frozen import trained
from fedchain.learning.snapshot import Snapshot


@contextmanager
def probing(model: nn.Module, shape: tuple[int, ...], rows: int) -> Iterator[tuple[Tensor, Tensor]]:
    """Give the model random weights, and yield inputs and labels. It and torch's random state are then restored."""
    random, weights = torch.Generator().manual_seed(0), list(trained(model).values())
    device = weights[0].device
    with Snapshot(model), torch.random.fork_rng([device] if device.type == "cuda" else []):
        for each in weights:
            each.detach().copy_(torch.randn(each.shape, generator=random) / math.prod(each.shape[1:]) ** 0.5)
        inputs = torch.rand(rows, *shape, generator=random).mul_(2).sub_(1)
        yield inputs.to(device), torch.arange(rows, device=device) % 2


def require_trainable(model: nn.Module, shape: tuple[int, ...]) -> None:
    """Errors on private rows are never shown, so one that every patient would cause must be found here."""
    with probing(model, shape, 1) as example:
        try:
            by_autograd(model, list(trained(model).values()), *example)
        except Exception as error:
            raise FedChainError(f"the model cannot train on a batch of one made-up example: {error}") from error


@torch.no_grad()
def require_separable(model: nn.Module, shape: tuple[int, ...]) -> None:
    """Refuse a model whose scores for one example visibly change with the other examples in the batch."""
    for layer in model.modules():
        if isinstance(layer, nn.modules.batchnorm._BatchNorm) and layer.training:
            raise FedChainError(f"the layer {layer} mixes examples, which private training cannot allow: use GroupNorm")
    with probing(model, shape, 10) as (inputs, _):
        snapshot, (one, other), kept = Snapshot(model), inputs.chunk(2), slice(1, 3)
        other[kept] = one[kept]

        def scores(batch: Tensor) -> Tensor:
            torch.manual_seed(0)
            with snapshot:
                found: Tensor = model(batch.clone())[kept].clone()
            return found

        first, second = scores(one), scores(other)
        if torch.allclose(first, second, rtol=1e-4, atol=1e-6, equal_nan=True):
            return
        # A difference that does not repeat is chance: another thread may have drawn from the same generator.
        if torch.equal(first, scores(one)) and torch.equal(second, scores(other)):
            raise FedChainError(
                "the model's answer for one example depends on the others, which private training cannot allow"
            )
