"""A dataset's fields as options."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import click

_SINGLE = {
    "label": ("COLUMN", "The column of classes, in a Table or in --labels."),
    "patient": ("COLUMN", "The column that says whose row it is."),
    "patient-pattern": ("REGEX", "Finds the patient in a file's path."),
    "labels": ("FILE", "A table of the pictures' classes, relative to PATH.  [default: their folders]"),
    "file": ("COLUMN", "The column of --labels that names a picture.  [default: the first]"),
    "encoding": ("NAME", "Of a table's text, such as cp1252 or utf-16.  [default: UTF-8]"),
    "decimal": (".|,", "The decimal mark of a column whose own numbers leave it in doubt."),
    "columns": ("A,B,...", "The names of all the columns of a Table that has no header."),
}
_REPEATED = {
    "ignore": ("COLUMN", "A column to leave out."),
    "include": ("COLUMN", "A column to use, although it seems to identify people. Dates then count as days."),
    "categories": ("COLUMN", "A column of categories, even if they are numbers."),
    "leads": ("NAME", "A WFDB lead that may be read, best first."),
    "missing": ("COLUMN=VALUE", "A value that means missing; * is every column."),
    "relabel": ("LABEL=CLASS", "The class that a label stands for."),
}
Command = Callable[..., None]


def _value(name: str, given: Any) -> Any:
    if name == "columns":
        return [each.strip() for each in given.split(",")]
    if name not in ("missing", "relabel"):
        return list(given) if name in _REPEATED else given
    if not all("=" in each for each in given):
        raise click.BadParameter(f"give {_REPEATED[name][0]}", param_hint=f"--{name}")
    pairs = [each.rsplit("=", 1) for each in given]
    if name == "relabel":
        return dict(pairs)
    return {column: [code for each, code in pairs if each == column] for column, _ in pairs}


def with_fields(*names: str) -> Callable[[Command], Command]:
    """The command gets those that were given as `fields`, under their names in a manifest."""

    def decorate(command: Command) -> Command:
        @wraps(command)
        def gathering(**rest: Any) -> None:
            from pydantic.alias_generators import to_camel

            keys = [name.replace("-", "_") for name in names]
            fields = {to_camel(key): _value(key, given) for key in keys if (given := rest.pop(key))}
            command(fields=fields, **rest)

        for name in reversed(names):
            (metavar, words), repeats = (_SINGLE | _REPEATED)[name], name in _REPEATED
            click.option(f"--{name}", metavar=metavar, multiple=repeats, help=words + " May be repeated." * repeats)(
                gathering
            )
        return gathering

    return decorate


with_classes = click.option(
    "--classes",
    metavar="A,B,...",
    callback=lambda _, __, given: _value("columns", given) if given else [],
    help="All the classes, in order. Those that differ only in case stay apart.  [default: the labels that are found]",
)


def with_source(command: Command) -> Command:
    @click.argument("path")
    @click.option("--format", "data_format", required=True, metavar="WFDB|Heartbeats|Table|Images|DICOM")
    @with_fields(*_SINGLE, *_REPEATED)
    @wraps(command)
    def checking(path: str, data_format: str, fields: dict[str, Any], **rest: Any) -> None:
        from fedchain.api.source import FORMATS, Source
        from fedchain.api.validation import checked

        data_format = next((each for each in FORMATS if each.lower() == data_format.lower()), data_format)
        command(checked(Source, {"format": data_format, "path": path, **fields}), **rest)

    return checking
