"""Fixed maps from an example to a model's inputs. Each uses the example alone, or the validation set's scaling.

Under privacy every trained weight costs noise, so the work that needs no training is done here. A stored model
depends on these maps: changing one needs a new format version.
"""

import numpy as np

from fedchain.aggregation.checkpoint import Card
from fedchain.data import beats
from fedchain.learning.heartbeat_features import annotated_beat, padded_beat, timing
from fedchain.tensors import Array

_MOST_SPREADS = 5


def features(card: Card, inputs: Array) -> Array:
    if card.model.name == "ecg":
        mapped = annotated_beat(inputs) if card.data.format == "WFDB" else padded_beat(inputs)
    elif card.model.name == "cnn":
        mapped = _channels(card, inputs)
    elif card.scaling:
        mean, spread = (np.array(each, np.float32) for each in (card.scaling.mean, card.scaling.spread))
        mapped = ((inputs - mean) / spread).clip(-_MOST_SPREADS, _MOST_SPREADS)
    else:
        # With no validation set there is no public scale. Waves in the logarithm respond alike at every magnitude.
        phase = 2 * np.log(np.abs(inputs) + 1e-6)
        mapped = np.hstack([np.tanh(inputs), np.sin(phase), np.cos(phase)])
    return np.ascontiguousarray(mapped, np.float32)


def _channels(card: Card, inputs: Array) -> Array:
    """The signal and, beside each of its samples, a WFDB beat's two gaps."""
    if card.data.format == "Heartbeats":
        return np.asarray(4 * inputs - 1)
    window = inputs[:, beats.WINDOW]
    return np.asarray(2 * np.hstack([window, *(np.broadcast_to(each, window.shape) for each in timing(inputs))]))
