"""Rows of numbers, gaps and categories as a model's inputs."""

import hashlib
import math

import numpy as np
import torch
from torch import Tensor, nn

from fedchain.aggregation.checkpoint import Card, Scaling
from fedchain.data.examples import Examples
from fedchain.data.identifiers import FEWEST_PATIENTS, common_words
from fedchain.data.naming import count_patients
from fedchain.data.schema import name_key
from fedchain.tensors import Array

_MOST_SPREADS = 5
# For a column's categories that no validation set has shown: beside a vocabulary, and in place of one.
_FEW_SIGNS, _MANY_SIGNS = 4, 16
_PRIME = 1_000_003


def scaling_of(rows: Tensor) -> Scaling:
    """Gaps do not count."""
    mean = rows.double().nanmean(0).nan_to_num()
    spread = (rows - mean).square().nanmean(0).sqrt()
    return Scaling(mean=mean.tolist(), spread=torch.where(spread > 1e-30, spread, 1).tolist())


class Standardise(nn.Module):
    def __init__(self, scaling: Scaling) -> None:
        super().__init__()
        self._mean, self._spread = torch.tensor(scaling.mean), torch.tensor(scaling.spread)

    def forward(self, rows: Tensor) -> Tensor:
        """A gap counts as the mean."""
        return torch.where(rows.isnan(), 0, (rows - self._mean) / self._spread).clip(-_MOST_SPREADS, _MOST_SPREADS)


def _indexes(places: list[int]) -> Tensor:
    return torch.tensor(places, dtype=torch.int64)


class TableFeatures(nn.Module):
    def __init__(self, card: Card) -> None:
        super().__init__()
        places = {name: place for place, name in enumerate(card.data.columns)}
        categories = [places[name] for name in card.data.categories]
        words = [(places[name], code) for name, known in card.vocabulary.items() for code in known.values()]
        self._numbers = _indexes(sorted(set(range(card.data.shape[0])) - set(categories)))
        self._flagged, self._categories = _indexes([places[name] for name in card.flagged]), _indexes(categories)
        self._word_places, self._codes = (
            _indexes([place for place, _ in words]),
            torch.tensor([code for _, code in words]),
        )
        self._owners = (self._word_places[:, None] == self._categories).float()
        self._standardise = card.scaling and Standardise(card.scaling)
        digest = hashlib.shake_256(b"fedchain.io/categories").digest(4 * (_FEW_SIGNS if card.scaling else _MANY_SIGNS))
        self._factors = torch.from_numpy(np.frombuffer(digest, "<u4").astype(np.int64) % _PRIME)

    def _known(self, rows: Tensor) -> Tensor:
        return (rows[:, self._word_places] == self._codes).float()

    def expanded(self, rows: Tensor) -> Tensor:
        """The numbers, a flag for each column that has had gaps, and one for each known category."""
        parts = [
            *([rows[:, self._numbers]] if len(self._numbers) else []),
            *([rows[:, self._flagged].isnan().float()] if len(self._flagged) else []),
            *([self._known(rows)] if len(self._codes) else []),
        ]
        return torch.cat(parts, 1) if parts else rows[:, :0]

    def _signs(self, rows: Tensor) -> Tensor:
        """A category that is in no vocabulary is told from others by signs that follow from its value alone."""
        values = rows[:, self._categories]
        is_new = ~values.isnan()
        if len(self._codes):
            is_new = is_new & (self._known(rows) @ self._owners == 0)
        whole = (torch.where(is_new, values, 0) * 2.0**-78).long()
        mixed = (whole % _PRIME + 1)[:, :, None] * self._factors % _PRIME
        return ((mixed * mixed % _PRIME % 2 - 0.5) * is_new[:, :, None]).flatten(1)

    def forward(self, rows: Tensor) -> Tensor:
        expanded = self.expanded(rows)
        if self._standardise:
            parts = [self._standardise(expanded)]
        else:
            # With no validation set there is no public scale. Waves in the logarithm respond alike at every magnitude.
            phase = 2 * (expanded.abs() + 1e-6).log()
            parts = [torch.where(expanded.isnan(), 0, each) for each in (expanded.tanh(), phase.sin(), phase.cos())]
        return torch.cat([*parts, *([self._signs(rows)] if len(self._categories) else [])], 1)


def _discreet(scaling: Scaling, rows: Tensor, records: Array) -> Scaling:
    """Where only a few patients differ from the rest, a mean and a spread would give their values away."""
    means, spreads = list(scaling.mean), list(scaling.spread)
    for place, column in enumerate(rows.T.numpy()):
        known = ~np.isnan(column)
        if not known.any():
            continue
        usual = np.quantile(column[known], 0.5, method="lower")
        if count_patients(records[known & (column != usual)]) < FEWEST_PATIENTS:
            is_common = count_patients(records[column == usual]) >= FEWEST_PATIENTS
            means[place] = float(usual) if is_common else 0
            farthest = float(np.abs(column[known] - means[place]).max())
            spreads[place] = 10.0 ** round(math.log10(farthest)) if farthest > 1e-30 else 1
    return Scaling(mean=means, spread=spreads)


def fitted(card: Card, validation: Examples) -> Card:
    """With the categories, the gaps and the scales that the validation set shows."""
    rows = torch.from_numpy(validation.inputs[:])
    words = {name_key(name): each for name, each in common_words(validation).items()}
    has_gaps = rows.isnan().any(0).tolist()
    flagged = [name for name, gaps in zip(card.data.columns, has_gaps, strict=False) if gaps]
    vocabulary = {name: words.get(name_key(name), {}) for name in card.data.categories}
    card = card.model_copy(update={"vocabulary": vocabulary, "flagged": flagged})
    expanded = TableFeatures(card).expanded(rows)
    return card.model_copy(update={"scaling": _discreet(scaling_of(expanded), expanded, validation.records)})


def anonymised(card: Card, validation: Examples) -> Card:
    """A fitted card without the values that only a few patients have. Their inputs stay, and nothing sets them."""
    common = {name_key(name): words for name, words in common_words(validation).items()}
    assert card.scaling
    scaling = _discreet(
        card.scaling, TableFeatures(card).expanded(torch.from_numpy(validation.inputs[:])), validation.records
    )
    vocabulary = {
        name: dict(
            each if each[0] in common[name_key(name)] else (f"(withheld {place})", -1.0)
            for place, each in enumerate(words.items())
        )
        for name, words in card.vocabulary.items()
    }
    return card.model_copy(update={"vocabulary": vocabulary, "scaling": scaling})
