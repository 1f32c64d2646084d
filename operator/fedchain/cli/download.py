"""`kubectl fedchain download`."""

from pathlib import Path

import click

from fedchain.cli.kubectl import Kubectl, with_kubectl
from fedchain.errors import FedChainError


@click.command()
@click.argument("task")
@click.option(
    "--out", type=click.Path(file_okay=False, path_type=Path), help="[default: a folder named after the task]"
)
@click.option("--consortium", help="For a task that has been deleted, where there are several consortia.")
@with_kubectl
def download(kubectl: Kubectl, task: str, out: Path | None, consortium: str | None) -> None:
    """Save a task's newest model and its result. This works after the task has been deleted, too."""
    from fedchain.aggregation.checkpoint import Checkpoint
    from fedchain.cli.summary import summary
    from fedchain.controllers import names
    from fedchain.federation.results import Result, require_room, write_result

    task = task.rsplit("/", 1)[-1]
    found = kubectl.get("trainingtasks.fedchain.io", task)
    if found:
        consortium = found["spec"]["consortium"]
    elif not consortium:
        consortia = kubectl.items("consortia.fedchain.io")
        if len(consortia) != 1:
            raise FedChainError(
                f"there is no TrainingTask {task} in this namespace; if it was deleted, add --consortium"
            )
        consortium = consortia[0]["metadata"]["name"]
    assert consortium
    coordinator = f"deployment/{names.child('coordinator', consortium)}"
    only = [f"--uid={found['metadata']['uid']}"] if found else []
    exported = kubectl.run(
        "exec", coordinator, "--", "fedchain", "serve", "export", *only, "--", str(names.RECORDS), task
    )
    line, _, model = exported.partition(b"\n")
    Checkpoint.from_export(model, "the download")
    result, folder = Result.model_validate_json(line), out or Path(task)
    require_room(folder, result.uid)
    write_result(folder, result, model)
    click.echo(summary(result, folder))
