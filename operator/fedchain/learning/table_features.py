"""Rows of numbers, gaps and categories as a model's inputs."""

import hashlib
import math
from itertools import accumulate

import numpy as np
import torch
from torch import Tensor, nn

from fedchain.aggregation.checkpoint import Card, Scaling
from fedchain.data.examples import Examples
from fedchain.data.identifiers import FEWEST_PATIENTS, common_words
from fedchain.data.naming import count_patients
from fedchain.data.ranges import are_wild
from fedchain.data.schema import name_key
from fedchain.tensors import Array

_MOST_SPREADS = 5
# For a column's categories that no validation set has shown: beside a vocabulary, and in place of one.
_FEW_SIGNS, _MANY_SIGNS = 4, 16
# For every column where there is no validation set; and for the few that one lacks, which can afford finer waves.
_ONE_WAVE, _FINE_WAVES = (2,), (1, 3, 9, 27)
_PRIME = 1_000_003


def scaling_of(rows: Tensor) -> Scaling:
    mean = rows.double().mean(0)
    spread = (rows - mean).square().mean(0).sqrt()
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


def _scale_free(numbers: Tensor, frequencies: tuple[int, ...]) -> list[Tensor]:
    """For numbers with no public scale. Waves in the logarithm respond alike at every magnitude."""
    size = (numbers.abs() + 1e-6).log()
    waves = (wave(frequency * size) for frequency in frequencies for wave in (torch.sin, torch.cos))
    return [torch.where(numbers.isnan(), 0, each) for each in (numbers.tanh(), *waves)]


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
        ends = dict(zip(card.vocabulary, accumulate(map(len, card.vocabulary.values())), strict=True))
        self._ends = _indexes([ends.get(name, 0) for name in card.data.categories])
        self._starts = self._ends - _indexes([len(card.vocabulary.get(name, ())) for name in card.data.categories])
        self._standardise = None
        if card.scaling:
            # A spread of zero says that the validation set showed too little of a column to scale it by.
            mean, spread = torch.tensor([card.scaling.mean, card.scaling.spread], dtype=torch.float64)
            self._scaled, self._unscaled = spread.nonzero()[:, 0], (spread == 0).nonzero()[:, 0]
            self._standardise = Standardise(
                Scaling(mean=mean[self._scaled].tolist(), spread=spread[self._scaled].tolist())
            )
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
            # A column's words lie together, so it has none of them where the running count stays level.
            counts = nn.functional.pad(self._known(rows).cumsum(1), (1, 0))
            is_new = is_new & (counts[:, self._ends] == counts[:, self._starts])
        whole = (torch.where(is_new, values, 0) * 2.0**-78).long()
        mixed = (whole % _PRIME + 1)[:, :, None] * self._factors % _PRIME
        return ((mixed * mixed % _PRIME % 2 - 0.5) * is_new[:, :, None]).flatten(1)

    def forward(self, rows: Tensor) -> Tensor:
        expanded = self.expanded(rows)
        if not self._standardise:
            parts = _scale_free(expanded, _ONE_WAVE)
        elif len(self._unscaled):
            scaled = [self._standardise(expanded[:, self._scaled])] if len(self._scaled) else []
            parts = [*scaled, *_scale_free(expanded[:, self._unscaled], _FINE_WAVES)]
        else:
            parts = [self._standardise(expanded)]
        return torch.cat([*parts, *([self._signs(rows)] if len(self._categories) else [])], 1)


def _few_differ(values: Array, records: Array) -> bool:
    """If so, a mean and a spread would give those patients' values away."""
    values, records = values[known := ~np.isnan(values)], records[known]
    differ = values != np.quantile(values, 0.5, method="lower") if len(values) else known[:0]
    return count_patients(records[differ]) < FEWEST_PATIENTS


def _scale(column: Array, records: Array) -> tuple[float, float]:
    """The mean and the spread, without gaps and wild values. A spread of zero is for too few values to tell."""
    values, records = column[known := ~np.isnan(column)].astype(np.float64), records[known]
    values, records = values[is_usual := ~are_wild(values)], records[is_usual]
    if not _few_differ(values, records):
        return float(values.mean()), max(float(values.std()), 1e-30)
    usual = float(np.quantile(values, 0.5, method="lower")) if len(values) else 0
    if count_patients(records[values == usual]) < FEWEST_PATIENTS:
        return 0, 0
    farthest = min(float(np.abs(values - usual).max()), max(1, abs(usual)))
    return usual, 10.0 ** round(math.log10(farthest)) if farthest > 1e-30 else 1


def _inputs(card: Card, validation: Examples) -> Array:
    """A row for each of the model's inputs, before scaling."""
    return np.ascontiguousarray(TableFeatures(card).expanded(torch.from_numpy(validation.inputs[:])).numpy().T)


def fitted(card: Card, validation: Examples) -> Card:
    """With the categories, the gaps and the scales that the validation set shows."""
    words = {name_key(name): each for name, each in common_words(validation).items()}
    is_gap = np.isnan(validation.inputs[:])
    # A column that is empty here has inputs that tell a gap from a value already.
    has_gaps = np.asarray(is_gap.any(0) & ~is_gap.all(0))
    flagged = [name for name, gaps in zip(card.data.columns, has_gaps, strict=False) if gaps]
    vocabulary = {name: words.get(name_key(name), {}) for name in card.data.categories}
    card = card.model_copy(update={"vocabulary": vocabulary, "flagged": flagged})
    scales = [_scale(column, validation.records) for column in _inputs(card, validation)]
    scaling = Scaling(mean=[mean for mean, _ in scales], spread=[spread for _, spread in scales])
    return card.model_copy(update={"scaling": scaling})


def anonymised(card: Card, validation: Examples) -> Card:
    """A fitted card without the values that only a few patients have. Their inputs stay, and nothing sets them."""
    common = {name_key(name): words for name, words in common_words(validation).items()}
    assert card.scaling
    means, spreads = list(card.scaling.mean), list(card.scaling.spread)
    for place, column in enumerate(_inputs(card, validation)):
        if _few_differ(column, validation.records):
            means[place], spread = _scale(column, validation.records)
            spreads[place] = spread or 10.0 ** round(math.log10(max(abs(card.scaling.mean[place]), spreads[place])))
    scaling = Scaling(mean=means, spread=spreads)
    vocabulary = {
        name: dict(
            each if each[0] in common[name_key(name)] else (f"(withheld {place})", -1.0)
            for place, each in enumerate(words.items())
        )
        for name, words in card.vocabulary.items()
    }
    return card.model_copy(update={"vocabulary": vocabulary, "scaling": scaling})
