"""The two programs: `fedchain`, and `kubectl-fedchain` for a cluster."""

import atexit
import gc
import sys
from typing import Any

import click

from fedchain.cli.audit import cluster_audit, local_audit, rewards
from fedchain.cli.backup import backup, restore
from fedchain.cli.chaincode import chaincode
from fedchain.cli.data import fetch, split
from fedchain.cli.doctor import doctor
from fedchain.cli.download import download
from fedchain.cli.hospital import hospital
from fedchain.cli.inspection import inspect
from fedchain.cli.invite import invite
from fedchain.cli.keys import keygen, unseal
from fedchain.cli.predict import export, predict
from fedchain.cli.privacy import cluster_privacy, local_privacy
from fedchain.cli.run import run
from fedchain.cli.serve import serve
from fedchain.cli.status import status
from fedchain.cli.upload import upload
from fedchain.errors import FedChainError
from fedchain.federation.parts import tune_process


class _Program(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        tune_process()
        # The interpreter's last collections would look at every object of every library.
        # Triton, which an export imports, would take what is skipped for leaks and list it.
        atexit.register(lambda: None if "triton" in sys.modules else gc.freeze())
        try:
            return super().invoke(ctx)
        except FedChainError as error:
            raise click.ClickException(str(error)) from None
        except BrokenPipeError:
            raise
        except OSError as error:
            raise click.ClickException(
                f"{error.filename}: {error.strerror}" if error.filename else str(error)
            ) from None


def _program(commands: list[click.Command], data_commands: list[click.Command]) -> click.Command:
    data = click.Group("data", [fetch, inspect, split, *data_commands], help="Look at, fetch and deal out datasets.")
    program = _Program(
        "fedchain",
        [*commands, keygen, unseal, predict, export, data],
        help="Hospitals train one diagnostic model without sharing patient data.",
        context_settings={"help_option_names": ["-h", "--help"], "show_default": True, "max_content_width": 110},
    )
    return click.version_option(package_name="fedchain")(program)


PROGRAMS = {
    "fedchain": _program([run, hospital, local_privacy, local_audit, chaincode, serve], []),
    "kubectl fedchain": _program(
        [status, doctor, invite, backup, restore, download, cluster_privacy, cluster_audit, rewards], [upload]
    ),
}


def fedchain() -> None:
    PROGRAMS["fedchain"](prog_name="fedchain")


def kubectl_fedchain() -> None:
    PROGRAMS["kubectl fedchain"](prog_name="kubectl fedchain")
