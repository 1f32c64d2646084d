"""`fedchain serve`: what runs in the Pods. The operator writes these command lines; users do not."""

import os
from collections.abc import Coroutine
from datetime import timedelta
from pathlib import Path
from typing import Any

import click

from fedchain.federation.parts import AUTHORITY, CREDENTIALS, SETTINGS_VARIABLE, log_as

_SETTINGS = click.argument("settings", envvar=SETTINGS_VARIABLE)


def become_service() -> None:
    import signal

    log_as()
    # Every part is safe to end at any moment, but a container's first process ignores signals that it does not handle.
    signal.signal(signal.SIGTERM, lambda *_: os._exit(128 + signal.SIGTERM))


def until_stopped(work: Coroutine[Any, Any, None]) -> None:
    import asyncio

    become_service()
    asyncio.run(work)


def _announce(port: int) -> None:
    click.echo(f"listening on port {port}")


@click.group(hidden=True)
def serve() -> None:
    """Run one part of a consortium."""


@serve.command()
@_SETTINGS
def coordinator(settings: str) -> None:
    from fedchain.federation.coordinator.server import run_coordinator
    from fedchain.federation.settings import CoordinatorSettings
    from fedchain.identity.authority import Authority
    from fedchain.identity.credentials import Credentials, Reread

    parsed, root = CoordinatorSettings.model_validate_json(settings), Authority(Credentials.read(AUTHORITY))
    if parsed.certificate_seconds:
        root = root.lasting(timedelta(seconds=parsed.certificate_seconds))
    until_stopped(run_coordinator(parsed, Reread.mounted(CREDENTIALS), root, _announce))


@serve.command()
@_SETTINGS
def edge(settings: str) -> None:
    from fedchain.federation.edge.server import run_edge
    from fedchain.federation.settings import EdgeSettings
    from fedchain.identity.credentials import Reread

    until_stopped(run_edge(EdgeSettings.model_validate_json(settings), Reread.mounted(CREDENTIALS), _announce))


@serve.command()
@_SETTINGS
def hospital(settings: str) -> None:
    from fedchain.federation.hospital.client import run_hospital
    from fedchain.federation.settings import HospitalSettings
    from fedchain.identity.credentials import Reread

    until_stopped(run_hospital(HospitalSettings.model_validate_json(settings), Reread.mounted(CREDENTIALS)))


@serve.command()
@_SETTINGS
def publisher(settings: str) -> None:
    from fedchain.federation.publisher import run_publisher
    from fedchain.federation.settings import PublisherSettings
    from fedchain.identity.credentials import Reread

    until_stopped(run_publisher(PublisherSettings.model_validate_json(settings), Reread.mounted(CREDENTIALS)))


@serve.command()
@_SETTINGS
def operator(settings: str) -> None:
    from fedchain.controllers.operator import run_operator
    from fedchain.controllers.settings import OperatorSettings

    until_stopped(run_operator(OperatorSettings.model_validate_json(settings)))


@serve.command()
@click.argument("errand")
def errand(errand: str) -> None:
    """In the coordinator's Pod, answer a `kubectl fedchain` command."""
    import asyncio
    import json
    import sys

    from fedchain.cli.errands import answer, packed

    sys.stdout.buffer.write(packed(asyncio.run(answer(json.loads(errand), os.environ[SETTINGS_VARIABLE]))))


@serve.command()
@click.argument("asked")
def rewrap(asked: str) -> None:
    """On a hospital's state volume, wrap a task's key for `kubectl fedchain download --hospital`."""
    import json

    from fedchain.cli import member

    click.echo(member.rewrap(json.loads(asked)))


@serve.command()
@click.argument("target", type=Path)
@click.option("--replace", is_flag=True)
def receive(target: Path, replace: bool) -> None:
    """Put what `kubectl fedchain data upload` sends at TARGET."""
    import sys

    from fedchain.data.parcel import unpack

    unpack(sys.stdin.buffer, target, replace)
