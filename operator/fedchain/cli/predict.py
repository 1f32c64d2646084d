"""`fedchain predict` and `fedchain export`."""

import hashlib
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from fedchain.cli.sources import with_fields
from fedchain.errors import FedChainError, listing

if TYPE_CHECKING:
    from fedchain.aggregation.checkpoint import Card
    from fedchain.data.examples import Examples
    from fedchain.learning.network import Network
    from fedchain.tensors import Array

_MODEL = click.argument("folder", metavar="DIR", type=click.Path(exists=True, path_type=Path))
_CHECKED_EXAMPLES = 256


def load_model(folder: Path) -> tuple[Card, Network]:
    from fedchain.aggregation.checkpoint import Checkpoint
    from fedchain.audit.bundle import FROZEN_FILE, HISTORY_FILE, MODEL_FILE
    from fedchain.blob import Blob
    from fedchain.learning.catalogue import require_fit
    from fedchain.learning.frozen import Frozen
    from fedchain.learning.network import Network
    from fedchain.store.cid import cid_of

    file = folder / MODEL_FILE if folder.is_dir() else folder
    checkpoint, history = Checkpoint.from_export(content := file.read_bytes(), str(file)), file.parent / HISTORY_FILE
    # Version 1 has no checksum of its own.
    is_checked_by_history = checkpoint.card.version == 1 and file.name == MODEL_FILE and history.exists()
    if is_checked_by_history and hashlib.sha256(content).hexdigest().encode() not in history.read_bytes():
        raise FedChainError(f"{file} is damaged: it is not a model that {history} names")
    card, beside = checkpoint.card, file.with_name(FROZEN_FILE)
    require_fit(card.model, card.data.format)
    frozen = Blob.open(beside) if card.frozen and beside.exists() else None
    if card.frozen != (frozen and cid_of(frozen)):
        raise FedChainError(f"{beside} is missing or is another model's; it holds the weights that did not train")
    network = Network(card, Frozen(frozen))
    network.load(checkpoint.weights)
    return card, network


@click.command()
@_MODEL
@click.argument("path", type=click.Path(path_type=Path))
@click.option(
    "--keep", metavar="COLUMN", multiple=True, help="A table's column to copy beside each answer. May be repeated."
)
@click.option(
    "--accept",
    metavar="COLUMN",
    multiple=True,
    help="Answer, with flags, although this column is empty or out of range. May be repeated.",
)
@with_fields("patient", "columns", "categories", "missing", "encoding", "decimal", "leads")
def predict(folder: Path, path: Path, keep: tuple[str, ...], accept: tuple[str, ...], fields: dict[str, Any]) -> None:
    """Classify the data at PATH with the model in DIR, as CSV with each class's probability.

    It is read by the rules that the model keeps. --missing and --categories add to those, and the others replace them.
    """
    from fedchain.api.source import Reading
    from fedchain.api.validation import checked
    from fedchain.cli.output import print_csv, print_notes, print_skipped
    from fedchain.data.formats import read_inputs
    from fedchain.data.rows import spans

    card, network = load_model(folder)
    reading = card.data.reading or Reading(format=card.data.format)
    reading = reading.overridden(checked(Reading, {"format": reading.format, **fields})) if fields else reading
    keep = (*filter(None, [fields.get("patient")]), *keep)
    examples, classes = (
        read_inputs(path, card.data.model_copy(update={"reading": reading}), keep, card.vocabulary),
        card.data.classes,
    )
    print_notes(examples.notes, err=True)
    print_skipped(examples.skipped, err=True, in_full=True)
    flags = {"flags": _flags(card, examples, accept)} if card.data.format == "Table" else {}
    chances = network.probabilities(examples.inputs)

    def columns(span: slice) -> list[list[object]]:
        origin, notes = ([values[span].tolist() for values in each.values()] for each in (examples.origin, flags))
        chosen = [classes[number] for number in chances[span].argmax(1).tolist()]
        return [*origin, [*chosen], *chances[span].T.astype(float).round(6).tolist(), *notes]

    answers = ["prediction", *(f"p({name})" for name in classes), *flags]
    header = [*(f"{name} (input)" if name in answers else name for name in examples.origin), *answers]
    print_csv(header, (row for span in spans(len(examples), 1 << 16) for row in zip(*columns(span), strict=True)))


def _flags(card: Card, examples: Examples, accept: tuple[str, ...]) -> Array:
    from fedchain.cli.output import print_notes
    from fedchain.data.ranges import Comparison

    comparison = Comparison(examples, card.ranges, card.vocabulary)
    if faults := comparison.faults(accept):
        raise FedChainError(f"the file is unlike what the model learnt from: {faults} (--accept COLUMN answers anyway)")
    flags, notes = comparison.flags(), []
    for name, words in examples.words.items():
        known = set(card.vocabulary.get(name, words).values())
        if strange := [repr(word) for word, code in words.items() if code not in known]:
            notes.append(f"in the column {name!r}, the model has no input of its own for {listing(strange)}")
    for name, unit in examples.units.items():
        if name not in card.data.units:
            notes.append(f"the column {name!r} is in {unit}, and the model does not say what unit it learnt")
    if not card.ranges:
        notes.append("the model holds no ranges, so a column in another unit would go unnoticed")
    if count := int((flags != "").sum()):
        notes.append(f"{count:,} of {len(flags):,} rows are unlike what the model learnt from: see their flags")
    print_notes(notes, err=True)
    return flags


@click.command()
@_MODEL
@click.option("--out", type=click.Path(dir_okay=False, path_type=Path), help="[default: model.onnx, beside the model]")
@click.option("--check", type=click.Path(path_type=Path), help="Data to check it on.  [default: made-up inputs]")
def export(folder: Path, out: Path | None, check: Path | None) -> None:
    """Write the model in DIR as ONNX, once onnxruntime has given the same probabilities with it."""
    from fedchain.data.formats import read_inputs
    from fedchain.durable import write_file
    from fedchain.learning.exporting import exported, made_up

    card, network = load_model(folder)
    inputs = read_inputs(check, card.data, vocabulary=card.vocabulary).inputs if check else made_up(card)
    samples = inputs[:: len(inputs) // (_CHECKED_EXAMPLES // (16 if card.data.side else 1)) + 1]
    content, difference = exported(network, card, samples)
    write_file(out := out or (folder if folder.is_dir() else folder.parent) / "model.onnx", content)
    click.echo(f"Wrote {out}. On {len(samples)} examples, no probability differs by more than {difference:.1g}.")
    if card.version == 1 and (columns := [name for name, words in (card.vocabulary or {}).items() if words]):
        click.echo(
            f"Warning: this model began under 0.1, so it and {out} hold every value that the validation set had in "
            f"{listing(map(repr, columns), most=50)}. If those identify people, share neither, and train a new one.",
            err=True,
        )
