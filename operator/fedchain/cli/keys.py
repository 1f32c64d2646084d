"""`fedchain keygen` and `fedchain unseal`."""

from pathlib import Path

import click

from fedchain.cli.options import KEY, STATE
from fedchain.errors import FedChainError


@click.command()
@click.option("--out", type=click.Path(dir_okay=False, path_type=Path), help="[default: publisher.key, in --state]")
@STATE
def keygen(out: Path | None, state: Path) -> None:
    """Make the publisher's key, and print the public half for a task's encryption.publisherKey.

    A key that is already there is kept, and printed again.
    """
    from fedchain.identity.envelope import PUBLISHER_FILE, Opener

    path = out or state / PUBLISHER_FILE
    verb = "is already in" if path.exists() else "is now in"
    click.echo(Opener.kept_in(path).public_key)
    click.echo(f"The private key {verb} {path}. It opens the final models of tasks that name the line above.", err=True)


@click.command()
@click.argument("folder", metavar="DIR", type=click.Path(exists=True, file_okay=False, path_type=Path))
@KEY
@STATE
def unseal(folder: Path, key: Path | None, state: Path) -> None:
    """Write an encrypted task's model from the audit bundle in DIR, with the publisher's key or a member's."""
    from fedchain.audit import bundle, unsealing
    from fedchain.audit.verify import Audit
    from fedchain.durable import write_file
    from fedchain.identity.envelope import Opener, openers_in

    audit = Audit(folder, None)
    if not unsealing.is_sealed(audit.history):
        raise FedChainError(f"{folder} holds no sealed model: its task was not encrypted, or committed no round")
    openers = [Opener.read(key)] if key else openers_in(state)
    if not (model := unsealing.unsealed_model(audit.history, audit.read(bundle.CHECKPOINT_FILE), openers)):
        raise FedChainError(unsealing.no_key(audit.history, key or state))
    write_file(folder / bundle.MODEL_FILE, model)
    click.echo(f"Wrote {folder / bundle.MODEL_FILE}.")
