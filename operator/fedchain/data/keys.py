"""The columns that say whose a row is, and what its label is."""

import re
from collections.abc import Callable, Sequence

import numpy as np

from fedchain.data.blocks import Block, Cells, distinct, where
from fedchain.data.cells import parse
from fedchain.data.missing import Markers
from fedchain.data.naming import Labels, hashed
from fedchain.errors import DataError
from fedchain.tensors import Array

_ROUNDED = re.compile(r"\d[.,]\d{1,6}E\+\d\d")


def has_label(cells: Cells, labels: Labels, markers: Markers = Markers(())) -> Array:  # noqa: B008
    return where(cells, lambda text: markers.parse(text, as_number=False).kind != "gap" or labels.renames(text))


def has_name(cells: Cells) -> Array:
    # Most names are too long to be a code for a gap, and parsing a million of them is slow.
    return where(cells, lambda text: text.strip().isdigit() or len(text.strip()) > 8 or parse(text).kind != "gap")


def names_in(
    block: Block, place: int, name: str, is_allowed: Callable[[str], bool] = lambda _: False
) -> tuple[list[str], Array]:
    """The distinct values of a column that may have no gaps, and each cell's place among them."""
    spellings, places = distinct(block[place])
    for row in np.flatnonzero(~has_name(block[place])):
        if not is_allowed(spellings[places[row]]):
            raise DataError(f"column {name!r} has a missing value", f"line {block.lines[row]}")
    return [each.strip() for each in spellings], places


def patients_in(block: Block, place: int, name: str) -> Array:
    names, places = names_in(block, place, name)
    if rounded := next(filter(_ROUNDED.fullmatch, names), None):
        raise DataError(f"a spreadsheet has rounded column {name!r}; save it as text", rounded)
    return np.asarray(hashed(names)[places])


def identities_in(block: Block, places: Sequence[int]) -> Array:
    """A hash of each row's cells in these columns. A row that has none is a patient of its own."""
    mixed, is_known = np.zeros(len(block), np.int64), np.zeros(len(block), bool)
    for place in places:
        spellings, which = distinct(block[place])
        mixed, is_known = mixed * 1_000_003 + hashed(spellings)[which], is_known | has_name(block[place])
    return np.where(is_known, mixed, block.lines)


def texts_in(cells: Cells) -> Array:
    spellings, places = distinct(cells)
    return np.asarray(np.array([each.strip() for each in spellings], object)[places])
