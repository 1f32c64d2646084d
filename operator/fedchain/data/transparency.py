"""Flattens a transparent image onto a background against which its content shows."""

import numpy as np
from PIL import Image

from fedchain.tensors import Array

_BLACK, _GREY, _WHITE = 0, 128, 255
# Ink below and above these grey levels is lost on black and on white.
_DARK, _LIGHT = 48, 192
# A smaller share of the ink is taken for fringes and specks.
_NOTABLE_SHARE = 0.1
# A cut-out photograph has more grey levels than this, and fills more than this share of its bounding box.
_DRAWING_LEVELS, _DRAWING_FILL = 48, 1 / 3


def _is_photograph(grey: Array, alpha: Array) -> bool:
    opaque = alpha == 255
    levels = np.bincount(grey[opaque])
    box = opaque.any(axis=0).sum() * opaque.any(axis=1).sum()
    return bool(np.count_nonzero(levels) > _DRAWING_LEVELS and levels.sum() > _DRAWING_FILL * box)


def _background(grey: Array, alpha: Array) -> int:
    # Masked scans all get black. Chosen by each one's brightness, the background would differ within a dataset.
    if _is_photograph(grey, alpha):
        return _BLACK
    notable = _NOTABLE_SHARE * alpha.sum()
    if alpha[grey > _LIGHT].sum() <= notable:
        return _WHITE
    return _GREY if alpha[grey < _DARK].sum() > notable else _BLACK


def flattened(image: Image.Image) -> Image.Image:
    if not image.has_transparency_data:
        return image
    image = image.convert("RGBA")
    alpha = np.asarray(image.getchannel("A"))
    # Some programs write an alpha channel and leave it at zero.
    if alpha.min() == 255 or not alpha.any():
        return image.convert("RGB")
    level = _background(np.asarray(image.convert("L")), alpha)
    return Image.alpha_composite(Image.new("RGBA", image.size, (level,) * 3), image).convert("RGB")
