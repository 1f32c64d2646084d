"""The Consortium resource."""

from typing import Annotated, Literal

from pydantic import Field

from fedchain.api.base import Model, Name, ObjectName, Rule
from fedchain.api.resource import Resource
from fedchain.api.status import READY_COLUMNS, Column, Status
from fedchain.api.workload import Storage, StoringWorkload

_FabricName = Annotated[str, Field(pattern="^[A-Za-z0-9][-_.A-Za-z0-9]*$", max_length=249)]
_FOUNDER = "hub"
# An annotation with the fingerprint of a lost certificate authority, which lets the operator make a new one.
REPLACE_AUTHORITY = "fedchain.io/replace-authority"


def _fixed(field: str) -> Rule:
    return Rule(f"self.{field} == oldSelf.{field}", f"{field} cannot change")


_STAYS_EXTERNAL = Rule("has(self.external) == has(oldSelf.external)", "external cannot be added or removed")


class Organisation(StoringWorkload):
    """A member of the Fabric network, with an MSP and a peer. The Pod settings apply to its peer."""

    name: Name
    """Also its MSP ID."""
    storage: Storage = Storage()
    """The peer's volume, which outlives the Consortium."""


class ExternalFabric(Model):
    peers: list[Annotated[str, Field(pattern=r"^[-.:\[\]A-Za-z0-9]+:[0-9]+$", max_length=300)]] = Field(
        min_length=1, max_length=64
    )
    """Gateways, as `host:port`."""
    channel: _FabricName
    chaincode: _FabricName = "fedchain"
    msp_id: _FabricName
    """Of the coordinator's and the edges' identities."""
    identity_secret: ObjectName
    """The coordinator's identity as `tls.crt` and `tls.key`, and the peers' TLS authority as `ca.crt`."""


class LedgerSpec(StoringWorkload):
    """The Pod settings apply to the orderers."""

    type: Literal["Fabric", "Embedded"] = "Fabric"
    """`Embedded` is the same contract on SQLite, on the coordinator's volume. `fedchain run` always uses it."""
    orderers: Literal[1, 3, 5] = 3
    storage: Storage = Storage()
    """Each orderer's volume, which outlives the Consortium."""
    external: ExternalFabric | None = None
    """A network that already runs, instead of one that the operator makes."""

    rules = (
        Rule("self.type == 'Fabric' || !has(self.external)", "external applies only to Fabric"),
        _fixed("type"),
        _fixed("orderers"),
        _STAYS_EXTERNAL,
    )

    @property
    def is_managed(self) -> bool:
        return self.type == "Fabric" and not self.external


class ExternalIpfs(Model):
    urls: list[
        Annotated[str, Field(pattern=r"^https?://([-.A-Za-z0-9]+|\[[:0-9a-fA-F]+\])(:[0-9]{1,5})?/?$", max_length=300)]
    ] = Field(min_length=1, max_length=16)
    """Of Kubo's RPC API, such as `http://ipfs.storage.svc:5001`."""
    token_secret: ObjectName | None = None
    """A Secret whose `token` is the API's bearer token."""


class StoreSpec(StoringWorkload):
    """The Pod settings apply to the IPFS nodes."""

    type: Literal["IPFS", "Folder"] = "IPFS"
    """`Folder` is files named by CID, on the coordinator's volume. `fedchain run` always uses it."""
    replicas: int = Field(default=2, ge=1, le=9)
    storage: Storage = Storage()
    """Each node's volume, which outlives the Consortium."""
    external: ExternalIpfs | None = None
    """Nodes that already run, instead of a swarm that the operator makes."""

    rules = (
        Rule("self.type == 'IPFS' || !has(self.external)", "external applies only to IPFS"),
        _fixed("type"),
        _fixed("replicas"),
        _STAYS_EXTERNAL,
    )

    @property
    def is_managed(self) -> bool:
        return self.type == "IPFS" and not self.external


class ConsortiumSpec(StoringWorkload):
    """The Pod settings apply to the coordinator, and to the Jobs that read evaluation data."""

    organisations: list[Organisation] = Field(default=[Organisation(name=_FOUNDER)], min_length=1, max_length=32)
    """Default: one, named `hub`. A majority must endorse each transaction. The first holds the hub's identities."""
    ledger: LedgerSpec = LedgerSpec()
    store: StoreSpec = StoreSpec()
    storage: Storage = Storage()
    """The coordinator's volume, for the embedded ledger or the folder store. It outlives the Consortium."""
    certificate_seconds: int = Field(default=365 * 86400, ge=60, le=730 * 86400)
    """The life of every certificate but the authorities'. Under 600, the kubelet may deliver renewals too late."""
    suspend: bool = False
    """Stops every Pod that has a volume. Nothing is lost, and tasks go on afterwards."""

    rules = (
        Rule(
            "self.organisations.all(a, self.organisations.exists_one(b, a.name == b.name))",
            "two organisations have the same name",
        ),
        Rule(
            "(self.ledger.type == 'Fabric' && !has(self.ledger.external))"
            f" || self.organisations.all(a, a.name == '{_FOUNDER}')",
            "organisations apply only to a Fabric network that the operator makes",
        ),
        Rule(
            "self.organisations[0].name == oldSelf.organisations[0].name"
            " && oldSelf.organisations.all(a, self.organisations.exists(b, a.name == b.name))",
            "organisations can only be added, and the first must stay first",
        ),
    )


class ConsortiumStatus(Status):
    authority: str | None = None
    """The fingerprint of the certificate authority, as `fedchain audit verify` prints it."""


class Consortium(Resource):
    """Hospitals that train together, with their certificate authority, coordinator, ledger and store."""

    plural = "consortia"
    short_name = "cons"
    columns = (Column("Ledger", ".spec.ledger.type"), Column("Store", ".spec.store.type"), *READY_COLUMNS)

    spec: ConsortiumSpec = ConsortiumSpec()
    status: ConsortiumStatus | None = None
