"""`kubectl fedchain invite`."""

import click

from fedchain.cli.kubectl import Kubectl, with_kubectl
from fedchain.errors import FedChainError


@click.command()
@click.argument("hospital")
@click.option("--hours", default=24.0, type=click.FloatRange(0, 30 * 24, min_open=True), help="How long it stays good.")
@with_kubectl
def invite(kubectl: Kubectl, hospital: str, hours: float) -> None:
    """Print the command with which HOSPITAL joins from its own premises. It works once, for whoever runs it first."""
    from fedchain.api.hospital import HospitalClient
    from fedchain.cli import errands
    from fedchain.identity.credentials import Role
    from fedchain.identity.invitation import Invitation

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
