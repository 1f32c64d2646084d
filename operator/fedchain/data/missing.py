"""The codes that a manifest declares to mean a missing value."""

from collections.abc import Collection
from math import isnan

import numpy as np

from fedchain.api.source import Reading
from fedchain.data.cells import EXACT, Cell, parse
from fedchain.data.schema import name_key


def missing_codes(reading: Reading) -> dict[str, list[str]]:
    """By the column's key."""
    codes: dict[str, list[str]] = {}
    for name, code in reading.missing_codes():
        codes.setdefault(name_key(name), []).append(code)
    return codes


class Markers:
    """The values that a manifest declares missing, and the `words` that never are because a model has learnt them."""

    def __init__(self, markers: Collection[str], words: Collection[str] = ()) -> None:
        self._keys, self._words = set(map(name_key, markers)), set(map(name_key, words))
        self._texts = {each.strip().casefold() for each in markers}
        stated = (each.number for each in map(parse, markers) if each.kind == "plain")
        # A file of single precision holds the nearest that it can.
        self.numbers = [each for number in stated for each in (number, float(np.float32(number)))]

    def parse(self, spelling: str, as_number: bool = True) -> Cell:
        cell = parse(spelling)
        if self._keys and as_number and cell.kind in EXACT:
            # One whose mark is in doubt is compared once its column has been judged.
            is_stated = all(each in self.numbers or isnan(each) for each in cell.readings)
            return Cell("gap", cell.text) if is_stated or cell.text.casefold() in self._texts else cell
        if self._keys and name_key(cell.text) in self._keys:
            return Cell("gap", cell.text)
        is_word = cell.kind == "gap" and self._words and name_key(cell.text) in self._words
        return Cell("word", cell.text) if is_word else cell
