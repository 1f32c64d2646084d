"""What kind of image a file holds, told by its first bytes."""

import re
from pathlib import Path
from typing import Literal

from PIL import Image

Kind = Literal["Images", "DICOM"]

# Only formats that Pillow decodes in this process: it would hand EPS to Ghostscript.
PILLOW_FORMATS = ("PNG", "JPEG", "BMP", "GIF", "PPM", "TIFF", "WEBP", "JPEG2000", "AVIF", "QOI")
FORMAT_NAMES = "PNG, JPEG, TIFF, BMP, GIF, WebP, AVIF, JPEG 2000, Netpbm or QOI"
_SUFFIXES: dict[Kind, tuple[str, ...]] = {
    "Images": (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".gif", ".webp", ".avif", ".jp2", ".j2k"),
    "DICOM": (".dcm", ".dicom"),
}
# Text in UTF-8, a code page or UTF-16; PDF; PostScript; ZIP, which office files are too.
# 89 and FF begin PNG and JPEG, whose first few bytes would pass for text.
_DOCUMENT = re.compile(rb"(?![\x89\xff])[^\x00-\x08\x0e-\x1a]+\Z|\xff\xfe|\xfe\xff|%PDF|%!PS|PK\x03\x04")
# With no preamble, DICOM begins with a tag of group 2 or 8, and then a VR or a short length.
_BARE_DICOM = re.compile(rb"[\x02\x08]\x00.\x00([A-Z]{2}|..\x00\x00)|\x00\x08\x00.[A-Z]{2}", re.DOTALL)
_NETPBM_HEADER = re.compile(rb"P[1-6f](\s+(#.*\s+)*\d+){2}\s")

Image.preinit()


def _has_pillow_signature(start: bytes) -> bool:
    for name in PILLOW_FORMATS:
        if name not in Image.OPEN:
            Image.init()
        # Pillow answers with a message where it knows the format but was built without it.
        if (accepts := Image.OPEN[name][1]) and accepts(start):
            return True
    return False


def _is_netpbm(file: Path) -> bool:
    try:
        with Image.open(file, formats=["PPM"]) as image:
            return image.width * image.height <= 8 * file.stat().st_size and bool(image.load())
    except OSError, ValueError, Image.DecompressionBombError:
        return False


def kind_named(file: Path) -> Kind | None:
    """The kind that the file's suffix claims."""
    suffix = file.suffix.lower()
    return next((kind for kind, suffixes in _SUFFIXES.items() if suffix in suffixes), None)


def kinds_of(file: Path) -> list[Kind]:
    """Usually one or none. A slide scanner's file can be both DICOM and TIFF."""
    with file.open("rb", buffering=0) as stream:
        start = stream.read(512)
    if start[128:132] == b"DICM":
        return ["DICOM", "Images"] if start.startswith((b"II", b"MM")) and _has_pillow_signature(start) else ["DICOM"]
    if _DOCUMENT.match(start):
        # A table that begins with "BMI" or "P1" has an image's signature. Only Netpbm can really look like text.
        is_image = _NETPBM_HEADER.match(start) and (start[1] in b"456f" or _is_netpbm(file))
        return ["Images"] if is_image else []
    if _BARE_DICOM.match(start):
        return ["DICOM"]
    if _has_pillow_signature(start):
        return ["Images"]
    # An empty or garbled file with an image's suffix is a damaged image, and decoding it reports that.
    return [named] if (named := kind_named(file)) else []
