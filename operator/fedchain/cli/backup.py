"""`kubectl fedchain backup` and `restore`."""

from pathlib import Path

import click

from fedchain.cli.kubectl import CONSORTIUM, IMAGE, Kubectl, with_kubectl


@click.command()
@click.argument("folder", metavar="DIR", type=click.Path(file_okay=False, path_type=Path))
@CONSORTIUM
@IMAGE
@with_kubectl
def backup(kubectl: Kubectl, folder: Path, consortium: str | None, image: str | None) -> None:
    """Copy a consortium's resources, keys, ledger, models and privacy spend to a new DIR. It pauses meanwhile."""
    from fedchain.cli import archive, errands

    saved = archive.save(kubectl, errands.locate(kubectl, None, consortium)[0], folder, image)
    click.echo(f"Saved {len(saved.volumes)} volumes to {folder}. It holds every key: keep it as safe as the cluster.")


@click.command()
@click.argument("folder", metavar="DIR", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--forget-later-spend", is_flag=True, help="Accept that privacy spend since the backup is not counted.")
@IMAGE
@with_kubectl
def restore(kubectl: Kubectl, folder: Path, forget_later_spend: bool, image: str | None) -> None:
    """Bring a backup back, in a namespace that does not have its consortium. Unfinished tasks end as cancelled."""
    from fedchain.cli import archive

    restored = archive.restore(kubectl, folder, image, forget_later_spend)
    click.echo(f"Restored the backup of {restored.made_at}. Claims with patients' data are not part of it.")
