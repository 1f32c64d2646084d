"""Each weight's median over the hospitals (Yin et al., 2018)."""

from collections.abc import Iterator

import numpy as np

from fedchain.aggregation.strategies.robust import Updates
from fedchain.api.task import StrategySpec
from fedchain.tensors import Array


def combine(updates: Updates, settings: StrategySpec) -> Iterator[Array]:
    return (np.median(span, axis=0) for span in updates.spans())
