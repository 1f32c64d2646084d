"""What a task asks of a reader."""

from collections.abc import Collection
from dataclasses import dataclass

from fedchain.api.source import Source
from fedchain.data import identifiers
from fedchain.data.beats import BeatForm
from fedchain.data.cache import Cache
from fedchain.data.schema import name_key


@dataclass(frozen=True)
class Needs:
    side: int = 32
    """Of a picture, in pixels. The default is for looking at a dataset, with no model."""
    cache: Cache = Cache()  # noqa: RUF009
    left_out: Collection[str] = ()
    """Columns that the task leaves out."""
    categories: Collection[str] | None = None
    """Columns in which the task has categories, where that is settled. It has numbers in the others."""
    keeps_identifiers: bool = False
    """Those that only their own names give away."""
    finds_patients: bool = False
    """Where the source names no `patient`, rows with the same identifiers are one patient's. For public data only."""
    guesses_patients: bool = False
    """Where no identifier's name says whose a row is, the values may. A wrong guess only withholds more of them."""
    beat_form: BeatForm = "Centred"
    """Of a WFDB example. In the default, none depends on a distant beat."""

    def identifiers_among(self, columns: Collection[str], source: Source) -> list[str]:
        out, wanted = set(map(name_key, self.left_out)), set(map(name_key, source.include or ()))
        doubted = () if self.keeps_identifiers else [name for name in columns if name_key(name) not in wanted]
        out |= {name_key(name) for name in doubted if identifiers.is_named_as_identifier(name)}
        return [name for name in columns if name_key(name) in out]
