"""Fixed maps from an example to a model's inputs. Each uses the example alone, or the validation set's scaling.

Under privacy every trained weight costs noise, so the work that needs no training is done here. A stored model
depends on these maps: changing one needs a new format version.
"""

import numpy as np
from scipy.special import expit

from fedchain.aggregation.checkpoint import Card
from fedchain.tensors import Array

_MOST_SPREADS = 5


def features(card: Card, inputs: Array) -> Array:
    if card.model.name == "ecg":
        mapped = _annotated_beat(inputs) if card.data.format == "WFDB" else _padded_beat(inputs)
    elif card.scaling:
        mean, spread = (np.array(each, np.float32) for each in (card.scaling.mean, card.scaling.spread))
        mapped = ((inputs - mean) / spread).clip(-_MOST_SPREADS, _MOST_SPREADS)
    else:
        # With no validation set there is no public scale. Waves in the logarithm respond alike at every magnitude.
        phase = 2 * np.log(np.abs(inputs) + 1e-6)
        mapped = np.hstack([np.tanh(inputs), np.sin(phase), np.cos(phase)])
    return np.ascontiguousarray(mapped, np.float32)


def _shape(rows: Array) -> Array:
    """Rows scaled to one length, so that amplitude, which differs between patients, drops out."""
    return np.asarray(2 * rows / np.sqrt(np.square(rows).sum(1, keepdims=True) + 1e-8))


def _pooled(rows: Array, by: int) -> Array:
    end = rows.shape[1] // by * by
    return np.asarray(sum(rows[:, start:end:by] for start in range(by)) / by)


def _annotated_beat(inputs: Array) -> Array:
    window = inputs[:, :-2] - np.median(inputs[:, :-2], axis=1, keepdims=True)
    before, after = np.hsplit(np.log(inputs[:, -2:].clip(0.2, 2.5) / 0.8), 2)
    pause = after - before
    coarse = _pooled(window, 2)
    shape = _shape(coarse)
    # Copies of the shape that count only for a beat that follows a short gap, or comes early.
    short, early = expit(-8 * (before + 0.288)), expit(12 * (pause - 0.2))
    timing = [(2 * before).clip(-2, 2), (2 * after).clip(-2, 2)]
    timing += [np.tanh(-3 * pause), np.tanh(8 * (pause - 0.2)), np.tanh(8 * (pause - 0.5))]
    return np.hstack([shape, short * shape, early * shape, _shape(np.abs(np.diff(window))), coarse * 2 / 3, *timing])


def _padded_beat(inputs: Array) -> Array:
    """A Heartbeats row starts at the R peak and is padded with zeros, so its length tells the heart rate."""
    places = np.arange(1, inputs.shape[1] + 1, dtype=np.float32)
    length = ((inputs > 0) * places).max(1, keepdims=True).clip(min=1)
    inside = places <= length
    level = (inputs * inside).sum(1, keepdims=True) / length
    beat = (inputs - level) * inside
    shapes = (beat[:, :24], _pooled(beat, 4), _pooled(np.abs(np.diff(beat)), 6), np.diff(beat[:, :17]))
    return np.hstack([*map(_shape, shapes), (2 * np.log(length / 110)).clip(-2, 2), 4 * (level - 0.3)])
