"""FedYogi (Reddi et al., 2021): as Adam, but the second moment changes by a step that does not depend on its size."""

import numpy as np

from fedchain.aggregation.strategies.fedopt import FedOpt
from fedchain.tensors import Array


class FedYogi(FedOpt):
    def _second_moment(self, earlier: Array, squares: Array) -> Array:
        return np.asarray(earlier - self._forgetting * squares * np.sign(earlier - squares))
