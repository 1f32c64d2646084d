"""Checks a DICOM file's JPEG, JPEG-LS or JPEG 2000 frames before a decoder gets them.

A decoder allocates whatever size a frame's own header claims, and pydicom then reshapes the result to the size in the
tags, whether or not the two agree.
"""

import struct
from typing import Any

from openjpeg.utils import get_parameters
from pydicom import Dataset, uid
from pydicom.encaps import generate_frames

from fedchain.errors import DataError

# The markers from C0 to CF but for three tables, and JPEG-LS's own.
_START_OF_FRAME = {*range(0xC0, 0xD0), 0xF7} - {0xC4, 0xC8, 0xCC}
_FILL, _START_OF_SCAN, _END_OF_IMAGE = 0xFF, 0xDA, b"\xff\xd9"


def _jpeg_size(frame: bytes) -> tuple[int, int]:
    """Also refuses the faults in a header on which GDCM aborts the whole process."""
    place, precision, rows, columns = 2, 0, 0, 0
    while frame[place] == _FILL and (marker := frame[place + 1]) != _START_OF_SCAN:
        start = frame[place + 4 : place + 10]
        if marker in _START_OF_FRAME:
            precision, rows, columns = struct.unpack_from(">BHH", start)
        elif start.startswith(b"JFIF\0") and start[5] != 1:
            raise ValueError("a frame has an unknown JFIF version")
        place += 1 if marker == _FILL else 2 + int.from_bytes(frame[place + 2 : place + 4])
    if frame[place] != _FILL or not 2 <= precision <= 16:
        raise ValueError("a frame's JPEG header is garbled")
    return rows, columns


def _size(frame: bytes, syntax: uid.UID) -> tuple[int, int]:
    if syntax not in uid.JPEG2000TransferSyntaxes:
        return _jpeg_size(frame)
    header = get_parameters(frame)
    return int(header["rows"]), int(header["columns"])


def require_intact(tags: Dataset, options: dict[str, Any]) -> None:
    """Damage raises ValueError, as it does in pydicom."""
    syntax, count, found = tags.file_meta.TransferSyntaxUID, options["number_of_frames"], 0
    for frame in generate_frames(
        tags.PixelData, number_of_frames=count, extended_offsets=options.get("extended_offsets")
    ):
        found += 1
        # CharLS takes many seconds to give up on a frame that has no end.
        if syntax in uid.JPEGLSTransferSyntaxes and _END_OF_IMAGE not in frame:
            raise ValueError("a frame has no end marker")
        if syntax not in uid.RLETransferSyntaxes:
            rows, columns = _size(frame, syntax)
            # JPEG may leave its height to a later marker.
            if (rows or tags.Rows, columns) != (tags.Rows, tags.Columns):
                sizes = f"{rows} by {columns}, and {tags.Rows} by {tags.Columns}"
                raise DataError("a DICOM file's compressed frame and its tags disagree about its size", sizes)
    if found < count:
        raise ValueError(f"it has {found} frames of {count}")
