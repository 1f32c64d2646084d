"""Each weight's mean over the hospitals, without its highest and lowest values (Yin et al., 2018)."""

from collections.abc import Iterator

import numpy as np

from fedchain.aggregation.strategies.robust import Updates
from fedchain.api.task import StrategySpec
from fedchain.tensors import Array

DEFAULT_TRIM = 0.3


def combine(updates: Updates, settings: StrategySpec) -> Iterator[Array]:
    count = len(updates.examples)
    cut = int(count * (settings.trim or DEFAULT_TRIM) + 1e-9)
    return (np.sort(span, axis=0)[cut : count - cut].mean(0) for span in updates.spans())
