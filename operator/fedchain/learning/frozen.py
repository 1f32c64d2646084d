"""The part of a model that never trains. It is stored once, and each party fetches it once."""

from dataclasses import dataclass

import safetensors.torch
from torch import nn

from fedchain.blob import Blob
from fedchain.data.cache import Cache
from fedchain.errors import FedChainError


def trained(model: nn.Module) -> dict[str, nn.Parameter]:
    return {name: each for name, each in model.named_parameters() if each.requires_grad}


def _rest(model: nn.Module) -> list[str]:
    learning = set(trained(model).values())
    return [name for name, each in model.state_dict(keep_vars=True).items() if each not in learning]


def frozen_part(model: nn.Module) -> Blob | None:
    state = model.state_dict()
    rest = {name: state[name].cpu().contiguous().clone() for name in _rest(model)}
    return Blob(safetensors.torch.save(rest)) if rest else None


@dataclass(frozen=True)
class Frozen:
    content: Blob | None = None
    cache: Cache = Cache()  # noqa: RUF009
    """For what it makes of pictures."""

    def load_into(self, model: nn.Module) -> None:
        stored, own = safetensors.torch.load(self.content.read()) if self.content else {}, model.state_dict()
        if {name: each.shape for name, each in stored.items()} != {name: own[name].shape for name in _rest(model)}:
            raise FedChainError("the frozen weights do not fit the model that is installed here")
        model.load_state_dict(stored, strict=False)


NOTHING = Frozen()
