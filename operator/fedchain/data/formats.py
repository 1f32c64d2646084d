"""The way in to the readers."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Protocol, cast

from fedchain.api.source import Format, Source
from fedchain.data.examples import Examples
from fedchain.data.schema import Schema
from fedchain.errors import DataError
from fedchain.tensors import Array

# Imported on use: each pulls in a large library.
_MODULES: dict[Format, str] = {"WFDB": "wfdb_records", "Heartbeats": "heartbeats", "Table": "table"}


class Reader(Protocol):
    SUFFIX: str

    def read(self, path: Path, source: Source) -> Examples: ...

    def read_inputs(self, path: Path, schema: Schema) -> Examples:
        """What a model of this schema needs, whether or not there are labels."""

    def write(self, examples: Examples, rows: Array, origin: Path, source: Source, target: Path) -> None:
        """Save some rows of what was read from `origin`, in the same format."""


def reader(data_format: Format) -> Reader:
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


def read(path: Path, source: Source) -> Examples:
    with _naming(path, source.path):
        return reader(source.format).read(path, source)


def read_inputs(path: Path, schema: Schema) -> Examples:
    with _naming(path, str(path)):
        return reader(schema.format).read_inputs(path, schema)
