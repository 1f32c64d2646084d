"""What one cell of a table can mean. Where it has two meanings, only its column can choose."""

import re
import unicodedata
from collections.abc import Collection
from contextlib import suppress
from datetime import datetime, timedelta
from functools import lru_cache
from math import inf, isnan, nan
from typing import Literal, NamedTuple

import numpy as np
from dateutil import parser

from fedchain.data.naming import hashed
from fedchain.data.units import is_unit
from fedchain.tensors import Array

Kind = Literal["gap", "placeholder", "plain", "limit", "measure", "suffixed", "date", "word"]
Readings = tuple[float, float]

EXACT: tuple[Kind, ...] = ("plain", "measure")
EPOCH = datetime(1970, 1, 1)
# R's, pandas' and SQL's; Excel's errors, of which SPSS writes #NULL!; SAS's and Stata's; and REDCap's.
_GAP = re.compile(
    r"NA|na|UNK|NASK|ASKU|NAVU|NaT|(?i:|nan|n/a|n\.a\.|null|<na>|\\n|\?"
    r"|#(n/a|null!|div/0!|value!|ref!|name\?|num!|nv|wert!)|\$?sysmis|\.[a-z_]?)"
)
# These stand for a gap among numbers, and may be categories among words: Na is sodium, and NP a nurse practitioner.
_PLACEHOLDER = re.compile(
    r"(?i)na|[-–—]{1,3}|none|missing|unknown|n\.?/?d\.?|unk|nask|asku|navu?|ni|inv|msk|np|qs|qi|trc|unc|der|oth|[pn]inf"
)
# The bits of the float32 2**101, and of as many hashes above it as stay finite.
_FIRST_WORD, _WORDS = 0x72000000, 1 << 27
_POWER = re.compile("(?<=[0-9])(?=[⁰¹²³⁴-⁹⁻])")
# A laboratory's mark on an abnormal result. L alone is read as litres, which a column of bare numbers overlooks.
_FLAG = re.compile(r"(?<=\d)(?: H| HH| LL| ?[*↑↓]+)$")
_LONGEST_NUMBER = 80
_NUMBER = re.compile(
    r"(?P<limit>[<>]=?|[≤≥])? ?(?P<currency>[$€£¥])? ?"
    r"(?P<digits>[-+]?[.,]?\d(?:[\d.,'’ ]*\d)?\.?(?:[eE][-+]?\d+)?)(?P<space> *)"
    r"(?P<unit>(?:/?[^\W\d]|[%‰°×*$€£]|10[\^*])\S*(?: \S+)?)?"
)
_MONTH = (
    r"(?:jan(?:v|uary?|vier)?|feb(?:ruary?)?|mar(?:ch|s)?|apr(?:il)?|ma[iy]|jun[ei]?|jul[iy]?|aug(?:ust)?|sep(?:t|tember)?"
    r"|o[ck]t(?:ober)?|nov(?:ember)?|de[cz](?:ember)?|märz?|mrz|févr?|avr|juin|juil|août|déc|ene|abr|ago|dic"
    r"|sty|lut|kwi|maj|cze|lip|sie|wrz|paź|lis|gru)\.?"
)
_TIME = r"\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)? ?(?:[ap]m)? ?(?:z|utc|[-+]\d\d:?(?:\d\d)?)?"
_DATE = re.compile(
    r"(?i)(?:(?:mon|tue|wed|thu|fri|sat|sun)\w*,? )?"
    r"(?:\d{4}([-/.])\d\d?\1\d\d?|\d\d?([-/.]) ?\d\d?\2 ?(?:\d\d){1,2}"
    r"|(?:19|20)\d\d[-/](?:0[1-9]|1[0-2])|(?:0?[1-9]|1[0-2])/(?:19|20)\d\d"
    r"|\d{4}年\d\d?月\d\d?日"
    rf"|(?:\d{{1,4}}(?:st|nd|rd|th)?[-/. ]*)?{_MONTH}[-/ ]*(?:\d\d?(?:st|nd|rd|th)?,? )?(?:\d\d){{1,2}})"
    rf"(?:(?:,? +|[T:]){_TIME})?"
    # 1:40 is a titre.
    rf"|(?!1:\d\d$){_TIME}"
)


def codes_of(words: Collection[str]) -> Array:
    """What stands for each category in a row of inputs."""
    return np.asarray((hashed(words) % _WORDS + _FIRST_WORD).astype(np.int32).view(np.float32))


def _grammar(decimal: str, thousands: str) -> re.Pattern[str]:
    grouped = rf"[1-9]\d{{0,2}}(?:[{thousands}'’ ]\d{{3}})+|[1-9]\d?(?:[{thousands}]\d\d)+[{thousands}]\d{{3}}"
    return re.compile(rf"[-+]?(?:\d*(?:[{decimal}]\d*)?(?:[eE][-+]?\d+)?|(?:{grouped})(?:[{decimal}]\d+)?)")


_STYLES = [
    (_grammar(decimal, thousands), str.maketrans(decimal, ".", f"{thousands}'’ "))
    for decimal, thousands in (".,", ",.")
]


class Cell(NamedTuple):
    kind: Kind
    """A `measure` has a unit that is known, and a `suffixed` number some other ending, as in 2b."""
    text: str
    readings: Readings = (nan, nan)
    """With a decimal point, and with a decimal comma. NaN where the spelling rules that out."""
    unit: str = ""

    @property
    def number(self) -> float:
        """Its first reading that the spelling allows."""
        return self.readings[1] if isnan(self.readings[0]) else self.readings[0]


def _number(text: str, found: re.Match[str]) -> Cell | None:
    digits, unit = found["digits"], (found["currency"] or "") + (found["unit"] or "")
    point, comma = (float(digits.translate(plain)) if valid.fullmatch(digits) else nan for valid, plain in _STYLES)
    if point != point and comma != comma:
        return None
    # Normalising made the micro sign Greek, which Western encodings cannot write.
    unit = unit.replace("μ", "µ")
    if unit and not is_unit(unit, bool(found["space"])):
        if len(unit) > 1 and unit.isupper() and not found["space"]:
            # A code, such as the karyotype 46XX.
            return None
        return Cell("suffixed", text, (point, comma), unit)
    return Cell("limit" if found["limit"] else "measure" if unit else "plain", text, (point, comma), unit)


@lru_cache(maxsize=1 << 14)
def parse(spelling: str) -> Cell:
    text = spelling.strip()
    if len(text) > _LONGEST_NUMBER:
        return Cell("word", text)
    # Or normalising would make 10³ a hundred and three.
    tidy = unicodedata.normalize("NFKC", text if text.isascii() else _POWER.sub("^", text)).replace("−", "-")
    if _GAP.fullmatch(tidy):
        return Cell("gap", text)
    if _PLACEHOLDER.fullmatch(tidy):
        return Cell("placeholder", text)
    if tidy.lower().lstrip("+-") in ("inf", "infinity"):
        return Cell("plain", text, (inf, inf))
    if _DATE.fullmatch(tidy):
        return Cell("date", text)
    return ((found := _NUMBER.fullmatch(_FLAG.sub("", tidy))) and _number(text, found)) or Cell("word", text)


def days_of(date: str) -> Readings:
    """Since 1970, with the month first and with the day first. A year of two digits has no reading."""

    def days(day_first: bool) -> float:
        with suppress(ValueError, OverflowError):
            return (parser.parse(date, default=EPOCH, dayfirst=day_first, ignoretz=True) - EPOCH) / timedelta(1)
        return nan

    with suppress(ValueError):
        return 2 * ((datetime.fromisoformat(date).replace(tzinfo=None) - EPOCH) / timedelta(1),)
    if not re.search(r"\d{4}", date) and not re.fullmatch(_TIME, date, re.IGNORECASE):
        return nan, nan
    if not (parts := re.match(r"(\d\d?)([-/.]) ?(\d\d?)\2", date)):
        return 2 * (days(False),)
    return days(False) if int(parts[1]) <= 12 and parts[2] != "." else nan, days(True) if int(parts[3]) <= 12 else nan
