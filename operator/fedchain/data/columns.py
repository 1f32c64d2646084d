"""What one column holds, judged from all of its cells and from no other column's."""

import re
from collections import Counter
from functools import lru_cache
from math import inf, isnan, nan
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fedchain.data.blocks import Cells, distinct
from fedchain.data.cells import EXACT, Cell, codes_of, days_of, parse
from fedchain.data.missing import Markers
from fedchain.data.schema import LARGEST_NUMBER
from fedchain.data.units import DAYS, SPANS, unit_key
from fedchain.errors import DataError
from fedchain.tensors import Array

Content = Literal["numbers", "categories", "dates"]

MAX_CATEGORIES = 1000
_NUMBERS = (*EXACT, "limit", "suffixed")
_USUAL_GAPS = pa.array(["", "NA", "N/A", "?", ".", "NULL", "null"])
_FIRST_CELLS = 8
_PAIR = re.compile(r"\d{2,3} ?/ ?\d{2,3}( ?mmHg)?")


@lru_cache(maxsize=1 << 14)
def code_of(word: str) -> float:
    return float(codes_of([word])[0])


class Column:
    """Reads float32 a block at a time. A later block can change how the earlier ones should have been read."""

    def __init__(
        self,
        name: str,
        markers: Markers,
        expected: Content | None,
        *,
        is_declared: bool,
        is_included: bool,
        decimal: str | None,
    ) -> None:
        self.name, self.markers, self._expected = name, markers, expected
        self._is_declared, self._is_included, self._decimal = is_declared, is_included, decimal
        self.counts: Counter[str] = Counter()
        """Cells by kind, and by the reading that they need: the `first`, the `second`, or `either` with a doubt."""
        self._firsts: dict[str, str] = {}
        self._units: dict[str, tuple[str, str]] = {}
        self._limits: dict[str, set[str]] = {"<": set(), ">": set()}
        """One that is both an upper and a lower limit divides two bands."""
        self._spellings: dict[str, None] = {}
        self._sizes: dict[str, tuple[float, float]] = dict.fromkeys(EXACT, (inf, 0.0))
        """The least and the greatest."""
        self._spaces = 0
        self._guesses: set[tuple[Content, int | None]] = set()

    def read(self, cells: Cells, lines: Array, again: bool = False) -> Array:
        """`again` is for a second pass, once all the cells have been seen."""
        parts: list[Array | tuple[list[Cell], Array]] = []
        start, step = 0, _FIRST_CELLS
        # A few cells show what the column is like, after which Arrow can often read the rest.
        while start < len(cells):
            if (numbers := self._plain(cells[start:])) is not None:
                parts.append(self._checked(numbers, cells[start:], lines[start:], again))
                break
            span = slice(start, len(cells) if self._is_text else start + step)
            parts.append(self._parsed(cells[span], lines[span], again))
            start, step = span.stop, 32 * step
        return np.concatenate([self._converted(*each) if isinstance(each, tuple) else each for each in parts])

    @property
    def _is_text(self) -> bool:
        return self._is_declared or bool(self._spellings)

    def _plain(self, cells: Cells) -> Array | None:
        """If all are plain numbers, with no mark that is in doubt."""
        if self._is_declared:
            return None
        if pa.types.is_integer(kind := cells.type) or pa.types.is_floating(kind) or pa.types.is_decimal(kind):
            return np.asarray(cells.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False))
        if self._is_text or not self.counts or not (pa.types.is_string(kind) or pa.types.is_large_string(kind)):
            return None
        cells = pc.ascii_trim_whitespace(cells)
        if self.counts["gap"]:
            cells = pc.if_else(pc.is_in(cells, _USUAL_GAPS), None, cells)
        if not self.counts["first"] and pc.any(pc.match_substring(cells, ".")).as_py():
            return None
        try:
            cells = pc.replace_substring(cells, ",", ".") if self.counts["second"] else cells
            return np.asarray(cells.cast(pa.float64()).to_numpy(zero_copy_only=False))
        except pa.ArrowInvalid:
            return None

    def _too_large(self, where: str) -> DataError:
        return DataError(f"column {self.name!r} holds infinity, or a number past {LARGEST_NUMBER:g}", where)

    def _checked(self, numbers: Array, cells: Cells, lines: Array, again: bool) -> Array:
        if self.markers.numbers:
            numbers = np.where(np.isin(numbers, self.markers.numbers), np.nan, numbers)
        sizes, is_gap = np.abs(numbers), np.isnan(numbers)
        if (largest := float(np.fmax.reduce(sizes))) > LARGEST_NUMBER:
            raise self._too_large(f"line {lines[np.nanargmax(sizes)]}")
        if not again:
            self._note_sizes("plain", float(np.fmin.reduce(sizes)), largest)
            if not (self.counts["first"] or self.counts["hundreds"]):
                self.counts["hundreds"] = int(np.count_nonzero((numbers >= 100) & (numbers < 1000)))
            gaps = int(np.count_nonzero(is_gap))
            for kind, count, place in (("gap", gaps, is_gap.argmax), ("plain", len(numbers) - gaps, is_gap.argmin)):
                if count and kind not in self._firsts:
                    self._firsts[kind] = f"line {lines[place()]}" + f": {str(cells[place()])!r}" * (kind == "plain")
                self.counts[kind] += count
        return numbers

    def is_gap(self, spelling: str) -> bool:
        kind = self._cell(spelling).kind
        return kind == "gap" or (kind == "placeholder" and self._expected == "numbers")

    def _note_sizes(self, kind: str, least: float, greatest: float) -> None:
        self._sizes[kind] = min(self._sizes[kind][0], least), max(self._sizes[kind][1], greatest)

    def _cell(self, spelling: str) -> Cell:
        cell = self.markers.parse(spelling, not self._is_declared)
        if cell.kind == "gap" or (cell.kind == "plain" and not self._is_declared):
            return cell
        if self._is_declared or (self._expected == "categories" and cell.kind != "placeholder"):
            return Cell("word", cell.text)
        return cell._replace(readings=days_of(cell.text)) if cell.kind == "date" and self._is_included else cell

    def _parsed(self, cells: Cells, lines: Array, again: bool) -> tuple[list[Cell], Array]:
        spellings, places = distinct(cells)
        found = list(map(self._cell, spellings))
        for number, (cell, count) in enumerate(zip(() if again else found, np.bincount(places).tolist(), strict=False)):

            def where() -> str:
                return f"line {lines[(places == number).argmax()]}" + f": {cell.text!r:.60}" * bool(cell.text)  # noqa: B023

            for trait in self._traits(cell):
                self.counts[trait] += count
                if trait not in self._firsts:
                    self._firsts[trait] = where()
            if cell.unit and len(self._units) < 2 and unit_key(cell.unit) not in self._units:
                self._units[unit_key(cell.unit)] = cell.unit, where()
            if cell.kind == "limit" and len(self._spellings) <= MAX_CATEGORIES:
                self._limits["<" if cell.text[0] in "<≤" else ">"].add(cell.text.lstrip("<>≤≥= "))
            if cell.kind in EXACT:
                self._note_sizes(cell.kind, abs(cell.number), abs(cell.number))
            if cell.kind not in ("plain", "gap") and len(self._spellings) <= 4 * MAX_CATEGORIES:
                self._spellings[cell.text], self._spaces = None, self._spaces + count * cell.text.count(" ")
        return found, places

    def _traits(self, cell: Cell) -> list[str]:
        first, second = cell.readings
        if isnan(first) and isnan(second):
            return [cell.kind, *(["unreadable"] if cell.kind == "date" else [])]
        traits: list[str] = [
            cell.kind,
            *(["huge"] if abs(first) > LARGEST_NUMBER or abs(second) > LARGEST_NUMBER else []),
        ]
        if cell.text[0] in "<>≤≥":
            traits.append("censored")
        if first == second:
            return [*traits, *(["hundreds"] if 100 <= first < 1000 else [])]
        if isnan(first) or isnan(second):
            return [*traits, "second" if isnan(first) else "first"]
        return [*traits, "either", "comma" if "," in cell.text else "round" if cell.text.endswith("0") else "point"]

    @property
    def _has_one_unit(self) -> bool:
        """An unknown ending is a unit only if every number has it."""
        counts = self.counts
        is_throughout = not (counts["plain"] or counts["word"]) and (len(self._spellings) > 2 or bool(self._expected))
        return len(self._units) == 1 and (not counts["suffixed"] or bool(counts["measure"]) or is_throughout)

    @property
    def _words(self) -> int:
        counts, are_bands = self.counts, bool(self._limits["<"] & self._limits[">"]) and not self.counts["plain"]
        return (
            counts["word"]
            + counts["date"]
            + counts["suffixed"] * (not self._has_one_unit)
            + counts["limit"] * are_bands
        )

    @property
    def content(self) -> Content:
        counts = self.counts
        if 2 * counts["date"] > sum(counts[kind] for kind in (*_NUMBERS, "date", "word")):
            return "dates"
        if self._is_declared or self._words:
            return "categories"
        if counts["plain"] or counts["measure"] or counts["suffixed"] or self._expected == "numbers":
            return "numbers"
        # Bands such as <50 and ≥50 would become one number.
        is_text = len(self._spellings) > 1 if counts["limit"] else counts["placeholder"]
        return "categories" if is_text else "numbers"

    @property
    def _reading(self) -> int:
        if self.counts["first"] or self.counts["second"]:
            return int(not self.counts["first"])
        return int(self._decimal == ",")

    def _converted(self, found: list[Cell], places: Array) -> Array:
        content, reading = self.content, self._reading
        if content == "categories" or (content == "dates" and not self._is_included):
            values = [nan if cell.kind == "gap" else code_of(cell.text) for cell in found]
        else:
            values = [
                nan if (each := cell.readings[reading]) in self.markers.numbers and cell.kind in EXACT else each
                for cell in found
            ]
        if any(cell.kind != "gap" for cell in found):
            self._guesses.add((content, reading if self.counts["either"] else None))
        with np.errstate(over="ignore"):
            return np.asarray(np.array(values, np.float32)[places])

    @property
    def needs_second_pass(self) -> bool:
        return not self.unusable and not self._guesses <= {(self.content, self._reading), (self.content, None)}

    @property
    def unusable(self) -> str | None:
        """What it holds, if that is neither numbers nor categories."""
        if self._is_included or self._is_declared or self._expected == "categories" or self.content == "numbers":
            return None
        if self.content == "dates":
            return "dates"
        kinds = len(self._spellings)
        if (
            kinds > 10
            and all(_PAIR.fullmatch(each) or parse(each).kind != "word" for each in self._spellings)
            and self.counts["word"]
        ):
            return "pairs of numbers, which need a column each"
        cells = sum(self.counts[kind] for kind in ("placeholder", "date", "word", "limit", "measure", "suffixed"))
        # A few cells must be sentences that nearly all differ. Among many, phrases that often differ are enough.
        is_prose = (
            4 * kinds > cells < 2 * self._spaces if kinds >= 50 else kinds > 2 and 2 * kinds > cells < self._spaces
        )
        is_varied = kinds > MAX_CATEGORIES and len(self.categories()) > MAX_CATEGORIES
        return (
            "free text"
            if (is_prose or is_varied) and self._words > self.counts["plain"] + self.counts["measure"]
            else None
        )

    @property
    def unit(self) -> str | None:
        if self.content == "dates":
            return DAYS if self._is_included else None
        is_usual = self.counts["plain"] <= sum(self.counts[kind] for kind in _NUMBERS[1:])
        return next(iter(self._units.values()))[0] if self.content == "numbers" and self._units and is_usual else None

    @property
    def has_decimal_commas(self) -> bool:
        return self.content == "numbers" and bool(self.counts["second"])

    def categories(self) -> dict[float, list[str]]:
        """Each one's spellings."""
        found: dict[float, list[str]] = {}
        for spelling in self._spellings:
            found.setdefault(code_of(spelling), []).append(spelling)
        return found

    def refuse(self, trait: str, fault: str) -> None:
        if self.counts[trait]:
            raise DataError(f"column {self.name!r} {fault}", self._firsts[trait])

    def _rarest(self, *traits: str) -> str:
        return min((each for each in traits if self.counts[each]), key=self.counts.__getitem__)

    def require_consistent(self, separator: str, is_beside_commas: bool) -> None:
        """Other columns can cast doubt on a mark, and never settle it."""
        counts, content = self.counts, self.content
        if self.unusable:
            return
        if content == "categories":
            if counts["plain"] or counts["measure"]:
                is_odd_text = self._words <= counts["plain"] + counts["measure"]
                odd = self._rarest(*(("word", "date", "suffixed") if is_odd_text else ("plain", "measure")))
                self.refuse(
                    odd, "mixes numbers with text: mend it, or list it under categories, or the odd value under missing"
                )
            if len(self.categories()) > MAX_CATEGORIES:
                raise DataError(f"column {self.name!r} has over {MAX_CATEGORIES:,} categories; list it under ignore")
        elif content == "dates":
            for trait in ("word", *_NUMBERS, "unreadable"):
                self.refuse(trait, "has a cell that is no date with a year of four digits; write dates as 2026-03-31")
            self._require_one_style(
                "days first with months first",
                "dates in which the day or the month could come first; write them as 2026-03-31",
            )
        else:
            if counts["huge"]:
                raise self._too_large(self._firsts["huge"])
            self._require_one_unit()
            # Had 250.000 three decimals, 980 beside it would have them too.
            is_uneven = separator not in ("", ",") and counts["round"] and counts["hundreds"]
            is_doubted = not self._decimal and (counts["comma"] or separator == ";" or is_beside_commas or is_uneven)
            advice = "marks that could be decimals or thousands; set decimal (--decimal) to . or ,"
            self._require_one_style("decimal points with decimal commas", advice if is_doubted else None)

    def _require_one_style(self, styles: str, doubt: str | None) -> None:
        if self.counts["first"] and self.counts["second"]:
            self.refuse(self._rarest("first", "second"), f"mixes {styles}")
        if doubt and not (self.counts["first"] or self.counts["second"]):
            self.refuse("either", f"has {doubt}")

    def _require_one_unit(self) -> None:
        places = [where for _, where in self._units.values()]
        (least, greatest), (least_measure, greatest_measure) = self._sizes["plain"], self._sizes["measure"]
        # A unit that few cells give may be given for being another, as in an age of 6 months.
        is_odd = least_measure < least / 2 or greatest_measure > 2 * greatest or bool(SPANS & self._units.keys())
        is_exception = 0 < self.counts["measure"] < self.counts["plain"] and is_odd and "l" not in self._units
        if is_exception or ("%" in self._units and 0 < greatest <= 1):
            places.append(self._firsts["plain"])
        if len(places) > 1:
            advice = "convert them to one, or list it under categories"
            raise DataError(f"column {self.name!r} has numbers in two units: {advice}", "; ".join(places))
