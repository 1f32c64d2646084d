"""`kubectl fedchain invite`."""

import os
import stat
import sys
from contextlib import suppress

import click

from fedchain.cli.kubectl import Kubectl, with_kubectl
from fedchain.errors import FedChainError


def _close_output_to_others() -> None:
    """A shell makes the file of `> invitation.sh` with its own umask, which usually lets everyone read it."""
    try:
        output = sys.stdout.fileno()
    except OSError:
        return
    if stat.S_ISREG(os.fstat(output).st_mode):
        with suppress(OSError):
            os.fchmod(output, 0o600)
        if os.fstat(output).st_mode & (stat.S_IRWXG | stat.S_IRWXO):
            raise FedChainError("others could read the output file, and its mode cannot be changed: write it elsewhere")


@click.command()
@click.argument("hospital")
@click.option("--hours", default=24.0, type=click.FloatRange(0, 30 * 24, min_open=True), help="How long it stays good.")
@with_kubectl
def invite(kubectl: Kubectl, hospital: str, hours: float) -> None:
    """Print the command with which HOSPITAL joins from its own premises. It works once, for whoever runs it first.

    A file that the output is redirected to becomes readable by its owner alone.
    """
    from fedchain.api.hospital import HospitalClient
    from fedchain.cli import errands
    from fedchain.identity.credentials import Role
    from fedchain.identity.invitation import Invitation

    _close_output_to_others()
    if not (found := kubectl.get("hospitalclients.fedchain.io", hospital)):
        raise FedChainError(f"there is no HospitalClient {hospital}: apply one with spec.remote first")
    client = HospitalClient.model_validate(found, extra="ignore")
    if not client.spec.remote:
        raise FedChainError(f"{hospital} runs in the cluster, and needs no invitation")
    if not (zone := kubectl.get("meczones.fedchain.io", client.spec.zone)):
        raise FedChainError(f"there is no MECZone {client.spec.zone}")
    if not (edge := zone.get("status", {}).get("endpoint")):
        advice = "wait until it is Ready" if "endpoint" in zone["spec"] else "set its spec.endpoint"
        raise FedChainError(f"the MECZone {client.spec.zone} has no address outside the cluster: {advice}")
    consortium = zone["spec"]["consortium"]
    credentials = errands.issue(kubectl, consortium, Role.INVITEE, client.name, 3600 * hours, client.membership)
    click.echo(f"fedchain hospital join {Invitation(edge, credentials).token()}")
