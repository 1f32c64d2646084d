"""Matrix products, by the quickest kernel that torch has for the device."""

import torch
from torch import Tensor

# Below this many multiplications, setting oneDNN up costs more than it saves.
_WORTH_IT = 1 << 21
_HAS_ONEDNN = torch.backends.mkldnn.is_available()  # type: ignore[no-untyped-call]


def linear(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`inputs @ weight.T + bias`, outside autograd. On AMD processors oneDNN is twice as fast as MKL."""
    if inputs.is_cpu and inputs.dtype == torch.float32 and len(inputs) * weight.numel() > _WORTH_IT and _HAS_ONEDNN:
        product: Tensor = torch.ops.mkldnn._linear_pointwise(inputs, weight, bias, "none", [], "")
        return product
    return torch.nn.functional.linear(inputs, weight, bias)
