"""Fixed maps from an example to a model's inputs. Each uses the example alone, or the validation set's scaling."""

import numpy as np

from fedchain.aggregation.checkpoint import Card
from fedchain.tensors import Array


def features(card: Card, inputs: Array) -> Array:
    if card.scaling:
        return ((inputs - np.float32(card.scaling.mean)) / np.float32(card.scaling.spread)).clip(-5, 5)
    return inputs
