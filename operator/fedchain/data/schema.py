"""The public shape of a dataset: what hospitals must agree on."""

import re
import unicodedata
from functools import cached_property, lru_cache

from fedchain.api.base import Model
from fedchain.api.source import Format
from fedchain.data import beats
from fedchain.errors import DataError, listing

ECG_CLASSES = ["N", "S", "V", "F", "Q"]
HEARTBEAT_SAMPLES = 187
# The label of a row that teaches nothing and is not scored.
NO_CLASS = -1


def name_key(name: str) -> str:
    """Names of columns and classes match whatever their case, spacing or final full stop, and 1.0 is the class 1."""
    tidy = " ".join(unicodedata.normalize("NFKC", name).replace("\0", "").split())
    return re.sub(r"^(-?\d+)[.,]0*$", r"\1", tidy).casefold().removesuffix(".")


@lru_cache(maxsize=64)
def _keys(names: tuple[str, ...]) -> frozenset[str]:
    return frozenset(map(name_key, names))


class Layout(Model):
    format: Format
    columns: list[str] = []  # noqa: RUF012
    """A Table's input columns."""

    @property
    def width(self) -> int:
        """Of one example."""
        return {"WFDB": beats.WIDTH, "Heartbeats": HEARTBEAT_SAMPLES, "Table": len(self.columns)}[self.format]

    @cached_property
    def signature(self) -> tuple[str, frozenset[str]]:
        return self.format, _keys(tuple(self.columns))

    def difference(self, expected: "Layout") -> str | None:
        if self.format != expected.format:
            return f"it is {self.format}, not {expected.format}"
        ours, theirs = self.signature[1], expected.signature[1]
        if ours is theirs or ours == theirs:
            return None
        lacks = [repr(name) for name in expected.columns if name_key(name) not in ours]
        adds = [repr(name) for name in self.columns if name_key(name) not in theirs]
        parts = [
            f"it {verb} the column {listing(names)}" for verb, names in (("lacks", lacks), ("adds", adds)) if names
        ]
        return ", and ".join(parts)


class Schema(Layout):
    classes: list[str]

    def class_numbers(self, classes: list[str], what: str = "a label", skip_strangers: bool = False) -> list[int]:
        """Where each of these classes stands among a task's."""
        numbers = {name_key(name): number for number, name in enumerate(classes)}
        strangers = [repr(name) for name in self.classes if name_key(name) not in numbers]
        if strangers and not skip_strangers:
            raise DataError(f"{what} is not among the task's classes, {listing(classes)}", listing(strangers))
        return [numbers.get(name_key(name), NO_CLASS) for name in self.classes]
