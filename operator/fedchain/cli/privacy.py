"""`fedchain privacy`: a hospital's budget, and help in choosing ε."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from fedchain.cli.kubectl import IMAGE, Kubectl, with_kubectl
from fedchain.cli.options import FORM, MANIFESTS, STATE, TASK
from fedchain.errors import FedChainError

if TYPE_CHECKING:
    from fedchain.local.trial import Trial

_HOSPITAL = click.option("--hospital", required=True)
_PICTURE = click.Path(dir_okay=False, path_type=Path)
_OPTIONAL_MANIFESTS = click.argument("manifest", nargs=-1, type=click.Path(exists=True, path_type=Path))


@click.command()
@MANIFESTS
@TASK
@STATE
@FORM
def plan(manifest: tuple[Path, ...], task_name: str | None, state: Path, form: str) -> None:
    """Each hospital's noise, steps and budget left. Nothing is spent or reserved."""
    from fedchain.api.manifests import load
    from fedchain.cli.output import print_models
    from fedchain.local.budgets import PlanRow, plan_rows

    manifests = load(manifest)
    rows = plan_rows(manifests, manifests.choose_task(task_name), state)
    print_models(PlanRow, rows, form, below="note")
    if any(not row.accepts for row in rows):
        raise click.exceptions.Exit(1)


@click.command()
@_OPTIONAL_MANIFESTS
@click.option("--hospital", help="Only this one.")
@STATE
@FORM
def budget(manifest: tuple[Path, ...], hospital: str | None, state: Path, form: str) -> None:
    """What is spent, reserved and left. Without a MANIFEST, under the budgets of each hospital's last task."""
    from fedchain.api.manifests import load
    from fedchain.cli.output import print_models
    from fedchain.local.budgets import BudgetRow, budget_rows

    rows = budget_rows(load(manifest) if manifest else None, state, hospital)
    if not rows:
        raise FedChainError(f"{state} knows no private dataset{f' of {hospital}' if hospital else ''}; check --state")
    print_models(BudgetRow, rows, form, below="note")


@click.command()
@_HOSPITAL
@STATE
def reconcile(hospital: str, state: Path) -> None:
    """Mend a record of spend that is missing, damaged or behind the ledger, by charging those tasks in full."""
    from fedchain.errors import listing
    from fedchain.local.budgets import reconciled

    charged, lost = reconciled(state, hospital)
    click.echo(
        f"Charged in full: {listing(each.name for each in charged)}." if charged else "The ledger shows no more."
    )
    if lost:
        raise FedChainError(
            f"what the tasks {listing(lost)} spent is lost, and on no ledger here: lower the budget by it"
        )


@click.command()
@click.argument("task")
@_HOSPITAL
@STATE
def release(task: str, hospital: str, state: Path) -> None:
    """Give back what TASK has reserved and not used. If it runs again, it must find the room again."""
    from fedchain.local.budgets import release_task

    release_task(state, hospital, task)
    click.echo(f"Released what {task} had reserved.")


def _trial(manifest: tuple[Path, ...], task_name: str | None) -> Trial:
    from fedchain.api.manifests import load
    from fedchain.local.trial import Trial

    manifests = load(manifest)
    return Trial.read(manifests, manifests.choose_task(task_name))


@click.command()
@MANIFESTS
@TASK
@click.option(
    "--epsilon",
    "epsilons",
    multiple=True,
    type=click.FloatRange(0.01, 100),
    default=(0.1, 0.5, 1, 10),
    help="May be repeated.",
)
@click.option("--runs", default=1, type=click.IntRange(1, 100), help="Of each setting; the figures are their means.")
@click.option("--plot", default="sweep.png", type=_PICTURE)
@FORM
def sweep(
    manifest: tuple[Path, ...], task_name: str | None, epsilons: tuple[float, ...], runs: int, plot: Path, form: str
) -> None:
    """On trial data: accuracy against ε, beside one model on all the data and the best hospital alone."""
    from fedchain.cli import pictures
    from fedchain.cli.output import print_rows
    from fedchain.local.sweep import sweep_points

    pictures.require_format(plot)
    trial, points = _trial(manifest, task_name), []
    for epsilon in (*sorted(set(epsilons)), None):
        click.echo(f"Training {f'at ε = {epsilon:g}' if epsilon else 'without privacy'}.", err=True)
        points += sweep_points(trial, epsilon, runs)
    rows = [each.row() for each in points]
    print_rows(list(rows[0]), rows, form)
    pictures.draw_sweep(points, trial.spec.privacy.unit, plot)
    click.echo(f"Scored on the {trial.scored_on} set. Plot: {plot}", err=True)


@click.command()
@MANIFESTS
@TASK
@click.option("--hospital", help="[default: the first]")
@click.option("--example", default=0, type=click.IntRange(0), help="Its place in the hospital's data.")
@click.option("--plot", default="leakage.png", type=_PICTURE)
def leakage(manifest: tuple[Path, ...], task_name: str | None, hospital: str | None, example: int, plot: Path) -> None:
    """On trial data: rebuild one training example from its gradient, without privacy and with it."""
    from fedchain.cli import pictures
    from fedchain.local.leakage import attack

    pictures.require_format(plot)
    found = attack(_trial(manifest, task_name), hospital, example)
    pictures.draw_leakage(found, plot)
    click.echo("Error of the rebuilt example, where the attacker's guess without any gradient has 100%:")
    for title, rebuilt in found.rebuilt.items():
        click.echo(f"  {title}: {found.error(rebuilt):.0%}")
    click.echo(f"Plot: {plot}")


def _in_cluster(command: click.Command, *parameters: Callable[..., Any]) -> click.Command:
    def run(
        kubectl: Kubectl, hospital: str, image: str | None, task: str | None = None, form: str | None = None
    ) -> None:
        from fedchain.cli.member import on_state_volume
        from fedchain.controllers.names import STATE as MOUNTED

        words = [
            f"--hospital={hospital}",
            f"--state={MOUNTED}",
            *([f"--output={form}"] if form else []),
            *(["--", task] if task else []),
        ]
        click.echo(on_state_volume(kubectl, hospital, image, "privacy", str(command.name), *words), nl=False)

    decorated = with_kubectl(run)
    for parameter in (_HOSPITAL, IMAGE, *parameters):
        decorated = parameter(decorated)
    return click.command(command.name, help=str(command.help).partition(" Without a MANIFEST")[0])(decorated)


_HELP = "A hospital's lifetime budget, and help in choosing ε."
local_privacy = click.Group("privacy", [plan, budget, reconcile, release, sweep, leakage], help=_HELP)
cluster_privacy = click.Group(
    "privacy",
    [_in_cluster(budget, FORM), _in_cluster(reconcile), _in_cluster(release, click.argument("task")), sweep, leakage],
    help=_HELP,
)
