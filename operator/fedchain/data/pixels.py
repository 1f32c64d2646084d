"""A PNG, JPEG or TIFF file's pictures, as squares of RGB bytes. Each is scaled by its own values alone."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, ImageSequence, UnidentifiedImageError

from fedchain.errors import DataError
from fedchain.tensors import Array

MAX_PIXELS = 150_000_000
# TIFF's tags, and their values.
_SUBFILE_TYPE, _THUMBNAIL, _PHOTOMETRIC, _WHITE_IS_ZERO = 254, 1, 262, 0
_FORMATS = ["PNG", "JPEG", "TIFF", "BMP"]
_SUFFIXES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp")


def is_image(file: Path) -> bool:
    """One that only claims to be is a fault, which `frames` names."""
    if file.suffix.lower() in _SUFFIXES:
        return True
    try:
        with Image.open(file, formats=_FORMATS):
            return True
    except UnidentifiedImageError:
        return False


def require_size(pixels: int) -> None:
    if pixels > MAX_PIXELS:
        raise DataError(f"a picture may have at most {MAX_PIXELS:,} pixels")


def stretched(values: Array) -> Array:
    """From 0 to 1. Few cameras fill their 16 bits."""
    values = np.nan_to_num(values.astype(np.float32), posinf=0, neginf=0)
    return np.asarray((values - values.min()) / (np.ptp(values) or 1))


def from_shades(shades: Array) -> Image.Image:
    return Image.fromarray(np.rint(255 * shades.clip(0, 1)).astype(np.uint8))


def square(image: Image.Image, side: int) -> Array:
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "black"), image.convert("RGBA"))
    image = image if image.mode == "L" else image.convert("RGB")
    return np.asarray(image.resize((side, side), Image.Resampling.BICUBIC, reducing_gap=3).convert("RGB"))


def _in_eight_bits(frame: Image.Image, is_inverted: bool) -> Image.Image:
    # Pillow keeps the high byte of deep colour, and inverts only pictures of up to 8 bits.
    is_deep_colour = frame.mode == "RGB" and ";16" in str(getattr(frame, "tile", ""))
    image = ImageOps.exif_transpose(frame)
    if image.mode[0] not in "IF" and not is_deep_colour:
        return image
    shades = stretched(np.asarray(image))
    return from_shades(1 - shades if is_inverted else shades)


def frames(file: Path, side: int) -> Iterator[Array]:
    try:
        with Image.open(file, formats=_FORMATS) as opened:
            # A camera's JPEG can carry a preview as a second frame.
            for frame in ImageSequence.Iterator(opened) if opened.format == "TIFF" else [opened]:
                tags = getattr(frame, "tag_v2", {})
                if not (frame.tell() and tags.get(_SUBFILE_TYPE, 0) & _THUMBNAIL):
                    require_size(frame.width * frame.height)
                    yield square(_in_eight_bits(frame, tags.get(_PHOTOMETRIC) == _WHITE_IS_ZERO), side)
    except Image.DecompressionBombError:
        require_size(MAX_PIXELS + 1)
    except (OSError, ValueError, SyntaxError, EOFError) as error:
        raise DataError("a picture is truncated or damaged", str(error)) from None
