"""timm's pretrained models."""

import copy
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import Any, cast

import numpy as np
import safetensors
import torch
from torch import Tensor, nn

from fedchain.aggregation.checkpoint import Card
from fedchain.api.task import ModelSpec
from fedchain.blob import Blob
from fedchain.data.cache import key_of
from fedchain.data.rows import Rows, RowSpool, spans
from fedchain.errors import FedChainError, listing
from fedchain.learning.features import shades
from fedchain.learning.frozen import Frozen
from fedchain.learning.hardware import device, is_quick_in_bfloat16
from fedchain.processors import CORES
from fedchain.tensors import Array

# Raise it when the same weights would give a picture other features.
_POOLING = 1


def _timm() -> Any:
    import timm

    return timm


def _require_whole(name: str, file: Path) -> None:
    """timm would leave a layer that the file lacks as it was made, at random."""
    with torch.device("meta"), safetensors.safe_open(file, "pt") as stored:
        odd = _timm().create_model(name).state_dict().keys() ^ set(stored.keys())
    if odd := {each for each in odd if not each.endswith("num_batches_tracked")}:
        raise ValueError(f"the file and the model differ in {listing(sorted(odd), most=3)}")


def _create(model: ModelSpec, is_pretrained: bool, weights: Blob | None, **options: object) -> Any:
    timm = _timm()
    try:
        settings = timm.get_pretrained_cfg(model.name) if timm.is_model(model.name) else None
    except RuntimeError:
        settings = None
    if not settings:
        raise FedChainError(f"the model {model.name} is not built in, not installed here, and not one of timm's")
    options |= {"img_size": model.side} if settings.fixed_input_size else {}
    with tempfile.TemporaryDirectory() as folder:
        if weights:
            # The suffix keeps timm from unpickling it.
            (file := Path(folder, "model.safetensors")).write_bytes(weights.read())
            options["pretrained_cfg_overlay"] = {"file": str(file), "custom_load": False}
        try:
            if weights:
                _require_whole(model.name, file)
            return timm.create_model(model.name, pretrained=is_pretrained, **options)
        except Exception as error:
            # From timm, safetensors, the hub's client or its HTTP library.
            advice = "model.weights must hold them" if weights else "put its model.safetensors in model.weights"
            raise FedChainError(f"cannot load the weights of {model.name} ({str(error)[:300]}); {advice}") from None


class _Normalised(nn.Module):
    def __init__(self, body: Any) -> None:
        super().__init__()
        self.body = body
        mean, spread = (torch.tensor(body.pretrained_cfg[name]).view(-1, 1, 1) for name in ("mean", "std"))
        self.register_buffer("middle", 2 * mean - 1)
        self.register_buffer("spread", 2 * spread)

    def forward(self, pictures: Tensor) -> Any:
        return self.body((pictures - self.get_buffer("middle")) / self.get_buffer("spread"))


class Pooled(_Normalised):
    """The mean of the last stage but one. The last is tuned to ImageNet's classes, and says less of an X-ray."""

    def __init__(self, model: ModelSpec, is_pretrained: bool = False, weights: Blob | None = None) -> None:
        super().__init__(_create(model, is_pretrained, weights, features_only=True, out_indices=[-2]))
        self.width: int = self.body.feature_info.channels()[0]
        self.requires_grad_(False).eval()

    def forward(self, pictures: Tensor) -> Tensor:
        maps: Tensor = super().forward(shades(pictures).to(self.get_buffer("middle").dtype))[0]
        return maps.float().mean((1, 2) if getattr(self.body, "output_fmt", None) == "NHWC" else (2, 3))


def classifier(card: Card, is_pretrained: bool = False, weights: Blob | None = None) -> nn.Module:
    body = _create(card.model, is_pretrained, weights, num_classes=len(card.data.classes))
    for parameter in body.get_classifier().parameters():
        nn.init.zeros_(parameter)
    if card.model.train == "LastBlocks":
        stages = _timm().models.group_parameters(body, body.group_matcher(coarse=True))
        # The last group is the classifier's.
        learning = {name for key in sorted(stages)[-1 - (card.model.blocks or 1) :] for name in stages[key]}
        for name, parameter in body.named_parameters():
            parameter.requires_grad_(name in learning)
    return _Normalised(body)


@torch.no_grad()
def _folded(model: Pooled, side: int) -> Pooled:
    """With each BatchNorm folded into the convolution before it, if that gives the same features.

    Tracing would say for sure what follows what, but it upsets every model that another thread is running.
    """
    folded = copy.deepcopy(model)
    for parent in list(folded.modules()):
        for (first, convolution), (second, norm) in pairwise(list(parent.named_children())):
            if (type(convolution), type(norm)) == (
                nn.Conv2d,
                nn.BatchNorm2d,
            ) and convolution.out_channels == norm.num_features:
                setattr(
                    parent, first, nn.utils.fuse_conv_bn_eval(cast(nn.Conv2d, convolution), cast(nn.BatchNorm2d, norm))
                )
                setattr(parent, second, nn.Identity())
    picture = torch.from_numpy(np.random.default_rng(0).integers(256, size=(1, side, side, 3), dtype=np.uint8))
    expected = model(picture)
    return folded if (folded(picture) - expected).norm() <= 1e-4 * expected.norm() else model


class Embedder:
    """A frozen backbone's features, which are worked out once for each picture."""

    def __init__(self, card: Card, frozen: Frozen) -> None:
        self._card, self._frozen, self._building = card, frozen, threading.Lock()
        self._quick = cache(self._quickened)

    def backbone(self) -> Pooled:
        self._frozen.load_into(built := Pooled(self._card.model))
        return built

    def _quickened(self, precision: torch.dtype) -> nn.Module:
        built = _folded(self.backbone(), self._card.model.side)
        return built.to(device(), precision, memory_format=torch.channels_last)  # type: ignore[call-overload, no-any-return]

    def _batch(self, pictures: Array, precision: torch.dtype) -> Array:
        kept, terms = self._frozen.cache, f"features/{_POOLING}/{self._card.model.name}/{self._card.frozen}/{precision}"
        keys = [key_of(terms, each.tobytes()) for each in pictures]
        found = list(map(kept.get, keys))
        if lacking := [place for place, each in enumerate(found) if not each]:
            with self._building:
                backbone = self._quick(precision)
            with torch.no_grad():
                made = backbone(torch.from_numpy(pictures[lacking]).to(device())).cpu().numpy()
            for place, row in zip(lacking, made, strict=True):
                found[place] = row.tobytes()
                kept.put(keys[place], row.tobytes())
        return np.frombuffer(b"".join(filter(None, found)), np.float32).reshape(len(pictures), -1)

    def __call__(self, pictures: Rows, is_rough: bool = False) -> Rows:
        """Rough features are within about 2%, which training does not notice, and can take half the time."""
        spool, step = RowSpool(self._frozen.cache.folder), 4 if device().type == "cpu" else 64
        spool.add(np.empty((0, self._card.embedding or 0)))
        precision = torch.bfloat16 if is_rough and is_quick_in_bfloat16() else torch.float32
        with ThreadPoolExecutor(CORES) as pool:
            for block in pool.map(lambda span: self._batch(pictures[span], precision), spans(len(pictures), step)):
                spool.add(block)
        return spool.finish()
