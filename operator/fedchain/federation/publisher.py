"""Reads a task's evaluation data and pretrained weights where they lie, and gives them to the coordinator."""

import asyncio
from collections.abc import Awaitable
from pathlib import Path

from safetensors import SafetensorError, safe_open

from fedchain.blob import Blob
from fedchain.data import formats
from fedchain.data.confinement import require_confined
from fedchain.errors import DataError, FedChainError
from fedchain.federation import protocol
from fedchain.federation.messages import MAX_EVALUATION_BYTES, Nothing, Publication, Wanted
from fedchain.federation.settings import PublisherSettings
from fedchain.federation.transport import Client, persist
from fedchain.identity.credentials import Holder
from fedchain.learning.beat_forms import fullest_form

_REREAD_SECONDS = 3
_WEIGHTS = "model.safetensors"


Readings = dict[str, Blob | str]


async def run_publisher(
    settings: PublisherSettings, credentials: Holder, first: Awaitable[Readings] | None = None
) -> None:
    """Returns when the task has started. Until then the coordinator may restart, or the data be put right.

    `first` is a reading that is already under way.
    """

    async def attempt() -> bool:
        nonlocal first
        async for progress in coordinator.follow(protocol.WATCH, Nothing()):
            task = progress.tasks.get(settings.task)
            if task and (task.started_at or task.needs_evaluation):
                break
        assert task
        if not task.started_at:
            reading, first = first or read_publications(settings, settings.paths, settings.roots), None
            await _publish(settings, await reading, coordinator)
        return bool(task.started_at)

    async with Client(settings.coordinator, credentials) as coordinator:
        while not await persist(attempt):  # noqa: ASYNC110
            await asyncio.sleep(_REREAD_SECONDS)


def weights_in(path: Path) -> Blob:
    if not (file := path / _WEIGHTS if path.is_dir() else path).is_file():
        raise DataError(f"there is no {_WEIGHTS} at {path}")
    try:
        # Whatever it is would be sent to the hub before any model had tried it.
        with safe_open(file, "numpy"):
            return Blob.open(file)
    except SafetensorError:
        raise DataError(f"{file} is not a safetensors file") from None


def _require_small(size: int) -> None:
    if size > MAX_EVALUATION_BYTES:
        raise DataError(f"it is larger than {MAX_EVALUATION_BYTES >> 30} GiB in memory")


def _content(settings: Wanted, use: str, path: Path, root: Path | None) -> Blob:
    source = settings.evaluation.sources().get(use) if settings.evaluation else None
    if root:
        require_confined(root, path, source.labels if source else None)
    if source:
        needs = formats.Needs(settings.model.side, beat_form=fullest_form(settings.model))
        examples = formats.read_evaluation_set(path, source, needs)
        _require_small(len(examples) * examples.inputs[:1].nbytes)
        content = Blob(examples.pack())
    else:
        content = weights_in(path)
    _require_small(content.size)
    return content


async def read_publications(wanted: Wanted, paths: dict[str, Path], roots: dict[str, Path] | None = None) -> Readings:
    """Each one, or why it cannot be read."""
    found: Readings = {}
    for use, path in paths.items():
        try:
            found[use] = await asyncio.to_thread(_content, wanted, use, path, roots[use] if roots else None)
        except FedChainError as error:
            found[use] = str(error)[:2000]
    return found


async def _publish(settings: PublisherSettings, readings: Readings, coordinator: Client) -> None:
    wanted = Wanted(evaluation=settings.evaluation, model=settings.model).digest()
    for use, each in readings.items():
        content, problem = (each, None) if isinstance(each, Blob) else (Blob(b""), each)
        publication = Publication.model_validate(
            {"task": settings.task, "wanted": wanted, "use": use, "problem": problem}
        )
        await coordinator.upload(protocol.PUBLISH, publication, content)
