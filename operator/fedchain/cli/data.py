"""`fedchain data inspect`, `split` and `fetch`."""

import json
import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from fedchain.cli.sources import with_source
from fedchain.errors import listing

if TYPE_CHECKING:
    from fedchain.api.source import Source
    from fedchain.data.split import HoldOut

_SHARE = click.FloatRange(0, 1, max_open=True)
_FOLDER = click.Path(file_okay=False, path_type=Path)


_USUAL = {"Table": ("table", "linear"), "Images": ("images", "cnn"), "DICOM": ("images", "cnn")}


@click.command()
@with_source
@click.option("--json", "as_json", is_flag=True, help="Print JSON, which lists all that is skipped.")
def inspect(source: "Source", as_json: bool) -> None:
    """Read a dataset as a hospital would, and say what it holds and what is skipped. Nothing leaves this machine."""
    import numpy as np

    from fedchain.cli.output import print_left_out, print_skipped, shown
    from fedchain.data.formats import read
    from fedchain.data.identifiers import found_identifiers

    examples = read(Path(source.path), source)
    counts = np.bincount(examples.labels, minlength=len(examples.schema.classes)).tolist()
    classes, columns = dict(zip(examples.schema.classes, counts, strict=True)), examples.schema.columns
    categories = {name: list(words) for name, words in examples.words.items()}
    if as_json:
        found = {"examples": len(examples), "patients": examples.patients, "classes": classes, "format": source.format}
        table = {
            "columns": columns,
            "categories": categories,
            "missing": examples.missing,
            "leftOut": examples.schema.left_out,
        }
        click.echo(json.dumps(found | table | {"skipped": examples.skipped, "notes": examples.notes}))
        return
    note = "" if examples.names_patients else " (none is named, so each record counts as one)"
    click.echo(f"{len(examples):,} examples from {examples.patients:,} patients{note}")
    for name, count in classes.items():
        click.echo(shown(f"  {name:<{max(map(len, classes))}}  {count:>9,}"))
    if columns:
        click.echo("Input columns:")
    for name in columns:
        kind = listing(categories[name], " | ") if name in categories else "numbers"
        gaps = f"; {examples.missing[name]:,} missing" if name in examples.missing else ""
        click.echo(shown(f"  {name}: {kind}{gaps}"))
    print_left_out(examples.schema.left_out)
    if telling := found_identifiers(examples, source.include or ()):
        advice = "if so, list it under ignore, unless the task's evaluation data shows the same"
        click.echo(shown(f"Note: {listing(map(repr, telling))} may identify people; {advice}"))
    for line in examples.notes:
        click.echo(shown(f"Note: {line}"))
    print_skipped(examples.skipped)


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
@click.option("--out", required=True, type=_FOLDER, help="A new folder for the parts and fedchain.yaml.")
@click.option("--hospitals", type=click.IntRange(1, 10_000), help="[default: 5, or one for each of --sizes]")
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
@click.option("--test", default=0.2, type=_SHARE, help="The share that is held out for the test.")
@click.option("--validation", default=0.1, type=_SHARE, help="The share that is scored after each round.")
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
    source: "Source",
    out: Path,
    hospitals: int | None,
    sizes: list[float] | None,
    skew: float | None,
    unit_dealt: str,
    zones: int,
    test: float,
    validation: float,
    hold_out: "HoldOut",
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
    from fedchain.cli.output import print_left_out, print_skipped
    from fedchain.data.formats import read_public
    from fedchain.data.split import Dealing, deal
    from fedchain.data.trial import MANIFEST, Trial, write_trial

    sizes = sizes or [1] * (hospitals or 5)
    if hospitals not in (None, len(sizes)):
        raise click.UsageError(f"--sizes names {len(sizes)} hospitals, and --hospitals {hospitals}")
    hospitals = len(sizes)
    usual_name, usual_model = _USUAL.get(source.format, ("ecg", "ecg"))
    # A few dozen long records are too few patients to learn from under a guarantee per patient.
    privacy = {"epsilon": epsilon, "delta": 1e-5, "unit": unit or ("Example" if source.format == "WFDB" else "Patient")}
    task: dict[str, Any] = {
        "model": {"name": model or usual_model},
        "rounds": rounds,
        "privacy": privacy,
    }
    task |= {} if pool is None else {"rewards": {"pool": pool}}
    encryption: dict[str, Any] = {"scheme": scheme or ("BFV" if hospitals > 1 else "None")}
    encryption |= {"minGroup": 2} if hospitals == 2 and scheme != "None" else {}
    task["encryption"] = encryption | ({"publisherKey": publisher_key} if publisher_key else {})
    examples = read_public(Path(source.path), source)
    print_skipped(examples.skipped, err=True)
    print_left_out(examples.schema.left_out, err=True)
    dealt = deal(examples, Dealing(sizes, unit_dealt == "examples", skew), validation, test, hold_out, seed)
    write_trial(out, Trial(name or usual_name, zones, task, embedded), examples, dealt, source)
    click.echo(
        f"Dealt {sum(map(len, dealt.hospitals)):,} examples to {hospitals} hospitals, and kept "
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
