"""The operator's side of the coordinator: declare what should be, and hear how it is going."""

import logging
from collections.abc import Callable

from fedchain.api.hospital import Balance
from fedchain.federation import protocol
from fedchain.federation.changes import Changes, together
from fedchain.federation.messages import Contact, Declaration, Nothing, TaskProgress
from fedchain.federation.transport import Client, persist
from fedchain.identity.credentials import Holder

log = logging.getLogger(__name__)


class Director:
    def __init__(self, declaration: Declaration, on_change: Callable[[], None]) -> None:
        self.progress: dict[str, TaskProgress] = {}
        self.budgets: dict[str, list[Balance]] = {}
        self.contacts: dict[str, Contact | None] = {}
        self.trouble: str | None = None
        """Why the coordinator cannot be heard."""
        self._declaration = declaration
        self._changes = Changes()
        self._on_change = on_change

    def declare(self, declaration: Declaration) -> None:
        self._declaration = declaration
        self._changes.notify()

    async def run(self, address: str, credentials: Holder) -> None:
        async with Client(address, credentials) as coordinator:
            await persist(lambda: self._converse(coordinator), lambda trouble: self._learn({}, trouble))

    async def _converse(self, coordinator: Client) -> None:
        """A new connection may be to a new coordinator, so each one begins by declaring everything."""

        async def declare() -> None:
            async for declaration in self._changes.follow(lambda: self._declaration):
                await coordinator.call(protocol.DECLARE, declaration)

        async def watch() -> None:
            async for progress in coordinator.follow(protocol.WATCH, Nothing()):
                self._learn(progress.tasks, None)

        async def watch_hospitals() -> None:
            async for statements in coordinator.follow(protocol.WATCH_HOSPITALS, Nothing()):
                self.budgets, self.contacts = statements.budgets, statements.contacts
                self._on_change()

        await together(declare(), watch(), watch_hospitals())

    def _learn(self, progress: dict[str, TaskProgress], trouble: str | None) -> None:
        if trouble:
            log.info(trouble)
        self.progress, self.trouble = progress, trouble
        self._on_change()
