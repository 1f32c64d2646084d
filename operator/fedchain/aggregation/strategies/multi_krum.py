"""Multi-Krum (Blanchard et al., 2017): the weighted mean of the updates that lie closest to their neighbours."""

from collections.abc import Iterator

import numpy as np

from fedchain.aggregation.strategies.robust import Updates
from fedchain.api.task import StrategySpec
from fedchain.tensors import Array


def combine(updates: Updates, settings: StrategySpec) -> Iterator[Array]:
    count = len(updates.examples)
    most = max(0, (count - 3) // 2)
    faulty = most if settings.faulty is None else min(settings.faulty, most)
    products = sum((span @ span.T for span in updates.spans()), np.zeros((count, count)))
    distances = products.diagonal()[:, None] + products.diagonal() - 2 * products
    # Each row's first is its distance to itself.
    scores = np.sort(distances, axis=1)[:, 1 : count - faulty - 1].sum(1)
    kept = np.sort(np.argsort(scores, kind="stable")[: count - faulty])
    return (np.average(span[kept], axis=0, weights=updates.examples[kept]) for span in updates.spans())
