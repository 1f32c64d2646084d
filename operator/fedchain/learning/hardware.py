"""Where a model runs."""

from functools import cache

import torch


@cache
def device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def is_quick_in_bfloat16() -> bool:
    return device().type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))
