"""`fedchain predict`."""

import sys
from pathlib import Path

import click


def _as_text(cell: str) -> str:
    """Keep a spreadsheet from taking a name for a formula."""
    is_number = cell.lstrip("+-").replace(".", "", 1).isdigit()
    return f"'{cell}" if cell.startswith(("=", "+", "-", "@", "\t", "\r")) and len(cell) > 1 and not is_number else cell


@click.command()
@click.argument("folder", metavar="DIR", type=click.Path(exists=True, path_type=Path))
@click.argument("path", type=click.Path(path_type=Path))
def predict(folder: Path, path: Path) -> None:
    """Classify the data at PATH with the model in DIR, as CSV."""
    import csv

    from fedchain.aggregation.checkpoint import Checkpoint
    from fedchain.data.formats import read_inputs
    from fedchain.federation.results import MODEL_FILE
    from fedchain.learning.network import Network

    file = folder / MODEL_FILE if folder.is_dir() else folder
    checkpoint = Checkpoint.from_export(file.read_bytes(), str(file))
    examples = read_inputs(path, checkpoint.card.data)
    network = Network(checkpoint.card)
    network.load(checkpoint.weights)
    names = list(map(_as_text, checkpoint.card.data.classes))
    columns = {
        name: list(map(_as_text, values.tolist())) if values.dtype.kind == "U" else values.tolist()
        for name, values in examples.origin.items()
    }
    columns["prediction"] = [names[number] for number in network.predict(examples.inputs).tolist()]
    with open(sys.stdout.fileno(), "w", encoding="utf-8", newline="", closefd=False) as output:
        writer = csv.writer(output, lineterminator="\n")
        writer.writerow(columns)
        writer.writerows(zip(*columns.values(), strict=True))
