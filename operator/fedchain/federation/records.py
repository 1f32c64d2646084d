"""A consortium's ledger and store, opened together."""

from pathlib import Path

from fedchain.ledger.base import Ledger
from fedchain.ledger.embedded import Database, EmbeddedLedger
from fedchain.store.base import Store
from fedchain.store.folder import FolderStore
from fedchain_chaincode.world import Caller


class Records:
    def __init__(self, folder: Path) -> None:
        self._database = Database(folder / "ledger.db")
        self.store: Store = FolderStore(folder / "store")

    def ledger(self, caller: Caller) -> Ledger:
        return EmbeddedLedger(self._database, caller)
