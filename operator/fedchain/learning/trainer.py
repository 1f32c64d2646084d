"""A hospital's local steps: SGD on Poisson batches of groups, with clipping and noise when private."""

from dataclasses import dataclass

import numpy as np
import torch

from fedchain.aggregation.checkpoint import Card
from fedchain.data.examples import Examples
from fedchain.learning import clipping
from fedchain.learning.network import Network
from fedchain.learning.recipe import Recipe
from fedchain.tensors import Array


class Groups:
    """The units that are sampled and clipped whole: patients, or single examples."""

    def __init__(self, group_of_row: Array) -> None:
        self._rows = np.argsort(group_of_row, kind="stable")
        _, self._starts, self._sizes = np.unique(group_of_row[self._rows], return_index=True, return_counts=True)

    def __len__(self) -> int:
        return len(self._sizes)

    def rows(self, chosen: Array) -> tuple[Array, Array | None]:
        """The chosen groups' rows, group after group, and their sizes unless every group is one row."""
        if len(self._sizes) == len(self._rows):
            return self._rows[chosen], None
        sizes = self._sizes[chosen]
        shifts = np.repeat(self._starts[chosen] - (np.cumsum(sizes) - sizes), sizes)
        return self._rows[np.arange(len(shifts)) + shifts], sizes


@dataclass(frozen=True)
class Sampling:
    groups: Groups
    eligible: Array
    """The groups that are not held out."""
    rate: float
    expected_batch: float
    """From public counts alone: dividing by the real size of a batch would give it away."""


class Trainer:
    def __init__(self, card: Card, examples: Examples, sampling: Sampling, recipe: Recipe) -> None:
        self.network = Network(card)
        clipping.require_supported(self.network.layers)
        self._features = self.network.features(examples.inputs)
        self._labels = torch.from_numpy(examples.labels).to(self.network.device)
        self._sampling, self._recipe = sampling, recipe

    def train(
        self, weights: Array, learning_rate: float, noise_multiplier: float | None, random: np.random.Generator
    ) -> Array:
        """Take one round's steps from the weights, and return how far they moved."""
        self.network.load(weights)
        for _ in range(self._recipe.local_steps):
            gradient = self.noisy_gradient(noise_multiplier, random)
            self.network.weights.sub_(gradient, alpha=learning_rate / self._sampling.expected_batch)
        return np.asarray(self.network.weights.cpu().numpy() - weights)

    def noisy_gradient(self, noise_multiplier: float | None, random: np.random.Generator) -> torch.Tensor:
        sampling, device = self._sampling, self.network.device
        rows, sizes = sampling.groups.rows(sampling.eligible[random.random(len(sampling.eligible)) < sampling.rate])
        batch = torch.from_numpy(rows).to(device)
        inputs, labels = self._features.index_select(0, batch), self._labels[batch]
        if noise_multiplier is None:
            return clipping.gradient_sum(self.network.layers, inputs, labels)
        bound = self._recipe.clip_norm
        group_sizes = None if sizes is None else torch.from_numpy(sizes).to(device)
        total = clipping.clipped_sum(self.network.layers, inputs, labels, group_sizes, bound)
        noise = random.standard_normal(len(total)) * (noise_multiplier * bound)
        return (total + torch.from_numpy(noise).to(device)).float()
