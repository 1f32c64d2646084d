"""`fedchain predict`."""

from pathlib import Path

import click


@click.command()
@click.argument("folder", metavar="DIR", type=click.Path(exists=True, path_type=Path))
@click.argument("path", type=click.Path(path_type=Path))
def predict(folder: Path, path: Path) -> None:
    """Classify the data at PATH with the model in DIR, as CSV."""
    from fedchain.aggregation.checkpoint import Checkpoint
    from fedchain.audit.bundle import MODEL_FILE
    from fedchain.cli.output import print_csv
    from fedchain.data.formats import read_inputs
    from fedchain.learning.network import Network

    file = folder / MODEL_FILE if folder.is_dir() else folder
    checkpoint = Checkpoint.from_export(file.read_bytes(), str(file))
    examples = read_inputs(path, checkpoint.card.data)
    network = Network(checkpoint.card)
    network.load(checkpoint.weights)
    predictions = [checkpoint.card.data.classes[number] for number in network.predict(examples.inputs).tolist()]
    columns = [*(values.tolist() for values in examples.origin.values()), predictions]
    print_csv([*examples.origin, "prediction"], zip(*columns, strict=True))
