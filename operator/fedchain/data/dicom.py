"""A DICOM file's pictures, as a viewer would first show them. Of its tags, only what labels and groups it is read."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import pydicom
from pydicom.misc import is_dicom as has_preamble
from pydicom.pixels.processing import apply_color_lut, apply_modality_lut, apply_voi
from pydicom.pixels.utils import iter_pixels
from pydicom.uid import ImplicitVRLittleEndian, JPEGExtended12Bit

from fedchain.data import pixels
from fedchain.errors import DataError
from fedchain.tensors import Array

# From the one that names fewest pictures.
IDENTIFIERS = ("SOPInstanceUID", "SeriesInstanceUID", "StudyInstanceUID", "AccessionNumber", "PatientID")

# Masks and dose maps have pixels too.
_DERIVED = ("SEG", "RTDOSE")

# pydicom quotes a tag's value when it warns or logs, and the hub reads a Pod's log.
warnings.filterwarnings("ignore", module="pydicom")
pydicom.config.logger.disabled = True
pydicom.config.logger.propagate = False


def is_dicom(file: Path) -> bool:
    """Old files have no preamble, and begin with a tag of group 2 or 8."""
    if file.suffix.lower() in (".dcm", ".dicom") or has_preamble(file):
        return True
    with file.open("rb") as stream:
        start = stream.read(4)
    return start[:2] in (b"\x02\x00", b"\x08\x00") and start[3:] == b"\x00"


@contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except DataError:
        raise
    except Exception as error:
        # pydicom and its decoders raise a dozen kinds.
        raise DataError("a DICOM file is truncated or damaged, or its compression is unknown", str(error)) from None


def identifiers(file: Path) -> dict[str, str] | None:
    """None for a report, or anything else that is not a picture."""
    with _reading():
        tags = pydicom.dcmread(file, stop_before_pixels=True, force=True)
        kind = tags.get("SOPClassUID") or tags.file_meta.MediaStorageSOPClassUID
        if tags.get("Modality") in _DERIVED or ("Rows" not in tags and "Image Storage" not in kind.name):
            return None
        return {name: str(tags.get(name) or "").strip() for name in IDENTIFIERS}


def _group(tags: Any, frame: int, sequence: str) -> Any:
    """An enhanced file keeps a frame's settings in a sequence of its own, or in one that all frames share."""
    groups = [
        *tags.get("PerFrameFunctionalGroupsSequence", [])[frame:][:1],
        *tags.get("SharedFunctionalGroupsSequence", []),
    ]
    return next((group[sequence][0] for group in groups if group.get(sequence)), tags)


def _windowed(values: Array, window: Any) -> Array:
    """From 0 to 1, by PS3.3 C.11.2."""
    if window.get("WindowWidth") and window.get("WindowCenter") is not None:
        centre, width = (float(np.ravel(each)[0]) for each in (window.WindowCenter, window.WindowWidth))
        function = window.get("VOILUTFunction") or "LINEAR"
        if function == "SIGMOID":
            return np.asarray((1 + np.tanh(2 * (values - centre) / width)) / 2)
        centre, width = (centre - 0.5, width - 1) if function == "LINEAR" else (centre, width)
        return np.asarray((values - centre) / max(width, 1e-6) + 0.5)
    if window.get("VOILUTSequence"):
        bits = window.VOILUTSequence[0].LUTDescriptor[2]
        return np.asarray(apply_voi(np.rint(values).astype(np.int64), window) / (2**bits - 1))
    return pixels.stretched(values)


def _shades(stored: Array, tags: Any, frame: int) -> Array:
    if tags.PhotometricInterpretation == "PALETTE COLOR":
        coloured = apply_color_lut(stored, tags)[..., :3]
        return np.asarray(coloured / np.iinfo(coloured.dtype).max)
    if stored.ndim == 3:
        return np.asarray(stored / (2**tags.BitsStored - 1))
    padding = tags.get("PixelPaddingValue")
    if padding is not None and (is_padding := stored == padding).any() and not is_padding.all():
        # What lies outside the scan would set the range that the rest is stretched over.
        inside = stored[~is_padding]
        stored = stored.clip(inside.min(), inside.max())
    scale = _group(tags, frame, "PixelValueTransformationSequence")
    if scale.get("ModalityLUTSequence"):
        values = apply_modality_lut(stored, scale).astype(np.float32)
    else:
        values = stored * np.float32(scale.get("RescaleSlope") or 1) + np.float32(scale.get("RescaleIntercept") or 0)
    shades = _windowed(values, _group(tags, frame, "FrameVOILUTSequence"))
    return 1 - shades if tags.PhotometricInterpretation == "MONOCHROME1" else shades


def frames(file: Path, side: int) -> Iterator[Array]:
    with _reading():
        tags = pydicom.dcmread(file, force=True)
        pixels.require_size(tags.Rows * tags.Columns)
        if "TransferSyntaxUID" not in tags.file_meta:
            tags.file_meta.TransferSyntaxUID = ImplicitVRLittleEndian
        if (
            (syntax := tags.file_meta.TransferSyntaxUID) == JPEGExtended12Bit
            and tags.BitsStored > 8
            and not find_spec("libjpeg")
        ):
            raise DataError(
                "a DICOM file's compression needs pylibjpeg and pylibjpeg-libjpeg to be installed", syntax.name
            )
        for number, stored in enumerate(iter_pixels(tags)):
            yield pixels.square(pixels.from_shades(_shades(stored, tags, number)), side)
