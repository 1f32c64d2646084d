"""What the `ecg` model sees of a beat: measures of its shape and timing, spread over random Fourier features.

A linear model on those acts like a kernel machine (Rahimi and Recht, 2007), and the privacy noise that reaches its
answers does not grow with their number. There are two kernels. One is narrow in shape, and tells one patient's kinds of
beat apart. The other is narrow in timing and in likeness to the neighbours, which carry over to new patients.
"""

import hashlib
from functools import cache

import numpy as np
from scipy.special import ndtri

from fedchain.data import beats
from fedchain.tensors import Array

_FREQUENCIES = 256
# Every example's length, so that the model's bias takes little of the clip norm.
_LENGTH = 5

# A measure, and how sharply each kernel tells its values apart.
_Measure = tuple[Array, float, float]


def _norm(rows: Array) -> Array:
    return np.asarray(np.sqrt(np.einsum("ij,ij->i", rows, rows))[:, None])


def _shape(rows: Array, floor: float = 1e-8) -> Array:
    """Rows scaled to one length, unless they are so flat that only noise would be left."""
    return np.asarray(rows / np.sqrt(_norm(rows) ** 2 + floor))


def _pooled(rows: Array, by: int) -> Array:
    end = rows.shape[1] // by * by
    return np.asarray(sum(rows[:, start:end:by] for start in range(by)) / by)


@cache
def _directions(width: int) -> Array:
    """From a hash, as no library's random numbers are promised to stay the same."""
    words = np.frombuffer(hashlib.shake_256(b"fedchain.io/ecg").digest(8 * width * _FREQUENCIES), "<u4")
    return np.asarray(ndtri((words + 0.5) / 2**32).reshape(width, 2, _FREQUENCIES), np.float32)


def _waves(measures: list[_Measure]) -> Array:
    sharpness = np.concatenate([np.tile(np.array(both, np.float32), (rows.shape[1], 1)) for rows, *both in measures])
    directions = (_directions(len(sharpness)) * sharpness[:, :, None]).reshape(len(sharpness), -1)
    phases = np.hstack([rows for rows, _, _ in measures], dtype=np.float32) @ directions
    waves = np.empty((len(phases), 2, phases.shape[1]), np.float32)
    np.cos(phases, out=waves[:, 0])
    np.sin(phases, out=waves[:, 1])
    waves *= np.float32(_LENGTH / np.sqrt(phases.shape[1]))
    return waves.reshape(len(phases), -1)


def timing(inputs: Array) -> tuple[Array, Array]:
    """The logarithms of the gaps before and after a WFDB beat, over a usual one."""
    before, after = np.hsplit(np.log(inputs[:, beats.GAPS].clip(0.2, 2.5) / 0.8), 2)
    return before, after


def annotated_beat(inputs: Array) -> Array:
    window, (before, after) = inputs[:, beats.WINDOW], timing(inputs)
    slopes, late = np.diff(window), _pooled(window[:, 38:], 4)
    complex_change, beat_change, lead_in_change, widening, growth = np.hsplit(inputs[:, beats.LIKENESS], 5)
    return _waves(
        [
            (_shape(_pooled(window, 2)), 0.8, 0.2),
            (_shape(slopes[:, 16:44]), 0.45, 0.1),
            (_shape(_pooled(np.abs(slopes), 2)), 0.5, 0.15),
            (_shape(late - late.mean(1, keepdims=True), 0.02), 0.8, 0.55),
            (np.log(_norm(window) + 0.01), 0.8, 0.7),
            (beats.breadth(window), 0.25, 1.65),
            (before.clip(-1, 0.6), 1.7, 4.3),
            (after.clip(-1, 0.6), 0.2, 0.7),
            (np.tanh(2 * (after - before)), 0.5, 3.2),
            (complex_change, 0.2, 1.7),
            (beat_change, 0.5, 1.55),
            (lead_in_change, 0.5, 0.2),
            (widening, 1.0, 0.35),
            (growth, 0.8, 0.2),
        ]
    )


def padded_beat(inputs: Array) -> Array:
    """A Heartbeats row starts at the R peak, runs on past the next one, and is padded with zeros."""
    places = np.arange(inputs.shape[1])
    length = ((inputs > 0) * (places + 1)).max(1, keepdims=True).clip(min=1)
    inside = places < length
    level = np.take_along_axis(np.sort(np.where(inside, inputs, np.inf)), (length - 1) // 2, 1)
    beat = (inputs - level) * inside
    slopes = np.diff(beat) * inside[:, 1:]
    steepness = np.abs(slopes)
    next_peak = 25 + steepness[:, 25:].argmax(1, keepdims=True)
    stretched = np.take_along_axis(steepness, np.arange(96) * (length - 1) // 96, 1)
    next_beat = np.take_along_axis(beat, (next_peak + np.arange(-30, 10)).clip(0, places[-1]), 1)
    return _waves(
        [
            (_shape(beat[:, :16]), 0.65, 1.1),
            (_shape(slopes[:, :14]), 0.15, 0.9),
            (_shape(_pooled(beat[:, 8:64], 4), 0.005), 0.65, 1.3),
            (_shape(_pooled(beat, 4)), 0.4, 0.4),
            (_shape(_pooled(stretched, 8)), 1.0, 0.1),
            (_shape(_pooled(next_beat, 2), 0.005), 0.6, 0.35),
            (np.log(length / 110), 8.3, 1.4),
            (level, 2.9, 0.8),
            (inputs[:, :1], 0.4, 1.2),
            (np.log(_norm(beat[:, :16]) + 0.02), 0.9, 0.45),
            (np.take_along_axis(steepness, next_peak, 1), 4.6, 1.5),
        ]
    )
