"""What a table's cells mean: numbers in any usual spelling, words, and gaps."""

import re
from collections import Counter
from collections.abc import Collection, Iterable
from typing import Any

import numpy as np
import pandas as pd

from fedchain.api.source import Reading
from fedchain.data.headers import Header
from fedchain.data.naming import hashed
from fedchain.data.schema import LARGEST_NUMBER, name_key
from fedchain.errors import DataError
from fedchain.tensors import Array

MAX_CATEGORIES = 1000
_GAPS = ["", "nan", "na", "n/a", "#n/a", "n.a.", "null", "?", "."]
_WITH_COMMA = r"[-+]?\d*,\d+([eE][-+]?\d+)?"
# 1,234 is either a little over one, or over a thousand.
_THOUSANDS = r"[-+]?[1-9]\d{0,2},\d{3}"
_DOTTED = r"[-+]?[1-9]\d{0,2}\.\d{3}"
# Marks that can only be for thousands: spaces, apostrophes, one that a different decimal mark follows, or one repeated.
_GROUPED = re.compile(
    r"^[-+]?\d{1,3}(?:(?:([ '])\d{3})+(?:[.,]\d+)?|([.,])\d{3}(?:(?:\2\d{3})*(?!\2)[.,]\d+|(?:\2\d{3})+))$"
)
# The bits of the float32 2**101, and of as many hashes above it as stay finite.
_FIRST_WORD, _WORDS = 0x72000000, 1 << 27

Column = Any


def codes_of(words: Collection[str]) -> Array:
    """What stands for each in a row of inputs."""
    return np.asarray((hashed(words) % _WORDS + _FIRST_WORD).astype(np.int32).view(np.float32))


def _where(column: Column, marked: Array) -> str:
    place = int(marked.argmax())
    return f"line {column.index[place]}" + ("" if pd.isna(cell := column.iloc[place]) else f": {str(cell)!r:.60}")


def _distinct(column: Column) -> tuple[Column, Array]:
    """As tidy text, with a last one for the empty cells, and each cell's place among them."""
    places, found = pd.factorize(column)
    return pd.Series([*map(str, found.tolist()), ""]).str.normalize("NFKC").str.strip(), places


def names_in(column: Column, name: str) -> tuple[list[str], Array]:
    """The distinct values of a column that may have no gaps, and each cell's place among them."""
    text, places = _distinct(column)
    if (gaps := text.str.lower().isin(_GAPS).to_numpy()[places]).any():
        raise DataError(f"column {name!r} has a missing value, or a row is cut short", _where(column, gaps))
    return text.tolist()[:-1], places


class Values:
    """Reads some columns as float32, a block at a time. Only `finish` knows whether all the blocks agree."""

    def __init__(self, header: Header, columns: Iterable[str], reading: Reading) -> None:
        names, categories, missing = header.named(columns), reading.categories or (), reading.missing or {}
        self._doubts_points = header.sheet.first.separator == ";"
        self._names, self._declared = names, set(map(name_key, categories))
        self.text_columns = [place for place, name in names.items() if name_key(name) in self._declared]
        self._markers = {name_key(name): name_key(marker) for name, marker in missing.items()}
        self._firsts: dict[str, dict[str, str]] = {}
        """Where each kind of cell was first met in each column."""
        self._counts: Counter[tuple[str, str]] = Counter()
        self._words: dict[str, dict[float, str]] = {}

    def read(self, frame: pd.DataFrame) -> Array:
        values = np.empty((len(self._names), len(frame)), np.float32)
        for row, (place, name) in zip(values, self._names.items(), strict=True):
            column = frame[place]
            markers = [self._markers[key] for key in (name_key(name), "*") if key in self._markers]
            parse = self._numbers if column.dtype.kind in "iuf" else self._text
            row[:] = (self._categories if name_key(name) in self._declared else parse)(column, name, markers)
            self._note("gap", name, column, np.isnan(row))
        return values.T

    def _note(self, kind: str, name: str, column: Column, marked: Array) -> None:
        if count := int(marked.sum()):
            self._counts[kind, name] += count
            if name not in self._firsts.setdefault(kind, {}):
                self._firsts[kind][name] = _where(column, marked)

    def _coded(self, name: str, spelt: Column, is_word: Array) -> Array:
        codes, known = np.full(len(spelt), np.nan, np.float32), self._words.setdefault(name, {})
        codes[is_word] = codes_of(words := spelt[is_word].tolist())
        for code, word in zip(codes[is_word].tolist(), words, strict=True):
            known.setdefault(code, word)
        if len(known) > MAX_CATEGORIES:
            raise DataError(f"column {name!r} has over {MAX_CATEGORIES:,} categories; list it under ignore")
        return codes

    def _categories(self, column: Column, name: str, markers: list[str]) -> Array:
        spelt, places = _distinct(column)
        is_gap = spelt.str.lower().isin(_GAPS) | spelt.map(name_key).isin(markers)
        return np.asarray(self._coded(name, spelt, ~is_gap.to_numpy())[places])

    def _numbers(self, column: Column, name: str, markers: list[str]) -> Array:
        numbers = self._checked(column, name, markers, column.to_numpy(np.float64, na_value=np.nan))
        self._note("point", name, column, numbers > np.floor(numbers))
        return numbers

    def _checked(self, column: Column, name: str, markers: list[str], numbers: Array) -> Array:
        if markers:
            numbers = np.where(np.isin(numbers, pd.to_numeric(markers, errors="coerce")), np.nan, numbers)
        if (huge := np.abs(numbers) > LARGEST_NUMBER).any():
            raise DataError(
                f"column {name!r} holds infinity, or a number past {LARGEST_NUMBER:g}", _where(column, huge)
            )
        self._note("number", name, column, ~np.isnan(numbers))
        return numbers

    def _text(self, column: Column, name: str, markers: list[str]) -> Array:
        spelt, places = _distinct(column)
        text, spaced = spelt.str.replace("−", "-"), spelt.str.contains(r"\d[ '.,]\d{3}[ '.,]|\d[ ']\d{3}")
        text[spaced] = text[spaced].str.replace(
            _GROUPED, lambda each: each[0].replace(each[1] or each[2], ""), regex=True
        )
        is_gap = text.str.lower().isin([*_GAPS, *markers]).to_numpy()
        has_comma = text.str.fullmatch(_WITH_COMMA).to_numpy() & ~is_gap
        numbers = pd.to_numeric(text.mask(has_comma, text.str.replace(",", ".")), errors="coerce").to_numpy(np.float64)
        is_word, is_doubtful = np.isnan(numbers) & ~is_gap, has_comma & text.str.fullmatch(_THOUSANDS).to_numpy()
        kinds = {
            "word": is_word,
            "comma": has_comma & ~is_doubtful,
            "doubtful": is_doubtful,
            "point": text.str.contains(".", regex=False).to_numpy() & ~is_word & ~is_gap,
            "dotted": text.str.fullmatch(_DOTTED).to_numpy() & self._doubts_points,
        }
        for kind, marked in kinds.items():
            self._note(kind, name, column, marked[places])
        values = self._checked(column, name, markers, np.where(is_gap, np.nan, numbers)[places])
        return np.where(is_word[places], self._coded(name, spelt, is_word)[places], values) if is_word.any() else values

    def _refuse(self, kind: str, fault: str) -> None:
        for name, where in self._firsts.get(kind, {}).items():
            raise DataError(f"column {name!r} {fault}", where)

    def finish(self) -> tuple[dict[str, dict[str, float]], dict[str, int]]:
        """Each column's categories, and how many cells it lacks."""
        if "comma" in self._firsts:
            self._refuse("point", "mixes decimal points with decimal commas")
        else:
            self._refuse("doubtful", "has commas that could be decimals or thousands; use plain numbers")
        if sum(self._counts["point", name] - self._counts["dotted", name] for name in self._names.values()) == 0:
            self._refuse("dotted", "has points that could be decimals or thousands; use plain numbers")
        for name in self._firsts.get("word", ()):
            if self._counts["number", name]:
                rarer = min("word", "number", key=lambda kind: self._counts[kind, name])
                advice = "mend it, or list it under categories, or the odd value under missing"
                raise DataError(f"column {name!r} mixes numbers with text: {advice}", self._firsts[rarer][name])
        words = {
            name: dict(sorted((word, code) for code, word in known.items())) for name, known in self._words.items()
        }
        return words, {name: self._counts["gap", name] for name in self._firsts.get("gap", ())}

    def require_numbers(self) -> None:
        self._refuse("gap", "has an empty cell, or a row is cut short")
        self._refuse("word", "holds text")
