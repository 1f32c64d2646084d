"""`kubectl fedchain download`."""

from pathlib import Path

import click

from fedchain.cli.kubectl import CONSORTIUM, Kubectl, with_kubectl


@click.command()
@click.argument("task")
@click.option(
    "--out", type=click.Path(file_okay=False, path_type=Path), help="[default: a folder named after the task]"
)
@CONSORTIUM
@with_kubectl
def download(kubectl: Kubectl, task: str, out: Path | None, consortium: str | None) -> None:
    """Save a task's newest model, its result and its audit bundle. This works after the task is deleted, too."""
    from fedchain.audit import bundle
    from fedchain.cli import errands
    from fedchain.cli.summary import summary

    consortium, known_as = errands.locate(kubectl, task, consortium)
    files = errands.send(kubectl, consortium, download=known_as)
    result = bundle.result_in(files)
    folder = out or Path(result.task)
    bundle.require_room(folder, result.uid)
    bundle.save(folder, files)
    click.echo(summary(result, folder))
