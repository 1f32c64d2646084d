"""`kubectl fedchain download`."""

from pathlib import Path

import click

from fedchain.cli.kubectl import CONSORTIUM, IMAGE, Kubectl, with_kubectl
from fedchain.cli.options import KEY, STATE
from fedchain.errors import FedChainError


@click.command()
@click.argument("task")
@click.option(
    "--out", type=click.Path(file_okay=False, path_type=Path), help="[default: a folder named after the task]"
)
@KEY
@STATE
@click.option("--hospital", help="Open the model as this member, with the key on its state volume.")
@IMAGE
@CONSORTIUM
@with_kubectl
def download(
    kubectl: Kubectl,
    task: str,
    out: Path | None,
    key: Path | None,
    state: Path,
    hospital: str | None,
    image: str | None,
    consortium: str | None,
) -> None:
    """Save a task's newest model, report, result and audit bundle. This works after the task is deleted, too."""
    from fedchain.audit import bundle, damage, unsealing
    from fedchain.cli import errands
    from fedchain.cli.member import borrow_key
    from fedchain.cli.report import write_report
    from fedchain.cli.summary import summary
    from fedchain.identity.envelope import Opener, openers_in

    if key and hospital:
        raise click.UsageError("give either --key or --hospital")
    openers = [Opener.read(key)] if key else openers_in(state)
    consortium, known_as = errands.locate(kubectl, task, consortium)
    files = errands.send(kubectl, consortium, download=known_as)
    result = bundle.result_in(files)
    folder = out or Path(result.task)
    damage.require_room(folder, result.uid)
    files, locked = unsealing.with_model(
        files,
        lambda history: filter(None, [borrow_key(kubectl, hospital, image, history)]) if hospital else openers,
    )
    # An earlier download from a task that was still running has no seal, and is out of date.
    if bundle.SEAL_FILE in files and (folder / bundle.SEAL_FILE).exists():
        damage.require_intact(folder, files)
    bundle.save(folder, files)
    write_report(folder, result)
    click.echo(summary(result, folder, bundle.MODEL_FILE in files))
    if locked:
        earlier = f". {folder / bundle.MODEL_FILE} is from an earlier download" * (folder / bundle.MODEL_FILE).exists()
        raise FedChainError(f"{unsealing.no_key(locked, key or state)}, which on a cluster is --hospital NAME{earlier}")
