"""Matrix products, by the quickest kernel that torch has for the device. None of them is for autograd."""

from typing import cast

import torch
from torch import Tensor

# Below this many multiplications, setting oneDNN up costs more than it saves.
_WORTH_IT = 1 << 20
_NARROW = 8
_HAS_ONEDNN = torch.backends.mkldnn.is_available()  # type: ignore[no-untyped-call]


def linear(left: Tensor, right: Tensor, bias: Tensor | None = None) -> Tensor:
    """`left @ right.T + bias`, for matrices. On AMD processors oneDNN is twice as fast as MKL."""
    if len(right) < _NARROW <= len(left):
        # The kernels work along the result's rows, so a narrow one is made on its side. Sums over it gain too.
        product = linear(right, left)
        return (product if bias is None else product.add_(bias[:, None])).T
    if len(left) * right.numel() > _WORTH_IT and left.is_cpu and left.dtype == torch.float32 and _HAS_ONEDNN:
        return cast(Tensor, torch.ops.mkldnn._linear_pointwise(left, right, bias, "none", [], ""))
    return torch.nn.functional.linear(left, right, bias)
