"""Refuse a model whose gradients cannot be clipped one example at a time."""

import torch
from torch import Tensor, nn

from fedchain.errors import FedChainError
from fedchain.learning.backward import trained_layers


@torch.enable_grad()
def require_separable(model: nn.Module, example: Tensor) -> None:
    """`example` gives only the shape: the check runs on made-up inputs, so its outcome says nothing of any record."""
    for layer in model.modules():
        if isinstance(layer, nn.modules.batchnorm._BatchNorm) and layer.training:
            raise FedChainError(f"the layer {layer} mixes examples, which private training cannot allow: use GroupNorm")
    owned = [each for layer in set(trained_layers(model)) for each in layer.parameters()]
    if len(set(owned)) < len(owned):
        raise FedChainError("two layers share weights, which private training does not support")
    inputs = torch.randn(4, *example.shape, generator=torch.Generator().manual_seed(0)).to(example.device)
    inputs.requires_grad_()
    (reach,) = torch.autograd.grad(model(inputs.clone())[1:3].square().sum(), inputs, allow_unused=True)
    if reach is not None and reach[[0, 3]].any():
        raise FedChainError(
            "the model's answer for one example depends on the others, which private training cannot allow"
        )
