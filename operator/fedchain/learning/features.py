"""Fixed maps from an example to a model's inputs. Each uses the example alone, or what the validation set gave.

Under privacy every trained weight costs noise, so the work that needs no training is done here. A stored model
depends on these maps: changing one needs a new format version. They are in torch, so that an export includes them.
"""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from fedchain.aggregation.checkpoint import Card
from fedchain.data import beats
from fedchain.learning.catalogue import family_of
from fedchain.learning.heartbeat_features import LENGTH, annotated_beat, beat_in_context, padded_beat, timing
from fedchain.learning.table_features import Standardise, TableFeatures


class _Map(nn.Module):
    def __init__(self, function: Callable[[Tensor], Tensor]) -> None:
        super().__init__()
        self.forward = function


def _channels(inputs: Tensor) -> Tensor:
    """The signal and, beside each of its samples, a WFDB beat's two gaps."""
    window = inputs[:, beats.WINDOW]
    return 2 * torch.stack([window, *(each.expand_as(window) for each in timing(inputs))], 1)


def _samples(inputs: Tensor) -> Tensor:
    return 4 * inputs[:, None] - 1


def shades(pictures: Tensor) -> Tensor:
    """By channel, from -1 to 1."""
    return pictures.permute(0, 3, 1, 2).float() / 127.5 - 1


def _one_length(rows: Tensor) -> Tensor:
    return LENGTH * nn.functional.normalize(rows - rows.mean(1, keepdim=True), dim=1)


def feature_map(card: Card) -> nn.Module:
    """For a `head`, it starts from the backbone's features."""
    family, kind = family_of(card.model), card.data.format
    if family == "head":
        return nn.Sequential(*([Standardise(card.scaling)] if card.scaling else []), _Map(_one_length))
    if family == "ecg" and card.data.beat_form == "InContext":
        return _Map(beat_in_context)
    if family == "ecg":
        return _Map(annotated_beat if kind == "WFDB" else padded_beat)
    if kind == "Images":
        return nn.Sequential(_Map(shades), nn.Flatten() if family in ("linear", "mlp") else nn.Identity())
    if card.data.is_ecg and family in ("cnn", "own"):
        return _Map(_channels if kind == "WFDB" else _samples)
    return TableFeatures(card)
