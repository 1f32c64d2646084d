"""A hospital's local steps: SGD on Poisson batches of groups, with clipping and noise when private."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from typing import Self

import numpy as np
import torch
from torch import nn

from fedchain.aggregation.checkpoint import Card, Checkpoint
from fedchain.aggregation.strategies.base import Pace, Strategy
from fedchain.api.privacy import Privacy
from fedchain.data.examples import Examples
from fedchain.data.schema import NO_CLASS
from fedchain.learning.catalogue import family_of
from fedchain.learning.clipping import Gradients
from fedchain.learning.frozen import NOTHING, Frozen
from fedchain.learning.hardware import device
from fedchain.learning.models import has_running_statistics
from fedchain.learning.network import Features, Network
from fedchain.learning.noise import Noise
from fedchain.learning.recipe import Recipe
from fedchain.learning.soundness import require_separable, require_trainable
from fedchain.tensors import Array

_ROUND_TO = 32


class Groups:
    """The units that are sampled and clipped whole: patients, or single examples."""

    def __init__(self, group_of_row: Array) -> None:
        self._rows = np.argsort(group_of_row, kind="stable")
        _, self._starts, self._sizes = np.unique(group_of_row[self._rows], return_index=True, return_counts=True)

    def __len__(self) -> int:
        return len(self._sizes)

    def pieces(self, chosen: Array, most_rows: int) -> list[Array]:
        """Runs of the chosen groups with about so many rows each. No group is cut."""
        if len(self._sizes) == len(self._rows) and 0 < len(chosen) <= most_rows:
            return [chosen]
        ends = np.cumsum(self._sizes[chosen])
        count = -(-int(ends[-1]) // most_rows) if len(ends) else 0
        if count < 2:
            return [chosen] * count
        return [
            each
            for each in np.split(chosen, np.searchsorted(ends, np.arange(1, count) * ends[-1] / count, "right"))
            if len(each)
        ]

    def rows(self, chosen: Array) -> tuple[Array, Array | None]:
        """The chosen groups' rows, group after group, and their sizes unless every group is one row."""
        if len(self._sizes) == len(self._rows):
            return self._rows[chosen], None
        sizes = self._sizes[chosen]
        shifts = np.repeat(self._starts[chosen] - (np.cumsum(sizes) - sizes), sizes)
        return self._rows[np.arange(len(shifts)) + shifts], sizes


def groups_of(records: Array, privacy: Privacy) -> Groups:
    return Groups(records if privacy.enabled and privacy.unit == "Patient" else np.arange(len(records)))


@dataclass(frozen=True)
class Prepared:
    """Examples as a model takes them."""

    features: Features
    labels: torch.Tensor
    records: Array
    frozen: Frozen = NOTHING

    @classmethod
    def of(cls, card: Card, examples: Examples, frozen: Frozen = NOTHING) -> Self:
        labels = torch.from_numpy(examples.labels).to(device())
        return cls(Network(card, frozen).features(examples.inputs, is_rough=True), labels, examples.records, frozen)

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """No patient is in two of them."""
        firsts = np.cumsum([0, *(each.records.max() + 1 for each in parts)])
        records = np.concatenate([each.records + first for each, first in zip(parts, firsts, strict=False)])
        features = torch.cat([torch.as_tensor(each.features[:], device=device()) for each in parts])
        return cls(features, torch.cat([each.labels for each in parts]), records, parts[0].frozen)


@dataclass(frozen=True)
class Sampling:
    groups: Groups
    eligible: Array
    """The groups that are not held out."""
    rate: float
    expected_batch: float
    """From public counts alone: dividing by the real size of a batch would give it away."""

    @classmethod
    def of(cls, groups: Groups, recipe: Recipe, held_out: Array | None = None, chance: float = 0) -> Self:
        """`held_out` marks the groups that coins of this chance kept from training."""
        rate = recipe.sample_rate(len(groups))
        eligible = np.arange(len(groups)) if held_out is None else np.flatnonzero(~held_out)
        return cls(groups, eligible, rate, rate * len(groups) * (1 - chance))

    def draw(self, random: np.random.Generator) -> Array:
        """Each group with the same chance, whatever the others do: the same as a coin for each, and quicker."""
        count = random.binomial(len(self.eligible), self.rate)
        return np.asarray(self.eligible[random.choice(len(self.eligible), count, replace=False, shuffle=False)])


@contextmanager
def _learning(layers: nn.Module) -> Iterator[None]:
    """Dropout is on, and layers with running statistics keep those that prediction uses."""
    for each in layers.modules():
        each.training = not has_running_statistics(each)
    try:
        yield
    finally:
        layers.eval()


class Trainer:
    def __init__(self, card: Card, prepared: Prepared, sampling: Sampling, recipe: Recipe) -> None:
        self.network = network = Network(card, prepared.frozen)
        self._features, self._labels = prepared.features, prepared.labels
        self._batch, self.steps = (
            torch.zeros(1, *prepared.features.shape[1:], device=device()),
            recipe.steps_for(len(sampling.groups)),
        )
        self._sampling, self._recipe = sampling, recipe
        self._is_custom = family_of(card.model) in ("own", "backbone")
        with _learning(network.layers):
            if self._is_custom:
                require_trainable(network.layers, network.shape)
                require_separable(network.layers, network.shape)
            self._gradients = Gradients(network.layers, network.shape, network.rows_at_once)

    def _bound(self, noise_multiplier: float | None) -> float:
        return self._recipe.clip_under((noise_multiplier or 0) / self._sampling.expected_batch)

    @torch.no_grad()
    def train(
        self,
        weights: Array,
        schedule: float,
        noise_multiplier: float | None,
        random: np.random.Generator,
        pull: float = 0,
        correction: Array | None = None,
    ) -> Array:
        """Take one round's steps from the weights, and return how far they moved."""
        network, batch = self.network, self._sampling.expected_batch
        rate = schedule * self._recipe.rate_under((noise_multiplier or 0) * self._bound(noise_multiplier) / batch)
        network.load(weights)
        start = network.weights.clone() if pull else None
        shift = None if correction is None else torch.from_numpy(correction / self.steps).to(network.device)
        for gradient in islice(self.noisy_gradients(noise_multiplier, random), self.steps):
            if start is not None:
                network.weights.lerp_(start, min(1, rate * pull))
            network.weights.sub_(gradient, alpha=rate / batch)
            if shift is not None:
                network.weights.add_(shift)
        return np.asarray(network.weights.cpu().numpy() - weights)

    def round(
        self,
        strategy: Strategy,
        checkpoint: Checkpoint,
        memory: Array | None,
        pace: Pace,
        noise_multiplier: float | None,
        random: np.random.Generator,
    ) -> tuple[Array, Array | None]:
        """The update, and what the strategy would have the hospital remember."""
        correction = strategy.correction(checkpoint, memory, pace)
        if self._is_custom:
            # For dropout.
            torch.manual_seed(random.integers(1 << 32))
        with _learning(self.network.layers):
            moved = self.train(checkpoint.weights, pace.schedule, noise_multiplier, random, strategy.pull, correction)
        return strategy.outgoing(moved, self.steps, pace), strategy.remember(checkpoint, memory, moved, pace)

    def _gather(self, rows: Array, sizes: Array | None) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor | None]:
        # oneDNN compiles a kernel for each new shape, so batches are filled up with rows that teach nothing.
        # Only in a chain are they sure to leave the other rows alone.
        filler = -len(rows) % _ROUND_TO if len(rows) > 2 * _ROUND_TO and self._gradients.is_chain else 0
        filled = np.concatenate([rows, rows[:filler]])
        batch = torch.from_numpy(filled).to(device())
        labels = self._labels.index_select(0, batch)
        if filler:
            labels[len(rows) :] = NO_CLASS
            sizes = None if sizes is None else np.append(sizes, filler)
        if isinstance(self._features, torch.Tensor):
            # Into the same memory each time, as fresh pages cost more than the copy.
            if len(self._batch) < len(batch):
                self._batch = self._features.new_empty(2 * len(batch), *self._features.shape[1:])
            inputs = torch.index_select(self._features, 0, batch, out=self._batch[: len(batch)])
        else:
            inputs = torch.from_numpy(self._features[filled]).to(device())
        return inputs, labels, None if sizes is None else torch.from_numpy(sizes).to(device())

    def noisy_gradients(self, noise_multiplier: float | None, random: np.random.Generator) -> Iterator[torch.Tensor]:
        """Each is a new batch's sum, at the network's weights as they then are. With None, nothing is clipped.

        Each overwrites the one before. Call this with autograd off.
        """
        groups, bound = self._sampling.groups, self._bound(noise_multiplier)
        noise = Noise(random, self.steps) if noise_multiplier else None
        while True:
            total = self._gradients.total.zero_()
            for piece in groups.pieces(self._sampling.draw(random), self.network.rows_at_once):
                inputs, labels, sizes = self._gather(*groups.rows(piece))
                if noise_multiplier is None:
                    self._gradients.add_plain(inputs, labels)
                else:
                    self._gradients.add_clipped(inputs, labels, sizes, bound)
            yield noise.add_to(total, noise_multiplier * bound) if noise and noise_multiplier else total
