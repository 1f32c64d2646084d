"""`fedchain data split` and `fetch`."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from fedchain.cli.sources import with_classes, with_source

if TYPE_CHECKING:
    from fedchain.api.source import Source
    from fedchain.data.examples import Examples
    from fedchain.data.split import Deal, HoldOut
    from fedchain.tensors import Array

_SHARE = click.FloatRange(0, 1, max_open=True)
_FOLDER = click.Path(file_okay=False, path_type=Path)


_USUAL = {"Table": ("table", "linear"), "Images": ("images", "cnn"), "DICOM": ("images", "cnn")}


@dataclass(frozen=True)
class _Published:
    """The rows that have one of these values in a column."""

    column: str
    values: list[str]


def _part(context: click.Context, option: click.Parameter, given: tuple[str, ...]) -> float | _Published:
    if not any("=" in each for each in given):
        return float(_SHARE(given[-1], option, context))
    pairs = [each.partition("=") for each in given]
    if len({column for column, _, _ in pairs}) > 1 or not all(column and value for column, _, value in pairs):
        raise click.BadParameter("give a share, or COLUMN=VALUE for each of one column's values")
    return _Published(pairs[0][0], [value for _, _, value in pairs])


_PART: dict[str, Any] = {"metavar": "SHARE|COLUMN=VALUE", "multiple": True, "callback": _part}


def _encryption(hospitals: int, scheme: str | None, publisher_key: str | None) -> dict[str, Any]:
    encryption: dict[str, Any] = {"scheme": scheme or ("BFV" if hospitals > 1 else "None")}
    encryption |= {"minGroup": 2} if hospitals == 2 and scheme != "None" else {}
    return encryption | ({"publisherKey": publisher_key} if publisher_key else {})


def _read(source: Source, classes: list[str], columns: list[str]) -> tuple[Source, Examples, dict[str, Array]]:
    """With the cells of the columns that steer the split. Those are no inputs."""
    from fedchain.cli.output import print_left_out, print_notes, print_skipped
    from fedchain.data import formats
    from fedchain.data.table import LINE, texts_at

    if columns:
        if source.format != "Table":
            raise click.UsageError("only a Table has columns to split by")
        source = source.model_copy(update={"ignore": [*(source.ignore or ()), *columns]})
    examples = formats.read(path := Path(source.path), source, formats.Needs(finds_patients=True), classes)
    examples = examples.without(formats.telling_columns(examples, source))
    print_notes(examples.notes if source.format == "Table" else (), err=True)
    print_skipped(examples.skipped, err=True)
    print_left_out(examples.schema.left_out, err=True)
    cells = {name: texts_at(path, source, name, examples.origin[LINE]) for name in columns}
    return source, examples.with_classes(classes) if classes else examples, cells


def _notes(examples: Examples, dealt: Deal, by: str | None, is_published: bool) -> Iterator[str]:
    import numpy as np

    training = np.concatenate(dealt.hospitals)
    if by and (unused := len(examples) - len(training) - len(dealt.validation) - len(dealt.test)):
        yield f"{unused:,} examples are left out, as their {by} is missing or is not among the largest"
    if empty := sum(not len(each) for each in dealt.hospitals):
        yield f"{empty:,} sites have only held-out examples, and so are no hospitals"
    shared = np.intersect1d(examples.records[training], examples.records[np.r_[dealt.validation, dealt.test]])
    if is_published and len(shared):
        yield f"{len(shared):,} held-out patients are at a hospital too, so scores will be too high"


def _sizes(_: click.Context, __: click.Parameter, text: str | None) -> list[float] | None:
    if text is None:
        return None
    if not re.fullmatch(r"\d{1,9}(\.\d+)?([/,:]\d{1,9}(\.\d+)?)*", text) or not all(
        shares := [*map(float, re.split("[/,:]", text))]
    ):
        raise click.BadParameter("give a share above zero for each hospital, such as 70/30")
    return shares


@click.command()
@with_source
@with_classes
@click.option("--out", required=True, type=_FOLDER, help="A new folder for the parts and fedchain.yaml.")
@click.option("--hospitals", type=click.IntRange(1, 10_000), help="[default: 5, or one for each of --sizes or --by]")
@click.option(
    "--by", metavar="COLUMN", help="Make a hospital of each site in this column, or of the --hospitals largest."
)
@click.option("--sizes", callback=_sizes, help="The hospitals' shares of the examples, such as 70/30.  [default: even]")
@click.option(
    "--skew",
    type=click.FloatRange(0.01, 1000),
    help="Deal each class unevenly, by a Dirichlet draw: 0.1 is severe, and 10 is mild.",
)
@click.option(
    "--deal", "unit_dealt", default="patients", type=click.Choice(["patients", "examples"]), help="What is dealt whole."
)
@click.option("--zones", default=2, type=click.IntRange(1))
@click.option("--test", default=["0.2"], **_PART, help="What is held out for the test. COLUMN=VALUE may be repeated.")
@click.option("--validation", default=["0.1"], **_PART, help="What is scored after each round.")
@click.option(
    "--hold-out",
    default="patients",
    type=click.Choice(["patients", "examples", "DS2"]),
    help="Hold out whole patients, single examples, or MIT-BIH's DS2 records (training on DS1).",
)
@click.option("--seed", default=0, type=click.IntRange(0))
@click.option("--name", help="Of the dataset and the task.  [default: ecg, table or images]")
@click.option("--model", help="[default: ecg, linear for a Table, or cnn for pictures]")
@click.option("--rounds", default=40)
@click.option("--epsilon", default=1.0)
@click.option("--unit", type=click.Choice(["Patient", "Example"]), help="[default: Patient, or Example for WFDB]")
@click.option("--pool", type=int, help="Rewards to share out.")
@click.option(
    "--encryption",
    "scheme",
    type=click.Choice(["BFV", "CKKS", "None"]),
    help="[default: BFV, or None for one hospital]",
)
@click.option("--publisher-key", help="What fedchain keygen prints, so that you can open the model on a cluster.")
@click.option(
    "--embedded", is_flag=True, help="On a cluster too, use the embedded ledger and store, not Fabric and IPFS."
)
def split(
    source: Source,
    classes: list[str],
    out: Path,
    hospitals: int | None,
    by: str | None,
    sizes: list[float] | None,
    skew: float | None,
    unit_dealt: str,
    zones: int,
    test: float | _Published,
    validation: float | _Published,
    hold_out: HoldOut,
    seed: int,
    name: str | None,
    model: str | None,
    rounds: int,
    epsilon: float,
    unit: str | None,
    pool: int | None,
    scheme: str | None,
    publisher_key: str | None,
    embedded: bool,
) -> None:
    """Deal a public dataset to trial hospitals, and write manifests that train on it."""
    from fedchain.cli.output import print_notes
    from fedchain.data.sites import Sites, having
    from fedchain.data.split import Dealing, deal
    from fedchain.data.trial import MANIFEST, Trial, write_trial

    if by and (sizes or skew):
        raise click.UsageError("--by takes the sites as they are, so it goes with neither --sizes nor --skew")
    if sizes and hospitals not in (None, len(sizes)):
        raise click.UsageError(f"--sizes names {len(sizes)} hospitals, and --hospitals {hospitals}")
    published = [each.column for each in (validation, test) if isinstance(each, _Published)]
    source, examples, cells = _read(source, classes, [*filter(None, [by]), *published])
    sites = Sites.of(cells[by], hospitals) if by else None
    names = sites.names if sites else [f"hospital-{each + 1}" for each in range(len(sizes or ()) or hospitals or 5)]
    dealing = Dealing(sizes or [1] * len(names), unit_dealt == "examples", skew, sites.numbers if sites else None)
    validating, testing = (
        having(cells[each.column], each.column, each.values) if isinstance(each, _Published) else each
        for each in (validation, test)
    )
    dealt = deal(examples, dealing, validating, testing, hold_out, seed)
    print_notes(_notes(examples, dealt, by, bool(published)), err=True)
    names = [name for name, rows in zip(names, dealt.hospitals, strict=True) if len(rows)]
    dealt = replace(dealt, hospitals=[rows for rows in dealt.hospitals if len(rows)])
    usual_name, usual_model = _USUAL.get(source.format, ("ecg", "ecg"))
    # A few dozen long records are too few patients to learn from under a guarantee per patient.
    privacy = {"epsilon": epsilon, "delta": 1e-5, "unit": unit or ("Example" if source.format == "WFDB" else "Patient")}
    task: dict[str, Any] = {
        "model": {"name": model or usual_model},
        "rounds": rounds,
        "privacy": privacy,
    }
    task |= {} if pool is None else {"rewards": {"pool": pool}}
    task["encryption"] = _encryption(len(names), scheme, publisher_key)
    write_trial(out, Trial(name or usual_name, zones, task, embedded, names), examples, dealt, source)
    click.echo(
        f"Dealt {sum(map(len, dealt.hospitals)):,} examples to {len(names)} hospitals, and kept "
        f"{len(dealt.validation):,} for validation and {len(dealt.test):,} for the test.\nManifests: {out / MANIFEST}"
    )


@click.command()
@click.argument("dataset", default="mitdb", type=click.Choice(["mitdb", "breast-cancer"]))
@click.option("--out", type=_FOLDER, help="[default: a folder named after the dataset]")
@click.option("--url", default="https://physionet.org/files/mitdb/1.0.0/", help="Where MIT-BIH is published.")
def fetch(dataset: str, out: Path | None, url: str) -> None:
    """Download MIT-BIH (90 MB), or write out scikit-learn's breast cancer table."""
    from fedchain.data.fetch import fetch_mitdb, write_breast_cancer

    folder = out or Path(dataset)
    if dataset == "breast-cancer":
        click.echo(f"Wrote {write_breast_cancer(folder)}: Breast Cancer Wisconsin (Wolberg, Street and Mangasarian).")
        return
    fetch_mitdb(folder, url, lambda done, files: click.echo(f"\r{done}/{files} files", nl=done == files, err=True))
    click.echo(f"{folder} holds the MIT-BIH Arrhythmia Database (Moody and Mark; PhysioNet; ODC-By 1.0).")
