"""A consortium's ledger and store, opened together."""

from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager, closing
from dataclasses import dataclass
from pathlib import Path

from fedchain.identity.credentials import Reread
from fedchain.ledger.base import Ledger
from fedchain.ledger.embedded import Database, EmbeddedLedger
from fedchain.ledger.fabric.settings import FabricSettings
from fedchain.store.base import Store
from fedchain.store.folder import FolderStore
from fedchain.store.settings import IpfsSettings
from fedchain_chaincode.world import Caller

LEDGER_FILE, STORE_FOLDER = "ledger.db", "store"


@dataclass(frozen=True)
class Records:
    ledger: Ledger
    """As the coordinator."""
    store: Store
    on_behalf: Callable[[Caller], Ledger] | None
    """Only the embedded ledger takes the coordinator's word for who is calling."""


@asynccontextmanager
async def open_fabric(settings: FabricSettings) -> AsyncIterator[Ledger]:
    # Fabric's and IPFS's libraries are imported only where they are used: a run on one machine needs neither.
    from fedchain.ledger.fabric.gateway import FabricLedger

    async with FabricLedger(settings, Reread.mounted(settings.identity)) as ledger:
        yield ledger


@asynccontextmanager
async def open_records(
    ledger: FabricSettings | Path, store: IpfsSettings | Path, creates: bool = True
) -> AsyncIterator[Records]:
    """A path is a folder for the embedded ledger, or for the folder store."""
    async with AsyncExitStack() as stack:
        opened: Store
        if isinstance(store, Path):
            opened = FolderStore(store / STORE_FOLDER)
        else:
            from fedchain.store.ipfs import IpfsStore

            opened = stack.enter_context(closing(IpfsStore(store)))
        if isinstance(ledger, Path):
            database = stack.enter_context(closing(Database(ledger / LEDGER_FILE, creates)))
            yield Records(
                EmbeddedLedger(database, Caller("coordinator", "")),
                opened,
                lambda caller: EmbeddedLedger(database, caller),
            )
        else:
            yield Records(await stack.enter_async_context(open_fabric(ledger)), opened, None)
