"""A convolution as a linear layer over patches. With the channels last, each patch is a few runs of memory."""

from itertools import product
from typing import Any

from torch import Tensor, nn

Convolution = nn.Conv1d | nn.Conv2d


def is_plain(layer: Convolution) -> bool:
    is_dense = layer.groups == 1 and set(layer.dilation) == {1}
    return is_dense and layer.padding_mode == "zeros" and not isinstance(layer.padding, str)


def _windows(layer: Convolution, padded: Tensor) -> Tensor:
    for axis, (size, step) in enumerate(zip(layer.kernel_size, layer.stride, strict=True), 1):
        padded = padded.unfold(axis, size, step)
    return padded.movedim(1 + len(layer.kernel_size), -1)


def cut(layer: Any, inputs: Tensor) -> Tensor:
    """By example, then each axis of the output, then the patch."""
    padded = inputs.movedim(1, -1)
    if any(layer.padding):
        padded = nn.functional.pad(padded, [0, 0, *(each for each in reversed(layer.padding) for _ in range(2))])
    return _windows(layer, padded.contiguous()).contiguous().flatten(1 + len(layer.kernel_size))


def join(layer: Any, gradient: Tensor, shape: tuple[int, ...]) -> Tensor:
    """From the gradient at the patches to that at an input of this shape."""
    count, channels, *sides = shape
    total = gradient.new_zeros(
        count, *(side + 2 * pad for side, pad in zip(sides, layer.padding, strict=True)), channels
    )
    windows = _windows(layer, total)
    gradient = gradient.reshape(windows.shape)
    # Patches overlap, but no two of them have the same input within one stride's worth of places.
    for starts in product(*(range(0, size, step) for size, step in zip(layer.kernel_size, layer.stride, strict=True))):
        index: Any = (
            ...,
            *(slice(start, start + step) for start, step in zip(starts, layer.stride, strict=True)),
            slice(None),
        )
        windows[index].add_(gradient[index])
    inner: Any = (slice(None), *(slice(pad, pad + side) for side, pad in zip(sides, layer.padding, strict=True)))
    return total[inner].movedim(-1, 1)


def matrix(layer: Any) -> Tensor:
    """The weights, with a row for each output."""
    weight: Tensor = layer.weight
    return weight if weight.ndim == 2 else weight.movedim(1, -1).flatten(1)
