"""The public shape of a dataset: what hospitals must agree on."""

import re
import unicodedata
from collections.abc import Iterable
from functools import cached_property, lru_cache
from typing import Literal, Self

from pydantic import Field

from fedchain.api.base import Model
from fedchain.api.source import Reading
from fedchain.data import beats
from fedchain.data.beats import BeatForm
from fedchain.errors import DataError, listing

ECG_CLASSES = ["N", "S", "V", "F", "Q"]
HEARTBEAT_SAMPLES = 187
# The label of a row that teaches nothing and is not scored.
NO_CLASS = -1
# A Table's numbers stay within this. A category is a number beyond it, from its hash, so reading needs no vocabulary.
LARGEST_NUMBER = 1e30
Kind = Literal["WFDB", "Heartbeats", "Table", "Images"]
_FORM_WORDS = {"Marked": "", "Centred": " of centred beats", "InContext": " of beats in their records' context"}


def name_key(name: str) -> str:
    """Names of columns and classes match whatever their case, spacing or final full stop, and 1.0 is the class 1."""
    tidy = " ".join(unicodedata.normalize("NFKC", name).replace("\0", "").split())
    return re.sub(r"^(-?\d+)[.,]0*(e[-+]?0+)?$", r"\1", tidy.casefold()).removesuffix(".")


@lru_cache(maxsize=64)
def _keys(names: tuple[str, ...]) -> frozenset[str]:
    return frozenset(map(name_key, names))


class Layout(Model):
    format: Kind
    """DICOM is read as Images, so one task can have both."""
    columns: list[str] = []  # noqa: RUF012
    """A Table's input columns."""
    categories: list[str] = []  # noqa: RUF012
    """Those of them that hold categories."""
    side: int | None = None
    """Of a picture."""
    reading: Reading | None = None
    left_out: list[str] = Field(default=[], exclude_if=lambda names: not names)
    """Columns that identify people, or hold dates or free text, and so are not inputs."""
    units: dict[str, str] = Field(default={}, exclude_if=lambda units: not units)
    """Those that the evaluation data writes after a column's numbers."""
    beat_form: BeatForm = Field(default="Marked", exclude_if=lambda form: form == "Marked")
    """What a WFDB example holds."""

    @property
    def is_ecg(self) -> bool:
        return self.format in ("WFDB", "Heartbeats")

    @property
    def shape(self) -> tuple[int, ...]:
        """Of one example."""
        if self.side:
            return self.side, self.side, 3
        if self.format == "WFDB":
            return (beats.CONTEXT.stop if self.beat_form == "InContext" else beats.WIDTH,)
        return (HEARTBEAT_SAMPLES if self.format == "Heartbeats" else len(self.columns),)

    @cached_property
    def signature(self) -> tuple[str, frozenset[str], frozenset[str]]:
        kind = f"{self.format} of {self.side} pixels a side" if self.side else self.format
        return kind + _FORM_WORDS[self.beat_form], _keys(tuple(self.columns)), _keys(tuple(self.categories))

    def _changed(self, **changes: object) -> Self:
        # A copy would keep the cached signature.
        return type(self)(**{name: getattr(self, name) for name in type(self).model_fields} | changes)

    def with_beat_form(self, form: BeatForm) -> Self:
        """No other format than WFDB has one."""
        return self._changed(beat_form=form) if self.format == "WFDB" else self

    def without(self, identifiers: Iterable[str]) -> Self:
        """They are named as left out, whether or not they were here."""
        out = {name_key(name): name for name in (*identifiers, *self.left_out)}
        kept = {
            part: [name for name in getattr(self, part) if name_key(name) not in out]
            for part in ("columns", "categories")
        }
        if self.columns and not kept["columns"]:
            raise DataError(
                "every input column identifies people or holds dates or free text: "
                f"{listing(map(repr, self.columns))}; "
                "to use one, list it under include"
            )
        return self._changed(**kept, left_out=sorted(out.values()))

    def with_classes(self, classes: list[str]) -> Schema:
        return Schema(**{name: getattr(self, name) for name in Layout.model_fields}, classes=classes)

    def difference(self, expected: Layout) -> str | None:
        if self.signature == expected.signature:
            return None
        (kind, ours, our_categories), (wanted, theirs, their_categories) = self.signature, expected.signature
        if kind != wanted:
            return f"it is {kind}, not {wanted}"
        if ours == theirs:
            unlike = (repr(name) for name in self.columns if name_key(name) in our_categories ^ their_categories)
            return f"only one of them has categories in the column {listing(unlike)}"
        lacks = [repr(name) for name in expected.columns if name_key(name) not in ours]
        adds = [repr(name) for name in self.columns if name_key(name) not in theirs]
        parts = [
            f"it {verb} the column {listing(names)}" for verb, names in (("lacks", lacks), ("adds", adds)) if names
        ]
        is_left_out = (theirs - ours) & _keys(tuple(self.left_out))
        advice = "; one that seems to identify people is used only if it is listed under include" * bool(is_left_out)
        return ", and ".join(parts) + advice


class Schema(Layout):
    classes: list[str]
