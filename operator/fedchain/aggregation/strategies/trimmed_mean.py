"""Each weight's mean over the hospitals, without its highest and lowest values (Yin et al., 2018)."""

from collections.abc import Iterator

import numpy as np

from fedchain.aggregation.strategies.base import Strategy, Updates
from fedchain.tensors import Array


class TrimmedMean(Strategy):
    needs_single_updates = True

    def combine(self, updates: Updates) -> Iterator[Array]:
        count = len(updates.weights)
        cut = int(count * (self.settings.trim or 0.3) + 1e-9)
        return (np.sort(span, axis=0)[cut : count - cut].mean(0) for span in updates.spans())
