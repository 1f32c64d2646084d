"""Each weight's median over the hospitals (Yin et al., 2018)."""

from collections.abc import Iterator

import numpy as np

from fedchain.aggregation.strategies.base import Strategy, Updates
from fedchain.tensors import Array


class Median(Strategy):
    needs_single_updates = True

    def combine(self, updates: Updates) -> Iterator[Array]:
        return (np.median(span, axis=0) for span in updates.spans())
