"""Multi-Krum (Blanchard et al., 2017): the weighted mean of the updates that lie closest to their neighbours."""

from collections.abc import Iterator

import numpy as np

from fedchain.aggregation.strategies.base import Strategy, Updates
from fedchain.tensors import Array


class MultiKrum(Strategy):
    needs_single_updates = True

    def combine(self, updates: Updates) -> Iterator[Array]:
        count = len(updates.weights)
        most = max(0, (count - 3) // 2)
        faulty = most if self.settings.faulty is None else min(self.settings.faulty, most)
        products = sum((span @ span.T for span in updates.spans()), np.zeros((count, count)))
        distances = products.diagonal()[:, None] + products.diagonal() - 2 * products
        # Each row's first is its distance to itself.
        scores = np.sort(distances, axis=1)[:, 1 : count - faulty - 1].sum(1)
        kept = np.sort(np.argsort(scores, kind="stable")[: count - faulty])
        return (np.average(span[kept], axis=0, weights=updates.weights[kept]) for span in updates.spans())
