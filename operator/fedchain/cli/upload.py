"""`kubectl fedchain data upload`."""

from pathlib import Path

import click

from fedchain.cli.kubectl import IMAGE, Kubectl, with_kubectl
from fedchain.cli.options import MANIFESTS


@click.command()
@MANIFESTS
@click.option("--hospital", "hospitals", multiple=True, help="Only this hospital's data; may be repeated.")
@click.option("--replace", is_flag=True, help="Overwrite other data at the same path.")
@IMAGE
@with_kubectl
def upload(
    kubectl: Kubectl, manifest: tuple[Path, ...], hospitals: tuple[str, ...], replace: bool, image: str | None
) -> None:
    """Copy the manifests' trial and evaluation data to their claims, making any claim that is missing.

    A claim that it makes for evaluation data or weights is marked public; one that exists is never marked.
    Private data is never sent: it would pass through the cluster's API server.
    """
    from fedchain.api.manifests import load
    from fedchain.cli.volumes import fill_claims

    fill_claims(kubectl, load(manifest), hospitals, replace, image)
