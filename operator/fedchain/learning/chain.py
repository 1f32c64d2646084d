"""Prove from a model's structure, without running it, that it treats each example alone.

A chain is an `nn.Sequential` of torch's own layers, unchanged, none of which reaches along the batch axis.
"""

from collections.abc import Iterator
from typing import Any

from torch import nn

from fedchain.learning import patches

Chain = list[nn.Module]

NORMS = (nn.GroupNorm, nn.LayerNorm)
_ACTIVATIONS = (nn.ReLU, nn.Tanh, nn.Sigmoid, nn.GELU, nn.SiLU, nn.ELU, nn.LeakyReLU, nn.Softplus, nn.Identity)
_DROPOUTS = (nn.Dropout, nn.Dropout1d, nn.Dropout2d)
_POOLS_1D = (nn.MaxPool1d, nn.AvgPool1d, nn.AdaptiveMaxPool1d, nn.AdaptiveAvgPool1d)
_POOLS_2D = (nn.MaxPool2d, nn.AvgPool2d, nn.AdaptiveMaxPool2d, nn.AdaptiveAvgPool2d)
_HOOKS = ("_forward_pre_hooks", "_forward_hooks", "_backward_pre_hooks", "_backward_hooks")


def _is_unchanged(module: nn.Module) -> bool:
    """No hook, and no method replaced on the instance. A parametrization changes the type."""
    if any(getattr(module, name) or getattr(nn.modules.module, f"_global{name}") for name in _HOOKS):
        return False
    return not any(map(callable, vars(module).values()))


def _has_plain_weights(layer: nn.Module) -> bool:
    """Its weight and bias are its only parameters, and both train or neither does."""
    used = [each for name in ("weight", "bias") if (each := getattr(layer, name, None)) is not None]
    return (
        list(map(id, used)) == list(map(id, layer.parameters()))
        and all(type(each) is nn.Parameter and not each._backward_hooks for each in used)
        and len({each.requires_grad for each in used}) < 2
    )


def _rank_after(layer: Any, rank: int) -> int | None:
    """The number of axes of the layer's output, or None unless the first is still the batch axis, untouched."""
    kind = type(layer)
    if kind is nn.Flatten:
        first, last = layer.start_dim % rank, layer.end_dim % rank
        return rank - (last - first) if 0 < first <= last else None
    if kind is nn.Unflatten:
        return rank + len(layer.unflattened_size) - 1 if layer.dim % rank else None
    if kind in (nn.Conv1d, nn.Conv2d):
        # Given one axis fewer, a convolution takes the examples for its channels.
        is_known = rank == len(layer.kernel_size) + 2 and (patches.is_plain(layer) or not layer.weight.requires_grad)
    elif kind is nn.LayerNorm:
        is_known = len(layer.normalized_shape) < rank
    elif kind in _POOLS_2D:
        is_known = rank > 2
    else:
        is_known = kind in (nn.Linear, nn.GroupNorm, *_ACTIVATIONS, *_DROPOUTS, *_POOLS_1D)
    return rank if is_known else None


def _leaves(module: nn.Module) -> Iterator[nn.Module]:
    if type(module) is nn.Sequential:
        for each in module:
            yield from _leaves(each)
    else:
        yield module


def chain_of(model: nn.Module, shape: tuple[int, ...]) -> Chain | None:
    """The model's layers in order, if it is a chain for examples of this shape."""
    layers, rank = list(_leaves(model)), 1 + len(shape)
    for layer in layers:
        if rank < 2 or not (after := _rank_after(layer, rank)) or not _has_plain_weights(layer):
            return None
        rank = after
    # The norm of a shared weight's gradient does not follow from the norms at each of its uses.
    weights = [each for layer in layers for each in layer.parameters() if each.requires_grad]
    is_proved = rank == 2 and len(set(weights)) == len(weights) and all(map(_is_unchanged, model.modules()))
    return layers if is_proved else None
