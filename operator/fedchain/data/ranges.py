"""Where each column's values lie in public evaluation data."""

import numpy as np

from fedchain.api.base import Model
from fedchain.data.examples import Examples


class Range(Model):
    missing: float
    """The share of the rows that have no value, to one decimal."""


def ranges_of(public: Examples) -> dict[str, Range]:

    shares = np.isnan(public.inputs[:]).mean(0).round(1).tolist()
    return {name: Range(missing=share) for name, share in zip(public.schema.columns, shares, strict=True)}
