"""`fedchain data inspect`."""

import json
from collections.abc import Iterator
from dataclasses import asdict, replace
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from fedchain.cli.sources import with_classes, with_source
from fedchain.errors import listing

if TYPE_CHECKING:
    from fedchain.api.source import Source
    from fedchain.data.examples import Examples
    from fedchain.data.profile import ColumnProfile

_HEADER = ["column", "type", "missing", "min", "q1", "median", "q3", "max", "values"]


def _advice(whole: Examples, kept: Examples, source: Source) -> Iterator[str]:
    """What is found here from the values, which a hospital does not act on by itself."""
    if names := [name for name in kept.schema.left_out if name not in whole.schema.left_out]:
        reasons = (
            f"{name!r} holds {why}" if (why := whole.unusable.get(name)) else f"{name!r} may identify people"
            for name in names
        )
        yield f"{listing(reasons, most=50)}. List each under ignore, unless the task's evaluation data shows the same"
    if empty := [repr(name) for name, gaps in kept.missing.items() if gaps == len(kept)]:
        yield (
            f"no row with a label has a value for {listing(empty)}"
            + "; if other rows do, merge each patient's" * bool(len(kept.unlabelled))
        )
    if source.format == "Table" and kept.names_patients and not source.patient:
        yield "some patients have several rows: set patient to the column that names them"


def _row(name: str, profile: ColumnProfile, words: list[str]) -> dict[str, Any]:
    from fedchain.data.cells import EPOCH

    figures = [profile.min, *(profile.quartiles or (None, None, None)), profile.max]
    shown = (
        None if each is None else (EPOCH + timedelta(each)).date() if profile.type == "date" else f"{each:.7g}"
        for each in figures
    )
    remarks = [
        listing(words, " | "),
        f"in {profile.unit}" if profile.unit and profile.type == "number" else "",
        f"{profile.at_limit:,} such as <5, read at their limit" if profile.at_limit else "",
    ]
    missing = f"{100 * profile.missing_share:.3g}%"
    return dict(zip(_HEADER, [name, profile.type, missing, *shown, "; ".join(filter(None, remarks))], strict=True))


@click.command()
@with_source
@with_classes
@click.option(
    "--against",
    metavar="PATH",
    multiple=True,
    help="An evaluation set, read in the same way, to look in for these rows and patients. May be repeated.",
)
@click.option("--json", "as_json", is_flag=True, help="Print JSON, which lists all that is skipped.")
def inspect(source: Source, classes: list[str], against: tuple[str, ...], as_json: bool) -> None:
    """Read a dataset as a hospital would, and say what it holds and what is skipped. Nothing leaves this machine."""
    import numpy as np

    from fedchain.cli.output import print_left_out, print_notes, print_rows, print_skipped, shown
    from fedchain.data import formats
    from fedchain.data.overlap import Overlap, duplicates
    from fedchain.data.profile import profiles
    from fedchain.data.ranges import unlikeness

    whole = formats.read(Path(source.path), source, formats.Needs(finds_patients=True), classes)
    whole = whole.with_classes(classes) if classes else whole
    examples = whole.without(formats.telling_columns(whole, source))
    others = {
        path: formats.read_like(Path(path), source.model_copy(update={"path": path}), examples.schema)
        for path in against
    }
    unlike = filter(None, (unlikeness(examples, other, path) for path, other in others.items()))
    examples = replace(examples, notes=[*examples.notes, *_advice(whole, examples, source), *unlike])
    counts = np.bincount(examples.labels, minlength=len(examples.schema.classes)).tolist()
    sizes, repeats = dict(zip(examples.schema.classes, counts, strict=True)), duplicates(examples)
    columns = profiles(examples) if examples.schema.format == "Table" else {}
    overlaps = {path: Overlap.of(examples, other) for path, other in others.items()}
    if as_json:
        found = {"examples": len(examples), "patients": examples.patients, "classes": sizes, "format": source.format}
        table = {
            "columns": examples.schema.columns,
            "categories": {name: list(words) for name, words in examples.words.items()},
            "missing": examples.missing,
            "profiles": {name: each.plain() for name, each in columns.items()},
            "leftOut": examples.schema.left_out,
            "unlabelled": len(examples.unlabelled),
        }
        shared = {"duplicates": repeats, "overlaps": {path: asdict(each) for path, each in overlaps.items()}}
        click.echo(json.dumps(found | table | shared | {"skipped": examples.skipped, "notes": examples.notes}))
        return
    note = "" if examples.names_patients else " (none is named, so each record counts as one)"
    click.echo(f"{len(examples):,} examples from {examples.patients:,} patients{note}")
    for name, count in sizes.items():
        click.echo(shown(f"  {name:<{max(map(len, sizes))}}  {count:>9,}"))
    if columns:
        print_rows(
            _HEADER, [_row(name, each, list(examples.words.get(name, ()))) for name, each in columns.items()], "table"
        )
    print_left_out(examples.schema.left_out)
    if telling := [repr(name) for name, each in columns.items() if each.gives_label_away]:
        advice = "List under ignore any that is not known when a prediction is needed."
        click.echo(shown(f"Warning: the label is given away by {listing(telling, most=50)}. {advice}"))
    for path, overlap in overlaps.items():
        notice = overlap.notice(path)
        click.echo(
            shown(f"Warning: {notice}" if notice else f"{path} shares no patient, and no more rows than chance would.")
        )
    if repeats:
        click.echo(f"Duplicate rows, with an earlier one's values and label: {repeats:,}")
    print_notes(examples.notes)
    print_skipped(examples.skipped)
