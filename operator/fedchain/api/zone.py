"""The MECZone resource."""

from fedchain.api.base import Name, ObjectName
from fedchain.api.resource import Resource
from fedchain.api.status import READY_COLUMNS, Column
from fedchain.api.workload import Workload


class ZoneSpec(Workload):
    """The Pod settings apply to the edge aggregator; `nodeSelector` puts it on the zone's nodes."""

    consortium: Name
    ledger_identity_secret: ObjectName | None = None
    """On an external Fabric network, the edge's identity, laid out as the Consortium's `identitySecret`."""


class MECZone(Resource):
    """An edge aggregator that adds up the updates of nearby hospitals, for every task."""

    plural = "meczones"
    short_name = "zone"
    columns = (Column("Consortium", ".spec.consortium"), *READY_COLUMNS)

    spec: ZoneSpec
