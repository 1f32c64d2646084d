"""`fedchain serve`: what runs in the Pods. The operator writes these command lines; users do not."""

from collections.abc import Coroutine
from pathlib import Path
from typing import Any

import click


def _until_stopped(work: Coroutine[Any, Any, None]) -> None:
    import asyncio
    import logging
    import os
    import signal

    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    # Every part is safe to end at any moment, but a container's first process ignores signals that it does not handle.
    signal.signal(signal.SIGTERM, lambda *_: os._exit(128 + signal.SIGTERM))
    asyncio.run(work)


def _announce(port: int) -> None:
    click.echo(f"listening on port {port}")


@click.group(hidden=True)
def serve() -> None:
    """Run one part of a consortium."""


_SETTINGS = click.argument("settings")
_CREDENTIALS = click.option("--credentials", required=True, type=Path)


@serve.command()
@_SETTINGS
@_CREDENTIALS
@click.option("--authority", required=True, type=Path)
def coordinator(settings: str, credentials: Path, authority: Path) -> None:
    from fedchain.federation.coordinator.server import run_coordinator
    from fedchain.federation.settings import CoordinatorSettings
    from fedchain.identity.authority import Authority
    from fedchain.identity.credentials import Credentials

    parsed, root = CoordinatorSettings.model_validate_json(settings), Authority(Credentials.read(authority))
    _until_stopped(run_coordinator(parsed, Credentials.read(credentials), root, _announce))


@serve.command()
@_SETTINGS
@_CREDENTIALS
def edge(settings: str, credentials: Path) -> None:
    from fedchain.federation.edge.server import run_edge
    from fedchain.federation.settings import EdgeSettings
    from fedchain.identity.credentials import Credentials

    _until_stopped(run_edge(EdgeSettings.model_validate_json(settings), Credentials.read(credentials), _announce))


@serve.command()
@_SETTINGS
@_CREDENTIALS
def hospital(settings: str, credentials: Path) -> None:
    from fedchain.federation.hospital.client import run_hospital
    from fedchain.federation.settings import HospitalSettings
    from fedchain.identity.credentials import Credentials

    # The hub can read a Pod's log, so details that may quote a record go nowhere.
    _until_stopped(
        run_hospital(HospitalSettings.model_validate_json(settings), Credentials.read(credentials), lambda _: None)
    )


@serve.command()
@_SETTINGS
@_CREDENTIALS
def publisher(settings: str, credentials: Path) -> None:
    from fedchain.federation.publisher import run_publisher
    from fedchain.federation.settings import PublisherSettings
    from fedchain.identity.credentials import Credentials

    _until_stopped(run_publisher(PublisherSettings.model_validate_json(settings), Credentials.read(credentials)))


@serve.command()
@_SETTINGS
def operator(settings: str) -> None:
    from fedchain.controllers.operator import run_operator
    from fedchain.controllers.settings import OperatorSettings

    _until_stopped(run_operator(OperatorSettings.model_validate_json(settings)))


@serve.command()
@click.argument("folder", type=Path)
@click.argument("task")
@click.option("--uid")
def export(folder: Path, task: str, uid: str | None) -> None:
    """Write a task's result on one line, and then its model."""
    import asyncio
    import sys

    from fedchain.federation.records import Records
    from fedchain.federation.results import find_result

    result, model = asyncio.run(find_result(Records(folder), task, uid))
    sys.stdout.buffer.write(result.model_dump_json().encode() + b"\n" + model)


@serve.command()
@click.argument("target", type=Path)
@click.option("--replace", is_flag=True)
def receive(target: Path, replace: bool) -> None:
    """Put what `kubectl fedchain data upload` sends at TARGET."""
    import sys

    from fedchain.data.parcel import unpack

    unpack(sys.stdin.buffer, target, replace)
