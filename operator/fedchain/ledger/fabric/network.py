"""The organisations and nodes of a managed network, with their keys."""

import json
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Self

from cryptography import x509

from fedchain.identity.authority import AUTHORITY_LIFETIME, Authority
from fedchain.identity.credentials import Credentials
from fedchain.ledger.fabric.signer import Signer
from fedchain_chaincode.shim import ATTRIBUTES, NAME, ROLE

CHANNEL = CHAINCODE = "fedchain"
# The dot keeps it apart from every organisation's name.
ORDERER_MSP = "fedchain.orderers"


@dataclass(frozen=True)
class Place:
    """Where a node is."""

    host: str
    """As the other nodes know it. The channel pins this, so it names no namespace: a restore may be into another."""
    port: int
    second_port: int
    """An orderer's admin port, or the port on loopback of a peer's chaincode."""
    domain: str = ""
    """What clients add to the host, from anywhere."""

    @property
    def hosts(self) -> tuple[str, str]:
        return self.host, self.host + self.domain

    @property
    def address(self) -> str:
        return f"{self.host}:{self.port}"

    @property
    def full_address(self) -> str:
        return f"{self.host}{self.domain}:{self.port}"


@dataclass(frozen=True)
class Node:
    place: Place
    credentials: Credentials


def _unit(msp: str) -> str:
    return "orderer" if msp == ORDERER_MSP else "peer"


@dataclass(frozen=True)
class Organisation:
    """An MSP. Its one authority vouches for both signatures and TLS."""

    msp: str
    authority: Authority
    admin: Credentials
    nodes: list[Node]

    @classmethod
    def create(cls, msp: str, places: list[Place]) -> Self:
        authority, unit = Authority.create(msp), _unit(msp)
        # The channel pins these. A node runs with a shorter-lived one: Fabric compares only their keys.
        issue = authority.lasting(AUTHORITY_LIFETIME).issue
        nodes = [Node(place, issue(unit, f"{unit}{number}", *place.hosts)) for number, place in enumerate(places)]
        return cls(msp, authority, issue("admin", "admin"), nodes)

    def renewed(self, node: Node, certificate: bytes | None, turn: float) -> Node:
        """With the certificate that it runs with, or a new one. Different turns, from 0 to 1, keep restarts apart."""
        kept, hosts = replace(node.credentials, certificate=certificate or b""), node.place.hosts
        if self.authority.stands_behind(kept, *hosts, life_left=(1 + turn) / 3):
            return Node(node.place, kept)
        unit = _unit(self.msp)
        name = f"{unit}{self.nodes.index(node)}"
        return Node(node.place, self.authority.issue(unit, name, *hosts, key=node.credentials.key))

    def files(self) -> dict[str, bytes]:
        holders = {"authority": self.authority.root, "admin": self.admin}
        holders |= {f"node{number}": node.credentials for number, node in enumerate(self.nodes)}
        return {
            f"{holder}.{name}": content for holder, each in holders.items() for name, content in each.files().items()
        }

    @classmethod
    def from_files(cls, msp: str, places: list[Place], files: dict[str, bytes], lifetime: timedelta) -> Self:
        def held_by(holder: str) -> Credentials:
            return Credentials(*(files[f"{holder}.{name}"] for name in Credentials.FILES))

        nodes = [Node(place, held_by(f"node{number}")) for number, place in enumerate(places)]
        return cls(msp, Authority(held_by("authority"), lifetime), held_by("admin"), nodes)

    @property
    def root(self) -> bytes:
        return self.authority.root.certificate

    def signer(self) -> Signer:
        return Signer(self.msp, self.admin)


@dataclass(frozen=True)
class Network:
    orderers: Organisation
    members: list[Organisation]
    """Each has one peer. The first also holds the identities of the coordinator and the edges."""
    genesis: bytes

    @property
    def host(self) -> Organisation:
        return self.members[0]

    @property
    def peers(self) -> list[str]:
        return [each.nodes[0].place.full_address for each in self.members]

    def client(self, role: str, name: str) -> Credentials:
        """With the attributes that the contract reads, as Fabric CA would write them."""
        attributes = x509.UnrecognizedExtension(ATTRIBUTES, json.dumps({"attrs": {ROLE: role, NAME: name}}).encode())
        return self.trusting_peers(self.host.authority.issue("client", name, extension=attributes))

    def trusting_peers(self, credentials: Credentials) -> Credentials:
        return replace(credentials, authority=b"".join(each.root for each in self.members))
