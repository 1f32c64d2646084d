"""A DICOM file's images, as a viewer would first show them. Of its tags, only what labels and groups it is read."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pydicom
from pydicom.uid import UID

from fedchain.data import dicom_decoding, dicom_rendering, pixels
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


@contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except DataError:
        raise
    except Exception as error:
        # pydicom and its decoders raise a dozen kinds.
        raise DataError("a DICOM file is truncated or damaged", str(error)) from None


def identifiers(file: Path) -> dict[str, str] | None:
    """None for a report, or anything else that is not a picture."""
    with _reading():
        tags = pydicom.dcmread(file, stop_before_pixels=True, force=True)
        kind = UID(tags.get("SOPClassUID") or tags.file_meta.get("MediaStorageSOPClassUID") or "")
        # Spectroscopy has Rows too, but no BitsAllocated. A file of no class at all is most likely cut short.
        is_image = ("Rows" in tags and "BitsAllocated" in tags) or "Image Storage" in kind.name or not kind
        if tags.get("Modality") in _DERIVED or not is_image:
            return None
        return {name: str(tags.get(name) or "").strip() for name in IDENTIFIERS}


def frames(file: Path, side: int) -> Iterator[Array]:
    with _reading():
        tags = pydicom.dcmread(file, force=True)
        for number, stored in enumerate(dicom_decoding.stored_frames(tags)):
            yield pixels.square(dicom_rendering.rendered(stored, tags, number), side)
