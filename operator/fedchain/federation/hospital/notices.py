"""What a hospital finds out about a task's evaluation sets. It stays here, and changes nothing that the hub can see."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from fedchain.blob import Blob
from fedchain.data import formats
from fedchain.data.cache import Cache
from fedchain.data.examples import Examples
from fedchain.data.overlap import Overlap
from fedchain.data.ranges import unlikeness
from fedchain.durable import write_file
from fedchain.errors import FedChainError
from fedchain.federation.settings import HospitalSettings
from fedchain.learning.beat_forms import conformed_evaluation


def notice_file(state: Path, task: str) -> Path:
    return state / "notices" / f"{task}.txt"


def _evaluation_set(own: Examples, settings: HospitalSettings, use: str, published: Blob) -> Examples:
    """Only its files, where they are at hand, have its patients' names, and its images rather than their features."""
    source = settings.evaluation.get(use)
    if not source or (settings.dataset.trial and own.schema.format != "Table"):
        return conformed_evaluation(Examples.unpack(published.read()), own.schema)
    return formats.read_like(Path(source.path), source, own.schema, Cache.kept_in(settings.state))


def compare_with_evaluation(own: Examples, settings: HospitalSettings, published: Mapping[str, Blob]) -> str:
    notices = []
    for use, content in published.items():
        with suppress(FedChainError):
            other = _evaluation_set(own, settings, use, content)
            if other.inputs.shape[1:] == own.inputs.shape[1:]:
                notices += [Overlap.of(own, other).notice(f"the {use} set"), unlikeness(own, other, f"the {use} set")]
    if words := "\n".join(filter(None, notices)):
        with suppress(OSError):
            write_file(notice_file(settings.state, settings.task), f"{words}\n".encode())
    return words
