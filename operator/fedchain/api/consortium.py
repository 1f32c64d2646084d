"""The Consortium resource."""

from typing import Literal

from fedchain.api.base import Model
from fedchain.api.resource import Resource
from fedchain.api.status import READY_COLUMNS
from fedchain.api.workload import Storage, Workload


class LedgerSpec(Model):
    type: Literal["Embedded"] = "Embedded"
    """The contract on SQLite, on the coordinator's volume. Fabric is not available yet."""


class StoreSpec(Model):
    type: Literal["Folder"] = "Folder"
    """Files named by CID, on the coordinator's volume. IPFS is not available yet."""


class ConsortiumSpec(Workload):
    """The Pod settings apply to the coordinator, and to the Jobs that read evaluation data."""

    ledger: LedgerSpec = LedgerSpec()
    store: StoreSpec = StoreSpec()
    storage: Storage = Storage()
    """The coordinator's volume, which outlives the Consortium."""


class Consortium(Resource):
    """Hospitals that train together, with their certificate authority, coordinator, ledger and store."""

    plural = "consortia"
    short_name = "cons"
    columns = READY_COLUMNS

    spec: ConsortiumSpec = ConsortiumSpec()
