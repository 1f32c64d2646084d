"""`fedchain chaincode`: the contract for a Fabric network."""

from pathlib import Path

import click

from fedchain.cli.serve import become_service


@click.group()
def chaincode() -> None:
    """Put the contract on a Fabric network of your own."""


@chaincode.command()
@click.argument("address")
@click.option("--out", default="fedchain.tar.gz", type=click.Path(dir_okay=False, path_type=Path))
def package(address: str, out: Path) -> None:
    """Write the package that sends a peer to the service at ADDRESS (host:port), and print its ID."""
    from fedchain.durable import write_file
    from fedchain.ledger.fabric.package import Package

    write_file(out, Package(address).content)
    click.echo(Package(address).identifier)


@chaincode.command()
@click.argument("address")
def serve(address: str) -> None:
    """Run the contract at the ADDRESS of its package. It has no TLS, so keep it on the peer's own loopback."""
    from fedchain.errors import FedChainError
    from fedchain.ledger.fabric.package import Package
    from fedchain_chaincode import shim

    become_service()
    try:
        shim.serve(address, Package(address).identifier)
    except RuntimeError:
        raise FedChainError(f"cannot listen on {address}") from None
