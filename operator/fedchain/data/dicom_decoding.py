"""Decodes DICOM pixel data to stored values, with colour as RGB."""

from collections.abc import Iterator
from importlib.util import find_spec
from typing import Any

import numpy as np
from pydicom import Dataset, uid
from pydicom.pixels.decoders.base import Decoder, get_decoder
from pydicom.pixels.processing import convert_color_space
from pydicom.pixels.utils import as_pixel_options

from fedchain.data import dicom_codestreams, pixels
from fedchain.errors import DataError
from fedchain.tensors import Array

_PIXEL_DATA = ("PixelData", "FloatPixelData", "DoubleFloatPixelData")
# pydicom would try GDCM first, which is slower, and cannot decode JPEG-LS of 6 or 7 bits.
_PLUGINS = {
    **dict.fromkeys(uid.JPEG2000TransferSyntaxes, "pylibjpeg"),
    **dict.fromkeys(uid.JPEGLSTransferSyntaxes, "pyjpegls"),
}


def _decoder(tags: Dataset) -> Decoder:
    if not tags.file_meta.get("TransferSyntaxUID"):
        is_big_endian = tags.original_encoding[1] is False
        tags.file_meta.TransferSyntaxUID = uid.ExplicitVRBigEndian if is_big_endian else uid.ImplicitVRLittleEndian
    syntax = tags.file_meta.TransferSyntaxUID
    if syntax == uid.JPEGExtended12Bit and tags.BitsStored > 8 and not find_spec("libjpeg"):
        raise DataError("a DICOM file's compression needs pylibjpeg-libjpeg to be installed", syntax.name)
    try:
        return get_decoder(syntax)
    except NotImplementedError:
        raise DataError("a DICOM file's transfer syntax has no decoder; export it uncompressed", syntax.name) from None


def _lowest_bits(cells: Array, bits: int) -> Array:
    """So many of each cell's, with the sign extended if the cells are signed."""
    spare = 8 * cells.itemsize - bits
    return np.asarray(cells << spare >> spare)


def _below_high_bit(cells: Array, tags: Dataset) -> Array:
    """Old files may store their bits at the top of each cell. pydicom ignores High Bit, and would mask them off."""
    spare, below = 8 * cells.itemsize - tags.BitsStored, tags.HighBit + 1 - tags.BitsStored
    lowest = _lowest_bits(cells, tags.BitsStored)
    is_high_bit_wrong = (lowest == cells).all() and (cells & (2**below - 1)).any()
    return np.asarray(lowest if is_high_bit_wrong else cells << (spare - below) >> spare)


def _in_bytes(colour: Array, bits: int) -> Array:
    if bits == 8 and colour.dtype == np.uint8:
        return colour
    return np.asarray(pixels.from_shades(colour / (2**bits - 1)))


def _rgb(ybr: Array, bits: int, is_partial: bool) -> Array:
    """pydicom converts only 8 bits of full range, so others are brought to that first."""
    full = _in_bytes(ybr, bits)
    if is_partial:
        widened = (full - np.array([16, 128, 128])) * [255 / 219, 255 / 224, 255 / 224] + [0, 128, 128]
        full = np.rint(widened).clip(0, 255).astype(np.uint8)
    return np.asarray(convert_color_space(full, "YBR_FULL", "RGB"))


def _decoded(decoder: Decoder, tags: Dataset, options: dict[str, Any]) -> Iterator[tuple[Array, dict[str, Any]]]:
    preferred = _PLUGINS.get(decoder.UID)
    plugin = preferred if preferred in decoder.available_plugins else ""
    options = options | {"raw": True, "decoding_plugin": plugin}
    # pydicom's iterator cannot correct the sign of GDCM's read-only frames, and after one uncompressed frame it forgets
    # that the others are subsampled too.
    if (preferred and not plugin) or (decoder.is_native and options["photometric_interpretation"] == "YBR_FULL_422"):
        return (decoder.as_array(tags, index=each, **options) for each in range(options["number_of_frames"]))
    return decoder.iter_array(tags, **options)


def stored_frames(tags: Dataset) -> Iterator[Array]:
    """Grey and palette frames keep their stored values. Colour frames are RGB bytes."""
    pixels.require_size(tags.get("Rows", 0) * tags.get("Columns", 0))
    if not any(name in tags for name in _PIXEL_DATA):
        raise DataError("a DICOM image has no pixel data: it is truncated, or only its header was exported")
    decoder, options, photometric = _decoder(tags), as_pixel_options(tags), tags.PhotometricInterpretation
    if photometric in ("ARGB", "CMYK", "HSV"):
        raise DataError("a DICOM image has a retired colour model; export it as RGB", photometric)
    if is_partial := photometric == "YBR_PARTIAL_422":
        options["photometric_interpretation"] = "YBR_FULL_422"
    is_shifted = (
        (decoder.is_native or decoder.UID in uid.RLETransferSyntaxes)
        and "PixelData" in tags
        and tags.BitsStored <= (tags.get("HighBit") or 0) < tags.BitsAllocated
    )
    if is_shifted:
        options["correct_unused_bits"] = False
    if decoder.is_encapsulated:
        dicom_codestreams.require_intact(tags, options)
    for frame, properties in _decoded(decoder, tags, options):
        stored = _below_high_bit(frame, tags) if is_shifted else frame
        if decoder.UID in uid.JPEGLSTransferSyntaxes and stored.dtype.kind == "i":
            # The codec knows no sign, and its samples may be wider than the stored bits.
            stored = _lowest_bits(stored, tags.BitsStored)
        if stored.ndim == 2:
            yield stored
        elif properties["photometric_interpretation"] in ("YBR_FULL", "YBR_FULL_422"):
            yield _rgb(stored, tags.BitsStored, is_partial)
        else:
            yield _in_bytes(stored, tags.BitsStored)
