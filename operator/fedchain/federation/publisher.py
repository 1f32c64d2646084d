"""Reads a task's evaluation data where it lies, and gives it to the coordinator."""

import asyncio

from fedchain.blob import Blob
from fedchain.data import formats
from fedchain.errors import DataError
from fedchain.federation import protocol
from fedchain.federation.messages import MAX_EVALUATION_BYTES, Nothing, Publication
from fedchain.federation.settings import PublisherSettings
from fedchain.federation.transport import Client, persist
from fedchain.identity.credentials import Credentials

_REREAD_SECONDS = 3


async def run_publisher(settings: PublisherSettings, credentials: Credentials) -> None:
    """Returns when the task has started. Until then the coordinator may restart, or the data be put right."""

    async def attempt() -> bool:
        async for progress in coordinator.follow(protocol.WATCH, Nothing()):
            task = progress.tasks.get(settings.task)
            if task and (task.started_at or task.needs_evaluation):
                break
        assert task
        if not task.started_at:
            await _publish(settings, coordinator)
        return bool(task.started_at)

    async with Client(settings.coordinator, credentials) as coordinator:
        while not await persist(attempt):  # noqa: ASYNC110
            await asyncio.sleep(_REREAD_SECONDS)


async def _publish(settings: PublisherSettings, coordinator: Client) -> None:
    for use, source in settings.evaluation.sources().items():
        content, problem = b"", None
        try:
            content = (await asyncio.to_thread(formats.read, settings.paths[use], source)).pack()
            if len(content) > MAX_EVALUATION_BYTES:
                content, problem = b"", f"it is larger than {MAX_EVALUATION_BYTES >> 30} GiB in memory"
        except DataError as error:
            problem = str(error)[:2000]
        publication = Publication.model_validate(
            {
                "task": settings.task,
                "evaluation": settings.evaluation.digest(),
                "use": use,
                "problem": problem,
            }
        )
        await coordinator.upload(protocol.PUBLISH, publication, Blob(content))
