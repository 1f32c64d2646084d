"""`fedchain run`."""

from pathlib import Path

import click

from fedchain.cli.options import MANIFESTS, STATE, TASK


@click.command()
@MANIFESTS
@click.option(
    "--out",
    required=True,
    type=click.Path(file_okay=False, path_type=Path),
    help="For the model and the result. Use it again to resume.",
)
@STATE
@TASK
@click.option(
    "--earlier",
    type=click.Path(file_okay=False, path_type=Path),
    help="The --out of the task that model.startFrom names.",
)
@click.option("--cancel", is_flag=True, help="End the stopped task in --out, and pay for the rounds that it committed.")
def run(
    manifest: tuple[Path, ...], out: Path, state: Path, task_name: str | None, earlier: Path | None, cancel: bool
) -> None:
    """Train on this machine, with every part in a process of its own."""
    from fedchain.local.processes import warm_up

    warm_up()

    import asyncio

    from fedchain.api.manifests import load
    from fedchain.audit.bundle import MODEL_FILE
    from fedchain.cli.report import write_report
    from fedchain.cli.summary import ProgressLines, summary
    from fedchain.local.folder import RunFolder
    from fedchain.local.run import LocalRun

    manifests = load(manifest)
    task = manifests.choose_task(task_name)
    local = LocalRun(
        manifests, task, RunFolder(out), state, ProgressLines(task.spec.rounds), RunFolder(earlier) if earlier else None
    )
    result, trained = asyncio.run(local.run(cancel))
    write_report(out, result)
    if not trained and not cancel:
        click.echo(
            f"{out} holds this task's finished run, so no data was read. Choose another --out to train again.", err=True
        )
    click.echo(summary(result, out, (out / MODEL_FILE).exists()))
    for hospital, words in local.notices().items():
        click.echo("\n".join(f"Warning, for {hospital} alone: {line}" for line in words.splitlines()), err=True)
    if result.phase != "Succeeded" and not cancel:
        raise click.ClickException(f"the task did not succeed: {result.message}")
