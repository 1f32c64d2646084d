"""Rows on standard output."""

import csv
import json
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import click

from fedchain.errors import listing

if TYPE_CHECKING:
    from pydantic import BaseModel


def _as_text(cell: Any) -> Any:
    """Keep a spreadsheet from taking a name for a formula."""
    if not isinstance(cell, str) or len(cell) < 2 or cell[0] not in "=+-@\t\r":
        return cell
    return cell if cell[1:].replace(".", "", 1).isdigit() and cell[0] in "+-" else f"'{cell}"


def print_csv(header: Sequence[str], rows: Iterable[Iterable[Any]]) -> None:
    with open(sys.stdout.fileno(), "w", encoding="utf-8", newline="", closefd=False) as output:
        writer = csv.writer(output, lineterminator="\n")
        writer.writerow(map(_as_text, header))
        writer.writerows(map(_as_text, row) for row in rows)


def print_skipped(skipped: Mapping[str, str], err: bool = False, in_full: bool = False) -> None:
    by_reason: dict[str, list[str]] = {}
    for what, why in skipped.items():
        by_reason.setdefault(why, []).append(what if in_full or len(what) <= 200 else f"{what[:200]}…")
    for why, names in by_reason.items():
        click.echo(shown(f"Skipped ({why}): {listing(names, '; ', len(names) if in_full else 5)}"), err=err)


def print_notes(notes: Iterable[str], err: bool = False) -> None:
    for note in notes:
        click.echo(shown(f"Note: {note}"), err=err)


def left_out_line(columns: Sequence[str]) -> str:
    return shown(
        f"Left out, as they identify people or hold dates or free text: {listing(map(repr, columns), most=50)}. "
        "To use one, list it under include."
    )


def print_left_out(columns: Sequence[str], err: bool = False) -> None:
    if columns:
        click.echo(left_out_line(columns), err=err)


def print_rows(header: Sequence[str], rows: list[dict[str, Any]], form: str) -> None:
    if form == "json":
        click.echo(json.dumps(rows, indent=1))
    elif form == "csv":
        print_csv(header, ([row[name] for name in header] for row in rows))
    else:
        lines = [[name.upper() for name in header], *([shown(row[name]) for name in header] for row in rows)]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        click.echo("\n".join("   ".join(map(str.ljust, line, widths, strict=True)).rstrip() for line in lines))


def print_models(kind: type[BaseModel], rows: Sequence[BaseModel], form: str, below: str) -> None:
    """In a table, the field `below` is too long for a column, and follows it under each row's first cell."""
    header, plain = [str(field.alias) for field in kind.model_fields.values()], [each.model_dump() for each in rows]
    print_rows([name for name in header if name != below or form != "table"], plain, form)
    if form == "table":
        for line in dict.fromkeys(f"{row[header[0]]}: {shown(row[below])}" for row in plain if row[below]):
            click.echo(line)


def shown(cell: Any) -> str:
    text = f"{cell:.4g}" if isinstance(cell, float) else "-" if cell is None or cell == "" else str(cell)
    return "".join(each if each.isprintable() else " " for each in text)
