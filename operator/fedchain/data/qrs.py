"""QRS detection: finding the beats of an ECG that nobody has marked."""

from collections.abc import Sequence

import numpy as np

from fedchain.data.signals import REACH, bridged
from fedchain.tensors import Array

# In hertz: the one rate at which beats are found, and the band that holds most of a QRS complex and little else.
_RATE, _BAND = 360, (2, 40)
# In samples at that rate. A block holds a beat at any but the slowest rhythm, and each stretch has its own best lead.
_BLOCK, _BLOCKS = 2 * _RATE, 5
# In millivolts within the band: the height that gqrs is given, the least that can be a beat, and a recorder's noise.
_HEIGHT, _LEAST_HEIGHT, _NOISE = 0.8, 0.03, 0.005
# Noise alone has peaks of up to so many times its median, and must not be amplified into beats.
_LEAST_CLARITY = 5.5
# Another lead must be so many times as clear as the one that beats are cut from, since it may hide some kinds of beat.
_HANDICAP = 2.0
# Once every stretch has this quality, the other leads are not worth their time.
_CLEAR_ENOUGH = 8
# In seconds: how far a beat's highest peak can be from where gqrs reports it.
_NEAR = 0.06


def _resampled(signal: Array, length: int) -> Array:
    from scipy.signal import resample

    signal = bridged(signal).astype(np.float64)
    return signal if len(signal) == length else np.asarray(resample(signal, length))


def _clearest(leads: Sequence[Array], length: int) -> Array:
    """One signal, each stretch of which comes from the lead whose beats stand out most there, scaled to one height."""
    from scipy.signal import butter, sosfiltfilt

    stretches = max(1, round(length / (_BLOCK * _BLOCKS)))
    stretch_of, blocks = np.arange(length) * stretches // length, min(_BLOCKS, length // _BLOCK)
    # About every second sample, by stretch and block.
    places = np.linspace(0, length - 1, stretches * blocks * _BLOCK // 2).astype(int).reshape(stretches, blocks, -1)
    joined, best = np.zeros(length), np.zeros(stretches)
    band_pass = butter(2, _BAND, "bandpass", fs=_RATE, output="sos")
    for place, lead in enumerate(leads):
        if np.isnan(lead).all():
            continue
        band = sosfiltfilt(band_pass, _resampled(lead, length))
        sizes = np.abs(band[places])
        peaks = np.sort(sizes.max(2))
        # In a long pause most blocks hold no beat.
        height = np.maximum(peaks[:, blocks // 2], peaks[:, -1] / 4) + _NOISE
        clarity = height / (np.median(sizes.reshape(stretches, -1), axis=1) + _NOISE)
        # A block with no beat, or with a spike of noise, counts against the lead.
        evenness = (peaks[:, 0] + _NOISE) / (peaks[:, -1] + _NOISE)
        quality = (height > _LEAST_HEIGHT) * clarity * evenness / (_HANDICAP if place else 1)
        gain = _HEIGHT / np.where(clarity > _LEAST_CLARITY, height, height.clip(min=_HEIGHT))
        joined = np.where((quality > best)[stretch_of], band * gain[stretch_of], joined)
        if (best := np.maximum(best, quality)).min() > _CLEAR_ENOUGH:
            break
    return joined


def _beats(detected_in: Array, signal: Array, rate: float) -> Array:
    """By wfdb's gqrs. Each is then moved to its highest peak in `signal`, where annotators mark it."""
    from wfdb.processing import gqrs_detect

    if not np.ptp(detected_in):
        return np.empty(0, np.int64)
    # It reports a beat only once it has met later ones, so it would lose the last.
    padded = np.pad(detected_in - np.median(detected_in), (0, 4 * _RATE), mode="symmetric")
    found = np.rint(gqrs_detect(padded, _RATE) * (rate / _RATE)).astype(np.int64)
    found, signal = found[found < len(signal)], bridged(signal).astype(np.float64)
    near, wide = (np.arange(-round(seconds * rate), round(seconds * rate) + 1) for seconds in (_NEAR, REACH / 2))
    levels = np.median(signal.take(found[:, None] + wide, mode="clip"), axis=1, keepdims=True)
    heights = np.abs(signal.take(found[:, None] + near, mode="clip") - levels)
    return np.unique((found + near[heights.argmax(1)]).clip(0, len(signal) - 1))


def detect(leads: Sequence[Array], rate: float, trusts_first: bool = False) -> Array:
    """The beats' samples in the first lead, whose rate this is. The other leads span the same time, at any rate.

    With `trusts_first`, they are those that release 0.1 found in that lead alone, unless it loses over a tenth of them.
    """
    first, length = leads[0], round(len(leads[0]) * _RATE / rate)
    if length < _BLOCK:
        return np.empty(0, np.int64)
    clearest = _clearest(leads, length)
    # Where the signal ends in a gap, its mirror image holds no later beat for gqrs to meet. These two are such.
    later = np.tile(clearest.take(np.abs(clearest).argmax() + np.arange(-_RATE, _RATE), mode="clip"), 2)
    found = _beats(np.r_[np.pad(clearest, (0, _BLOCK), mode="symmetric"), later], first, rate)
    if trusts_first and not np.isnan(first).all():
        own = _beats(_resampled(first, length), first, rate)
        return own if len(own) >= 0.9 * len(found) else found
    return found
