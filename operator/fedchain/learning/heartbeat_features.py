"""What the `ecg` model sees of a beat: measures of its shape and timing, spread over random Fourier features.

A linear model on those acts like a kernel machine (Rahimi and Recht, 2007), and the privacy noise that reaches its
answers does not grow with their number. There are two kernels. One is narrow in shape, and tells one patient's kinds of
beat apart. The other is narrow in timing and in likeness to the neighbours, which carry over to new patients.
A beat in its record's context has a third, in how it differs from that patient's own rhythm and usual beat.
"""

import hashlib
from functools import cache

import numpy as np
import torch
from scipy.special import ndtri
from torch import Tensor

from fedchain.data import beats
from fedchain.tensors import Array

_FREQUENCIES = 256
# Every example's length, so that the model's bias takes little of the clip norm.
LENGTH = 5

# A measure, and how sharply each kernel tells its values apart.
_Measure = tuple[Tensor, *tuple[float, ...]]


def _norm(rows: Tensor) -> Tensor:
    return rows.square().sum(1, keepdim=True).sqrt()


def _shape(rows: Tensor, floor: float = 1e-8) -> Tensor:
    """Rows scaled to one length, unless they are so flat that only noise would be left."""
    return rows * (rows.square().sum(1, keepdim=True) + floor).rsqrt()


def _slopes(rows: Tensor) -> Tensor:
    return rows[:, 1:] - rows[:, :-1]


def _pooled(rows: Tensor, by: int) -> Tensor:
    end = rows.shape[1] // by * by
    return torch.stack([rows[:, start:end:by] for start in range(by)]).mean(0)


@cache
def _directions(measures: tuple[tuple[int, tuple[float, ...]], ...], seed: bytes) -> Array:
    """From a hash, as no library's random numbers are promised to stay the same."""
    sharpness = np.concatenate([np.tile(kernels, (width, 1)) for width, kernels in measures])
    words = np.frombuffer(hashlib.shake_256(seed).digest(4 * sharpness.size * _FREQUENCIES), "<u4")
    normals = ndtri((words + 0.5) / 2**32).reshape(*sharpness.shape, _FREQUENCIES)
    return np.asarray((normals * sharpness[:, :, None]).reshape(len(sharpness), -1), np.float32)


def _waves(measures: list[_Measure], seed: bytes = b"fedchain.io/ecg") -> Tensor:
    directions = _directions(tuple((each[0].shape[1], each[1:]) for each in measures), seed)
    phases = torch.cat([each[0] for each in measures], 1) @ torch.from_numpy(directions)
    return torch.cat([phases.cos(), phases.sin()], 1).mul_(LENGTH / directions.shape[1] ** 0.5)


def timing(inputs: Tensor) -> tuple[Tensor, Tensor]:
    """The logarithms of the gaps before and after a WFDB beat, over a usual one."""
    before, after = (inputs[:, beats.GAPS].clip(*beats.GAP_RANGE) / 0.8).log().chunk(2, 1)
    return before, after


def annotated_beat(inputs: Tensor) -> Tensor:
    window, (before, after) = inputs[:, beats.WINDOW], timing(inputs)
    slopes, late = _slopes(window), _pooled(window[:, 38:], 4)
    complex_change, beat_change, lead_in_change, widening, growth = inputs[:, beats.LIKENESS].chunk(5, 1)
    return _waves(
        [
            (_shape(_pooled(window, 2)), 0.8, 0.2),
            (_shape(slopes[:, 16:44]), 0.45, 0.1),
            (_shape(_pooled(torch.abs(slopes), 2)), 0.5, 0.15),
            (_shape(late - late.mean(1, keepdim=True), 0.02), 0.8, 0.55),
            (torch.log(_norm(window) + 0.01), 0.8, 0.7),
            (inputs[:, beats.BREADTH], 0.25, 1.65),
            (before.clip(-1.0, 0.6), 1.7, 4.3),
            (after.clip(-1.0, 0.6), 0.2, 0.7),
            (torch.tanh(2 * (after - before)), 0.5, 3.2),
            (complex_change, 0.2, 1.7),
            (beat_change, 0.5, 1.55),
            (lead_in_change, 0.5, 0.2),
            (widening, 1.0, 0.35),
            (growth, 0.8, 0.2),
        ]
    )


def beat_in_context(inputs: Tensor) -> Tensor:
    """The beat's own features, and a kernel of its context. They are shorter, as slower learning suits new patients."""
    early, locally_early, pause, irregularity, unrepeated, *morphology = torch.split(inputs[:, beats.CONTEXT], 1, 1)
    complex_change, beat_change, unusual_complex, unusual_lead_in, widening, growth = morphology
    before, after = timing(inputs)
    context: list[_Measure] = [
        (early, 3.0),
        (locally_early, 2.0),
        (pause, 1.0),
        (torch.tanh(2 * (after - before)), 0.8),
        (irregularity, 1.2),
        (unrepeated, 0.6),
        (complex_change, 2.0),
        (beat_change, 1.4),
        (unusual_complex, 0.6),
        (unusual_lead_in, 0.4),
        (widening, 2.0),
        (growth, 1.0),
    ]
    return torch.cat([annotated_beat(inputs), _waves(context, b"fedchain.io/ecg/context")], 1).mul_(0.5)


def padded_beat(inputs: Tensor) -> Tensor:
    """A Heartbeats row starts at the R peak, runs on past the next one, and is padded with zeros."""
    places = torch.arange(inputs.shape[1])
    length = ((inputs > 0) * (places + 1)).amax(1, keepdim=True).clip(min=1)
    inside = places < length
    level = torch.where(inside, inputs, torch.inf).sort().values.gather(1, (length - 1) // 2)
    beat = (inputs - level) * inside
    slopes = _slopes(beat) * inside[:, 1:]
    steepness = torch.abs(slopes)
    next_peak = 25 + steepness[:, 25:].argmax(1, keepdim=True)
    stretched = steepness.gather(1, torch.arange(96) * (length - 1) // 96)
    next_beat = beat.gather(1, (next_peak + torch.arange(-30, 10)).clip(0, len(places) - 1))
    return _waves(
        [
            (_shape(beat[:, :16]), 0.65, 1.1),
            (_shape(slopes[:, :14]), 0.15, 0.9),
            (_shape(_pooled(beat[:, 8:64], 4), 0.005), 0.65, 1.3),
            (_shape(_pooled(beat, 4)), 0.4, 0.4),
            (_shape(_pooled(stretched, 8)), 1.0, 0.1),
            (_shape(_pooled(next_beat, 2), 0.005), 0.6, 0.35),
            (torch.log(length / 110), 8.3, 1.4),
            (level, 2.9, 0.8),
            (inputs[:, :1], 0.4, 1.2),
            (torch.log(_norm(beat[:, :16]) + 0.02), 0.9, 0.45),
            (steepness.gather(1, next_peak), 4.6, 1.5),
        ]
    )
