"""Units, as a table writes them after its numbers."""

import re
from collections.abc import Mapping

from fedchain.data.schema import name_key
from fedchain.errors import DataError

DAYS = "days since 1970"
SPANS = {"hour", "day", "week", "month"}
"""Of time, and short enough to be the exception in a column of years or of days."""
_KNOWN = re.compile(
    r"[%‰$€£¥]|°.*|.*/[^\W\d].*|[kcdmunpf](g|l|m|mol|eq|iu|u|s|gy|pa|cal|hz|v)[23]?|mol|iu|gy|m2|cc|mmhg|cmh2o|bpm"
    r"|lb|oz|ft|inch|unit|second|minute|hour|day|week|month|year"
)
_SYNONYMS = {
    **{"mcg": "ug", "inche": "inch", "sec": "second", "min": "minute", "h": "hour", "hr": "hour", "d": "day"},
    **{"wk": "week", "y": "year", "yr": "year"},
}


def unit_key(unit: str) -> str:
    """The same for one unit's usual spellings."""
    key = name_key(unit).replace(" ", "").replace("μ", "u")
    key = key.removesuffix("s") if len(key) > 2 else key
    return _SYNONYMS.get(key, key)


def is_unit(ending: str, is_spaced: bool) -> bool:
    """One letter that touches its number is as likely to be a stage or a side."""
    if len(ending) == 1 and ending.isalpha():
        return is_spaced and ending in "gLlmUsdhy"
    return bool(_KNOWN.fullmatch(unit_key(ending)))


def require_units(own: Mapping[str, str], expected: Mapping[str, str]) -> None:
    """Bare numbers could be in any unit."""
    wanted = {name_key(name): unit for name, unit in expected.items()}
    for name, unit in own.items():
        if unit_key(other := wanted.get(name_key(name), unit)) != unit_key(unit):
            raise DataError(f"column {name!r} must be in {other}, as the evaluation data's is", f"it is in {unit}")
