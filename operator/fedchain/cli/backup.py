"""`kubectl fedchain backup` and `restore`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from fedchain.cli.kubectl import CONSORTIUM, IMAGE, Kubectl, with_kubectl
from fedchain.cli.options import STATE
from fedchain.errors import FedChainError, listing

if TYPE_CHECKING:
    from fedchain.cli.backup_folder import BackupReader


@click.command()
@click.argument("folder", metavar="DIR", type=click.Path(file_okay=False, path_type=Path))
@click.option(
    "--recipient",
    "recipients",
    multiple=True,
    help="An age or SSH public key that can open it; may be repeated.  [default: that of backup.key, in --state]",
)
@STATE
@CONSORTIUM
@IMAGE
@with_kubectl
def backup(
    kubectl: Kubectl, folder: Path, recipients: tuple[str, ...], state: Path, consortium: str | None, image: str | None
) -> None:
    """Copy a consortium's resources, keys, ledger, models and privacy spend to a new DIR, encrypted.

    The consortium pauses meanwhile.
    """
    from fedchain.cli import age, archive, errands
    from fedchain.cli.backup_folder import BackupWriter

    identity = state / age.IDENTITY_FILE
    if not recipients and identity.resolve().is_relative_to(folder.resolve()):
        raise FedChainError(f"the key {identity} would be inside the backup: choose another DIR or --state")
    writer = BackupWriter(folder, age.Recipients.parse(recipients) if recipients else age.own_recipients(identity))
    saved = archive.save(kubectl, errands.locate(kubectl, None, consortium)[0], writer, image)
    click.echo(f"Saved {len(saved.volumes)} volumes to {folder}, encrypted.")
    if not recipients:
        click.echo(f"Only {identity} opens it. Copy that key to a safe place, and keep it apart from the backup.")


def open_backup(folder: Path, identities: tuple[Path, ...], state: Path, unencrypted: bool) -> BackupReader:
    from fedchain.cli import age
    from fedchain.cli.backup_folder import BackupReader, is_encrypted

    files = identities or tuple(state.glob(age.IDENTITY_FILE))
    if is_encrypted(folder):
        if unencrypted:
            raise FedChainError(f"{folder} holds encrypted files, so --unencrypted does not apply to it")
        if not files:
            raise FedChainError(f"{folder} is encrypted, and {state} has no {age.IDENTITY_FILE}: add --identity")
        return BackupReader(folder, age.Identities.read(files))
    reader = BackupReader(folder, None)
    # Whoever has a key expects an encrypted backup, and anyone could have put a plain one in its place.
    if files and not unencrypted:
        raise FedChainError(
            f"{folder} is not encrypted, so nothing shows that it is unaltered. If FedChain 0.1 wrote it, and it has "
            "been kept safe, add --unencrypted"
        )
    return reader


@click.command()
@click.argument("folder", metavar="DIR", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option(
    "--identity",
    "identities",
    multiple=True,
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="A recipient's age identity or SSH private key.  [default: backup.key, in --state]",
)
@click.option("--unencrypted", is_flag=True, help="Accept a backup by FedChain 0.1 although you have a key.")
@click.option("--keys-only", is_flag=True, help="Only bring back the Secrets that the namespace has lost.")
@click.option("--forget-later-spend", is_flag=True, help="Accept that privacy spend since the backup is not counted.")
@STATE
@IMAGE
@with_kubectl
def restore(
    kubectl: Kubectl,
    folder: Path,
    identities: tuple[Path, ...],
    unencrypted: bool,
    keys_only: bool,
    forget_later_spend: bool,
    state: Path,
    image: str | None,
) -> None:
    """Bring a backup back, in a namespace that does not have its consortium. Unfinished tasks end as cancelled."""
    from fedchain.cli import archive

    reader = open_backup(folder, identities, state, unencrypted)
    if keys_only:
        click.echo(f"Restored the Secret {listing(archive.restore_keys(kubectl, reader.backup))}.")
        return
    archive.restore(kubectl, reader, image, forget_later_spend)
    click.echo(f"Restored the backup of {reader.backup.made_at}. Claims with patients' data are not part of it.")
