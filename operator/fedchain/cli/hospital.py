"""`fedchain hospital`: a hospital on its own premises."""

from pathlib import Path

import click

from fedchain.cli.options import STATE
from fedchain.errors import FedChainError

_CODE = click.argument("code")


@click.command()
@click.argument("token", nargs=-1, required=True, envvar="FEDCHAIN_TOKEN")
@click.option("--replace", is_flag=True, help="Leave the consortium that --state has joined.")
@STATE
def join(token: tuple[str, ...], replace: bool, state: Path) -> None:
    """Make this hospital's key, and enrol it with the TOKEN of an invitation, or the one in FEDCHAIN_TOKEN."""
    import asyncio

    from fedchain.identity.authority import fingerprint
    from fedchain.identity.credentials import Identity
    from fedchain.identity.invitation import Invitation
    from fedchain.premises.membership import Membership

    invitation = Invitation.parse("".join(token))
    is_new, shown = asyncio.run(Membership(state).join(invitation, replace)), invitation.credentials
    name = Identity.of(shown.certificate).name
    click.echo(
        f"{'Joined' if is_new else 'Already joined'} as {name}, under the authority {fingerprint(shown.authority)}."
    )
    click.echo(f"Its fingerprint, for the other members' policies: {Membership(state).peer().fingerprint}")
    click.echo("To take tasks: fedchain hospital serve POLICY")


@click.command()
@click.argument("policy", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@STATE
def serve(policy: Path, state: Path) -> None:
    """Take the tasks that the POLICY file allows, until stopped. Changes to it apply at once."""
    from fedchain.cli.serve import until_stopped
    from fedchain.local.processes import warm_up

    warm_up()
    from fedchain.premises.service import Service

    until_stopped(Service(state.absolute(), policy).run())


@click.command()
@STATE
def tasks(state: Path) -> None:
    """The terms of each task that the policy allows, with its code and its hospitals' fingerprints."""
    from fedchain.api import kubectl_yaml
    from fedchain.cli.output import shown
    from fedchain.federation.hospital.approvals import Approvals, code_of
    from fedchain.premises.membership import Membership

    approvals, own = Approvals(Membership(state).folder), Membership(state).peer()
    click.echo(f"This is {own.hospital}, with the fingerprint {own.fingerprint}.")
    for offer in (offers := approvals.offers()):
        decision, spec = approvals.decision(offer), offer.spec
        word = "nobody has decided" if not decision else "refused" if decision.refusal else "approved"
        click.echo(f"{offer.name}  code {code_of(offer)}  ({word})")
        always = {"dataset", "model", "rounds", "privacy", "encryption"}
        terms = spec.model_dump(mode="json", exclude_defaults=True) | spec.model_dump(
            mode="json", include=always, exclude_none=True
        )
        for line in (
            *kubectl_yaml.dump_all([terms]).splitlines(),
            f"# The model opens for {spec.encryption.openable_by}.",
            "# Its hospitals so far, by the hub's word:",
            "members:",
            *(f"  {each.hospital}: {each.fingerprint}" for each in approvals.peers(offer.task)),
        ):
            click.echo(f"  {shown(line)}")
    if not offers:
        click.echo("No task that the policy allows is on offer.")


def _decide(state: Path, code: str, refusal: str | None) -> None:
    from fedchain.federation.hospital.approvals import Approvals, Decision
    from fedchain.premises.membership import Membership

    offer = Approvals(Membership(state).folder).decide(code, Decision(refusal=refusal))
    click.echo(f"{'Refused' if refusal else 'Approved'} {offer.name}.")


@click.command()
@_CODE
@STATE
def approve(code: str, state: Path) -> None:
    """Take part in the task whose terms have this CODE."""
    _decide(state, code, None)


@click.command()
@_CODE
@click.option("--reason", default="no reason given", help="The consortium sees it.")
@STATE
def refuse(code: str, reason: str, state: Path) -> None:
    """Decline the task whose terms have this CODE, or leave it before its next round."""
    _decide(state, code, reason or "no reason given")


@click.command()
@click.argument("folder", metavar="DIR", type=click.Path(exists=True, file_okay=False, path_type=Path))
@STATE
def verify(folder: Path, state: Path) -> None:
    """As `fedchain audit verify`, and against this hospital's own record of the rounds."""
    from fedchain.audit.verify import Audit, Check
    from fedchain.cli.audit import print_checks
    from fedchain.federation.hospital.diary import Diary
    from fedchain.identity.credentials import Identity
    from fedchain.premises.membership import Membership

    membership = Membership(state)
    own, audit = Identity.of(membership.credentials().certificate), Audit(folder, membership.credentials().authority)
    diary = Diary(membership.folder, audit.history.task.uid)
    if not (count := len({each.round for each in diary.entries()})):
        raise FedChainError(f"{own.name} signed nothing here for that task")
    difference = diary.difference(audit.history, own.name, own.public_key)
    check = Check("own", not difference, difference or f"it agrees with the {count} rounds that {own.name} signed")
    print_checks(audit.history.task.name, [*audit.checks(), check])


hospital = click.Group(
    "hospital", [join, serve, tasks, approve, refuse, verify], help="A hospital on its own premises."
)
