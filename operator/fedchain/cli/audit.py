"""`fedchain audit verify`, and `kubectl fedchain audit` and `rewards`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from fedchain.cli.kubectl import CONSORTIUM, Kubectl, with_kubectl
from fedchain.cli.options import FORM
from fedchain.errors import FedChainError, listing

if TYPE_CHECKING:
    from fedchain.audit.verify import Check

_TASK = click.argument("task")


@click.command()
@click.argument("folder", metavar="DIR", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option(
    "--ca",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Your own copy of the consortium's authority.",
)
def verify(folder: Path, ca: Path | None) -> None:
    """Check a finished task's signatures, checkpoints, model and payouts, offline."""
    from fedchain.audit.verify import Audit

    audit = Audit(folder, ca.read_bytes() if ca else None)
    print_checks(audit.history.task.name, audit.checks())


def print_checks(task: str, checks: list[Check]) -> None:
    for check in checks:
        click.echo(f"{'ok' if check.holds else 'FAILED':<7}{check.name:<10}{check.words}")
    if failed := [check.name for check in checks if not check.holds]:
        raise FedChainError(f"the audit of {task} fails: {listing(failed)}")
    click.echo(f"The audit of {task} holds.")


def _show(
    table: str, kubectl: Kubectl, consortium: str | None, form: str, task: str | None = None, **filters: Any
) -> None:
    import json

    from fedchain.cli import errands
    from fedchain.cli.output import print_rows

    consortium, known_as = errands.locate(kubectl, task, consortium)
    asked = {name: value for name, value in (filters | {"task": known_as}).items() if value is not None}
    header, rows = json.loads(errands.send(kubectl, consortium, table=table, filters=asked)["table"])
    print_rows(header, rows, form)


def _table(name: str, summary: str, *parameters: Any) -> click.Command:
    def command(kubectl: Kubectl, **options: Any) -> None:
        _show(name, kubectl, **options)

    decorated = with_kubectl(command)
    for parameter in (CONSORTIUM, FORM, *parameters):
        decorated = parameter(decorated)
    return click.command(name, help=summary)(decorated)


@click.command()
@click.argument("task", required=False)
@click.option("--hospital", help="This hospital's rewards in every task, instead of one task's.")
@FORM
@CONSORTIUM
@with_kubectl
def rewards(kubectl: Kubectl, task: str | None, hospital: str | None, form: str, consortium: str | None) -> None:
    """Each hospital's part in TASK, and what it was paid."""
    if bool(task) == bool(hospital):
        raise click.UsageError("name either a TASK or a --hospital")
    _show("rewards" if task else "earnings", kubectl, consortium, form, task, hospital=hospital)


@click.command()
@click.argument("name")
@click.option(
    "--out", required=True, type=click.Path(file_okay=False, path_type=Path), help="For ca.crt, tls.crt and tls.key."
)
@click.option("--days", default=30, type=click.IntRange(1, 365), help="How long it lasts. It cannot be revoked sooner.")
@CONSORTIUM
@with_kubectl
def credentials(kubectl: Kubectl, name: str, out: Path, days: int, consortium: str | None) -> None:
    """Make a certificate with which NAME can read the audit API."""
    from fedchain.cli import errands
    from fedchain.durable import write_file
    from fedchain.identity.credentials import Credentials, Role

    if not 0 < len(name.encode()) <= 64:
        raise click.UsageError("NAME may have at most 64 bytes")
    if any((out / file).exists() for file in Credentials.FILES):
        raise FedChainError(f"{out} already holds credentials; choose another --out")
    consortium, _ = errands.locate(kubectl, None, consortium)
    for file, content in errands.issue(kubectl, consortium, Role.AUDITOR, name, days * 86400).files().items():
        write_file(out / file, content, mode=0o600)
    click.echo(f"Wrote {listing(Credentials.FILES)} to {out}.")


class _ClusterAudit(click.Group):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """With no subcommand, list the tasks, or one task's contributions."""
        # Every option takes a value, so a word is positional unless it is an option or follows one.
        is_value = [
            False,
            *(word.startswith("-") and "=" not in word and (word[1:2] == "-" or len(word) == 2) for word in args),
        ]
        first = next(
            (place for place, word in enumerate(args) if not word.startswith("-") and not is_value[place]), None
        )
        if first is None:
            args = args if set(args) & set(ctx.help_option_names) else ["tasks", *args]
        elif args[first] in self.commands:
            args = [args[first], *args[:first], *args[first + 1 :]]
        else:
            args = ["contributions", *args]
        return super().parse_args(ctx, args)


local_audit = click.Group("audit", [verify], help="Check what a task's ledger proves.")
cluster_audit = _ClusterAudit(
    "audit",
    [
        _table("tasks", "Every task that has started. The default."),
        _table("rounds", "A task's rounds.", _TASK),
        _table(
            "contributions",
            "Each update that a hospital signed for. The default, given a TASK.",
            _TASK,
            click.option("--round", type=click.IntRange(1)),
            click.option("--hospital"),
        ),
        _table("lineage", "A task's chain of checkpoints.", _TASK),
        _table("trust", "Each hospital's trust, from 0 to 1."),
        credentials,
        verify,
    ],
    help="Read the ledger.",
)
