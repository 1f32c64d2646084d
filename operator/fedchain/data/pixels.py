"""The images in a file that Pillow reads, as squares of RGB bytes. Each is scaled by its own values alone."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, ImageSequence, UnidentifiedImageError

from fedchain.data.signatures import FORMAT_NAMES, PILLOW_FORMATS
from fedchain.data.transparency import flattened
from fedchain.errors import DataError
from fedchain.tensors import Array

MAX_PIXELS = 150_000_000
# TIFF's tags, and their values.
_SUBFILE_TYPE, _THUMBNAIL, _PHOTOMETRIC, _WHITE_IS_ZERO = 254, 1, 262, 0


def require_size(pixels: int) -> None:
    if pixels > MAX_PIXELS:
        raise DataError(f"a picture may have at most {MAX_PIXELS:,} pixels")


def stretched(values: Array) -> Array:
    """From 0 to 1 over the finite values, as few cameras fill their 16 bits. NaN stays NaN."""
    low, high = float(values.min()), float(values.max())
    if not np.isfinite([low, high]).all():
        finite = values[np.isfinite(values)]
        low, high = (float(finite.min()), float(finite.max())) if finite.size else (0, 0)
    # Single precision is quicker, but has too few digits for a narrow range far from zero.
    size = max(abs(low), abs(high))
    real = np.float32 if 1e-30 < size < 1e30 and high - low > size / 2**16 else np.float64
    shades: Array = np.subtract(values, real(low), dtype=real)
    shades /= real(high) - real(low) or 1
    return np.asarray(shades)


def from_shades(shades: Array) -> Image.Image:
    """Shades run from 0 to 1, and NaN is black. The array is overwritten."""
    levels = shades.clip(0, 1, out=shades)
    if np.isnan(levels.max()):
        levels[np.isnan(levels)] = 0
    levels *= 255
    return Image.fromarray(np.rint(levels, out=levels).astype(np.uint8))


def square(image: Image.Image, side: int) -> Array:
    image = flattened(image)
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
        with Image.open(file, formats=PILLOW_FORMATS) as opened:
            # Only a TIFF has pages. Other formats' further frames are previews or animation.
            for frame in ImageSequence.Iterator(opened) if opened.format == "TIFF" else [opened]:
                tags = getattr(frame, "tag_v2", {})
                if not (frame.tell() and tags.get(_SUBFILE_TYPE, 0) & _THUMBNAIL):
                    require_size(frame.width * frame.height)
                    yield square(_in_eight_bits(frame, tags.get(_PHOTOMETRIC) == _WHITE_IS_ZERO), side)
    except Image.DecompressionBombError:
        require_size(MAX_PIXELS + 1)
    except UnidentifiedImageError:
        raise DataError(f"a picture is truncated or damaged, or is not {FORMAT_NAMES}") from None
    except DataError, MemoryError:
        raise
    except Exception as error:
        # Each of Pillow's decoders has its own kinds of error.
        raise DataError("a picture is truncated or damaged", str(error)) from None
