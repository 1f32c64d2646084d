"""`kubectl fedchain status`."""

import json
from typing import Any

import click

from fedchain.cli.kubectl import Kubectl, with_kubectl
from fedchain.errors import FedChainError, listing

_TASKS = "trainingtasks.fedchain.io"


def _lines(task: dict[str, Any]) -> list[str]:
    status = task.get("status", {})
    figures = {"accuracy": "{:.2%}", "macroF1": "{:.3f}", "epsilon": "{:g}"}
    titles = {"macroF1": "macro-F1", "epsilon": "ε"}
    shown = "".join(
        f"  {titles.get(key, key)} {form.format(status[key])}" for key, form in figures.items() if key in status
    )
    phase = status.get("phase", "not yet seen by the operator")
    lines = [f"{task['metadata']['name']}: {phase}  round {status.get('round', 0)}/{task['spec']['rounds']}{shown}"]
    if recall := status.get("recall"):
        lines[0] += f"  recall {listing(f'{name} {share:.0%}' for name, share in recall.items())}"
    news = {
        f"  {each['reason']}: {each['message']}"
        for each in status.get("conditions", ())
        if each["reason"] not in ("Training", "Ready")
    }
    return [*lines, *sorted(news)]


@click.command()
@click.argument("task", required=False)
@click.option(
    "--watch", "-w", is_flag=True, help="Print each change, until the task ends. Exits with 1 unless it succeeds."
)
@with_kubectl
def status(kubectl: Kubectl, task: str | None, watch: bool) -> None:
    """Show how a task, or each task, is going and what it waits for."""
    from fedchain.cli.output import shown

    tasks = [*filter(None, [kubectl.get(_TASKS, task.rsplit("/", 1)[-1])])] if task else kubectl.items(_TASKS)
    if not tasks:
        raise FedChainError(f"this namespace has no task{f' {task}' if task else ''}")
    if not watch:
        click.echo("\n".join(shown(line) for each in tasks for line in _lines(each)))
        return
    if len(tasks) > 1:
        raise click.UsageError(f"choose one of {listing(each['metadata']['name'] for each in tasks)} to watch")
    name, last = tasks[0]["metadata"]["name"], list[str]()
    # The API server ends a watch after some minutes.
    while True:
        for event in map(
            json.loads,
            kubectl.lines("get", _TASKS, name, "--watch", "--output-watch-events", '--output=jsonpath={@}{"\\n"}'),
        ):
            if event["type"] == "DELETED":
                raise FedChainError(f"the task {name} was deleted")
            lines = _lines(event["object"])
            for line in (each for each in lines if each not in last):
                click.echo(shown(line))
            last, phase = lines, event["object"].get("status", {}).get("phase")
            if phase == "Succeeded":
                return
            if phase in ("Failed", "Cancelled"):
                raise FedChainError(f"the task {name} did not succeed")
