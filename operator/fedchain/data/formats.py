"""The way in to the readers."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Any, Protocol, cast

from fedchain import plugins
from fedchain.api.source import Source
from fedchain.data import identifiers
from fedchain.data.cache import Cache
from fedchain.data.examples import Examples, Vocabulary
from fedchain.data.needs import Needs as Needs
from fedchain.data.schema import Schema
from fedchain.errors import DataError, FedChainError
from fedchain.tensors import Array

# Imported on use: each pulls in a large library.
_MODULES = {
    "WFDB": "wfdb_records",
    "Heartbeats": "heartbeats",
    "Table": "table",
    "Images": "pictures",
    "DICOM": "pictures",
}


class Reader(Protocol):
    SUFFIX: str

    def read(self, path: Path, source: Source, needs: Needs) -> Examples: ...

    def read_inputs(self, path: Path, schema: Schema) -> Examples:
        """What a model of this schema needs, whether or not there are labels."""

    def write(self, examples: Examples, rows: Array, source: Source, target: Path) -> dict[str, Any]:
        """Save some rows of what was read, in the same format. Returns the fields of a source that reads them."""


def reader(data_format: str) -> Reader:
    if data_format not in _MODULES:
        raise FedChainError(f"{data_format} is a reader of your own, and FedChain cannot write its format")
    return cast(Reader, import_module(f"fedchain.data.{_MODULES[data_format]}"))


@contextmanager
def _naming(path: Path, shown: str) -> Iterator[None]:
    try:
        # A WFDB record goes by its name without a suffix.
        if not path.exists() and not Path(f"{path}.hea").exists():
            raise DataError("there is no such file or folder")
        yield
    except DataError as error:
        raise DataError(f"{shown}: {error.cause}", error.detail) from None
    except OSError as error:
        raise DataError(f"{shown}: {error.strerror or 'it cannot be read'}", str(error)) from None


def _by_own_reader(name: str, path: Path) -> Examples:
    if not isinstance(examples := plugins.load("readers", name)(path), Examples):
        raise DataError(f"the reader {name} must return Examples.of(...)")
    return examples


def _read_as_spelt(path: Path, source: Source, needs: Needs) -> Examples:
    """With a class for each spelling of a label."""
    with _naming(path, source.path):
        if source.missing and source.format != "Table":
            raise DataError("missing applies only to Table")
        is_built_in = source.format in _MODULES
        found = reader(source.format).read(path, source, needs) if is_built_in else _by_own_reader(source.format, path)
        if len(found.labels) != len(found) or not len(found):
            raise DataError("it holds no labelled examples")
        if not is_built_in:
            found = found.without(needs.identifiers_among(found.schema.columns, source))
        return replace(found, schema=found.schema.model_copy(update={"reading": source.reading}))


def read(path: Path, source: Source, needs: Needs = Needs(), classes: Collection[str] = ()) -> Examples:
    """Labels that differ only in case are one class, unless `classes` or `relabel` names them apart."""
    return _read_as_spelt(path, source, needs).with_spellings_merged([*classes, *(source.relabel or {}).values()])


def telling_columns(examples: Examples, source: Source) -> list[str]:
    """Dates, free text, and those whose values tell patients apart. A hospital's records never decide a task's."""
    return [*examples.unusable, *identifiers.found_identifiers(examples, source.include or ())]


def read_evaluation_set(path: Path, source: Source, needs: Needs = Needs()) -> Examples:
    """Its rare categories lose their words, so that those never reach the hub. The task's classes merge its labels."""
    found = _read_as_spelt(path, source, replace(needs, finds_patients=True, guesses_patients=True))
    with _naming(path, source.path):
        examples = found.without(telling_columns(found, source))
    schema = examples.schema.model_copy(update={"units": examples.units})
    return replace(examples, schema=schema, words=identifiers.common_words(examples))


def read_like(path: Path, source: Source, schema: Schema, cache: Cache = Cache()) -> Examples:  # noqa: B008
    """To compare with a dataset of this schema."""
    needs = Needs(
        schema.side or Needs.side,
        cache,
        schema.left_out,
        schema.categories,
        finds_patients=True,
        beat_form=schema.beat_form,
    )
    return read(path, source, needs).with_classes(schema.classes, skip_strangers=True).conformed(schema)


def read_inputs(path: Path, schema: Schema, keep: Sequence[str] = (), vocabulary: Vocabulary | None = None) -> Examples:
    """A table's `origin` has each row's line, its patient, and the columns to `keep`."""
    with _naming(path, str(path)):
        own = schema.reading.format if schema.reading and schema.reading.format not in _MODULES else None
        if keep and (own or schema.format not in ("Table", "Heartbeats")):
            raise DataError("only a table has columns to keep")
        if own:
            return _by_own_reader(own, path).with_classes([], skip_strangers=True).conformed(schema)
        options: dict[str, Any] = {"Table": {"keep": keep, "vocabulary": vocabulary}, "Heartbeats": {"keep": keep}}
        return reader(schema.format).read_inputs(path, schema, **options.get(schema.format, {}))
