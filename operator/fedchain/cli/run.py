"""`fedchain run`."""

from pathlib import Path

import click


@click.command()
@click.argument("manifest", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
@click.option(
    "--out",
    required=True,
    type=click.Path(file_okay=False, path_type=Path),
    help="For the model and the result. Use it again to resume.",
)
@click.option(
    "--state",
    envvar="FEDCHAIN_STATE",
    type=click.Path(file_okay=False, path_type=Path),
    help="For the hospitals' keys and privacy spend.  [default: your data folder]",
)
@click.option("--task", "task_name", help="Which TrainingTask, if the manifests hold several.")
def run(manifest: tuple[Path, ...], out: Path, state: Path | None, task_name: str | None) -> None:
    """Train on this machine, with every part in a process of its own."""
    from fedchain.local.processes import warm_up

    warm_up()

    import asyncio

    from platformdirs import user_data_path

    from fedchain.api.manifests import load
    from fedchain.cli.summary import ProgressLines, summary
    from fedchain.local.folder import RunFolder
    from fedchain.local.run import LocalRun, choose_task

    manifests = load(manifest)
    task = choose_task(manifests, task_name)
    local = LocalRun(
        manifests, task, RunFolder(out), state or user_data_path("fedchain"), ProgressLines(task.spec.rounds)
    )
    result = asyncio.run(local.run())
    click.echo(summary(result, out))
    if result.phase != "Succeeded":
        raise click.ClickException(f"the task failed: {result.message}")
