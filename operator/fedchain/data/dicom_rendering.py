"""Renders a DICOM frame's stored values by the display pipeline of PS3.3 C.11: modality, VOI, then presentation."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from pydicom import Dataset
from pydicom.multival import MultiValue

from fedchain.data import pixels
from fedchain.data.dicom_luts import Lut
from fedchain.tensors import Array


def _functional_group(tags: Dataset, frame: int, sequence: str) -> Any:
    """An enhanced file keeps a frame's settings in a sequence of its own, or in one that all frames share."""
    per_frame = tags.get("PerFrameFunctionalGroupsSequence") or []
    groups = [*per_frame[frame : frame + 1], *(tags.get("SharedFunctionalGroupsSequence") or [])]
    return next((group[sequence][0] for group in groups if group.get(sequence)), tags)


def _first_number(tags: Dataset, name: str) -> float | None:
    value = tags.get(name)
    if isinstance(value, MultiValue):
        value = value[0] if value else None
    return None if value is None or value == "" or not math.isfinite(float(value)) else float(value)


def _blank(stored: Array, tags: Dataset) -> Array | None:
    """Where the frame shows nothing: padding (PS3.3 C.7.5.1.1.2) and NaN."""
    is_float = stored.dtype.kind == "f"
    prefix = ("DoubleFloat" if stored.itemsize == 8 else "Float") if is_float else ""
    if (value := tags.get(f"{prefix}PixelPaddingValue")) is None:
        return np.isnan(stored) if is_float else None
    limit = tags.get(f"{prefix}PixelPaddingRangeLimit")
    ends = np.array([value, value if limit is None else limit])
    if stored.itemsize == 2:
        # Writers confuse US and SS here, and the bits are the same.
        ends = ends.astype(stored.dtype)
    is_padding = (stored >= ends.min()) & (stored <= ends.max())
    return np.asarray(is_padding | np.isnan(stored) if is_float else is_padding)


def _windowed(values: NDArray[np.floating], centre: float, width: float, function: str) -> Array:
    """By PS3.3 C.11.2. pydicom's windowing needs Bits Stored, which floats lack, and fails in a functional group."""
    if function == "SIGMOID":
        return np.asarray((1 + np.tanh(2 * (values - centre) / width)) / 2)
    if function != "LINEAR_EXACT":
        centre, width = centre - 0.5, width - 1
    if not width:
        return np.asarray(values > centre, np.float32)
    # In place, because allocating a frame takes longer than this arithmetic.
    values -= centre
    values /= width
    values += 0.5
    return values


def _voi_function(voi: Dataset, width: float, is_float: bool, slope: float) -> str:
    function = str(voi.get("VOILUTFunction") or "LINEAR").upper()
    # LINEAR takes one off the width, as if values were whole numbers. That visibly clips a narrow window of floats,
    # and leaves nothing of one from 0 to 1.
    is_fractional = width < 1 or (is_float and width < 256) or (width == 1 and abs(slope) < 1)
    return "LINEAR_EXACT" if is_fractional and function != "SIGMOID" else function


def _presented(shades: Array, tags: Dataset) -> Array:
    # MONOCHROME1, INVERSE and a falling table each say that the least value is white. Together they invert once.
    is_inverted = tags.PhotometricInterpretation == "MONOCHROME1" or tags.get("PresentationLUTShape") == "INVERSE"
    if lut := Lut.from_sequence(tags.get("PresentationLUTSequence"), tags):
        shades = lut.shades(lut.first + shades * (len(lut.entries) - 1))
        is_inverted = is_inverted and lut.entries[0] <= lut.entries[-1]
    return 1 - shades if is_inverted else shades


def _grey(stored: Array, blank: Array | None, tags: Dataset, frame: int) -> Array:
    modality = _functional_group(tags, frame, "PixelValueTransformationSequence")
    is_signed, slope = stored.dtype.kind != "u", 1.0
    values: NDArray[np.floating]
    if lut := Lut.from_sequence(modality.get("ModalityLUTSequence"), tags, is_signed):
        values, is_signed = lut.values(stored), False
    else:
        slope, intercept = (
            _first_number(modality, "RescaleSlope") or 1,
            _first_number(modality, "RescaleIntercept") or 0,
        )
        values, is_signed = stored * np.float32(slope), is_signed or min(slope, intercept) < 0
        values += np.float32(intercept)

    voi = _functional_group(tags, frame, "FrameVOILUTSequence")
    centre, width = _first_number(voi, "WindowCenter"), _first_number(voi, "WindowWidth") or 0
    # The standard lets a viewer choose between a window and a table. Models have been trained on the window.
    if centre is not None and width > 0:
        shades = _windowed(values, centre, width, _voi_function(voi, width, stored.dtype.kind == "f", slope))
    elif lut := Lut.from_sequence(voi.get("VOILUTSequence"), tags, is_signed):
        shades = lut.shades(values)
    else:
        shades = pixels.stretched(values if blank is None else np.where(blank, np.nan, values))
    return _presented(shades, tags)


def rendered(stored: Array, tags: Dataset, frame: int) -> Image.Image:
    if stored.ndim == 3:
        return Image.fromarray(stored)
    blank = _blank(stored, tags)
    is_palette = tags.PhotometricInterpretation == "PALETTE COLOR"
    shown = Lut.from_palette(tags).shades(stored) if is_palette else _grey(stored, blank, tags, frame)
    if blank is not None:
        shown[blank] = 0
    return pixels.from_shades(shown)
