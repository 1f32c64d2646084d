"""The MECZone resource."""

from typing import Annotated, Literal

from pydantic import Field

from fedchain.api.base import Model, Name, ObjectName, Rule
from fedchain.api.resource import Resource
from fedchain.api.status import READY_COLUMNS, Column, Status
from fedchain.api.workload import Workload

_Host = Annotated[
    str,
    Field(
        pattern=r"^([A-Za-z0-9]([-.A-Za-z0-9]*[A-Za-z0-9])?|[0-9A-Fa-f]*:[0-9A-Fa-f]*:[:.0-9A-Fa-f]*)$", max_length=253
    ),
]


class Endpoint(Model):
    type: Literal["LoadBalancer", "NodePort", "Passthrough"] = "LoadBalancer"
    """`Passthrough` makes a plain Service, for a gateway of yours that passes TLS on unopened."""
    hosts: Annotated[list[_Host], Field(min_length=1, max_length=16)] | None = None
    """Names or addresses for the edge's certificate. Invitations carry the first. Default: the load balancer's."""
    port: Annotated[int, Field(ge=1, le=65535)] | None = None
    """The one that hospitals dial. Default: 443, or the node port that Kubernetes picks."""
    annotations: Annotated[dict[str, str], Field(max_length=64)] | None = None
    """For the Service."""

    rules = (Rule("self.type == 'LoadBalancer' || has(self.hosts)", "NodePort and Passthrough need hosts"),)


class ZoneSpec(Workload):
    """The Pod settings apply to the edge aggregator; `nodeSelector` puts it on the zone's nodes."""

    consortium: Name
    endpoint: Endpoint | None = None
    """Opens the edge to hospitals on their own premises."""
    ledger_identity_secret: ObjectName | None = None
    """On an external Fabric network, the edge's identity, laid out as the Consortium's `identitySecret`."""


class ZoneStatus(Status):
    endpoint: str | None = None
    """What hospitals on their own premises dial."""


class MECZone(Resource):
    """An edge aggregator that adds up the updates of nearby hospitals, for every task."""

    plural = "meczones"
    short_name = "zone"
    columns = (Column("Consortium", ".spec.consortium"), Column("Endpoint", ".status.endpoint"), *READY_COLUMNS)

    spec: ZoneSpec
    status: ZoneStatus | None = None
