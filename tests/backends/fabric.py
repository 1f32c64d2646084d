"""The network that the operator makes, from the same files and the same set-up."""

import asyncio
import sys
from dataclasses import replace

from fedchain.errors import Unreachable
from fedchain.ledger.fabric import nodes
from fedchain.ledger.fabric.channel import genesis_block
from fedchain.ledger.fabric.network import CHAINCODE, CHANNEL, ORDERER_MSP, Network, Organisation, Place
from fedchain.ledger.fabric.package import Package
from fedchain.ledger.fabric.settings import FabricSettings
from fedchain.ledger.fabric.setup import converge
from tests.backends.processes import Processes, require, write_files
from tests.cluster.network import LOOPBACK
from tests.cluster.ports import free_ports


def require_fabric():
    require(["peer", "orderer"], "Hyperledger Fabric's 3.1 releases")


def _organisation(msp, size=1):
    ports = free_ports(2 * size)
    return Organisation.create(msp, [Place(LOOPBACK, *pair) for pair in zip(ports[::2], ports[1::2], strict=True)])


class Fabric(Processes):
    def __init__(self, folder, organisations=3, orderers=3):
        require_fabric()
        super().__init__(folder)
        ordering, self._nodes = _organisation(ORDERER_MSP, orderers), {}
        members = [_organisation(f"org{number}") for number in range(organisations)]
        self.network = Network(ordering, members, genesis_block(ordering, members))
        for number, node in enumerate(ordering.nodes):
            self._add_node(f"orderer{number}", nodes.ORDERER_COMMAND, nodes.orderer_files, ordering, node)
        for member in members:
            self._add_peer(member)

    def _host(self, name):
        return nodes.Host(LOOPBACK, self.folder / name / "config", self.folder / name / "data")

    def _certify(self, name):
        files_of, organisation, pinned = self._nodes[name]
        node = organisation.renewed(pinned, None, 0)
        write_files(self._host(name).config, files_of(organisation, node, self._host(name)))

    def renew(self, name):
        self.kill(name)
        self._certify(name)
        self.start(name)

    def _add_node(self, name, command, *node, **environment):
        self._nodes[name] = node
        self._certify(name)
        self.add(name, command, nodes.ENVIRONMENT | {"FABRIC_CFG_PATH": str(self._host(name).config)} | environment)

    def _add_peer(self, member, **environment):
        (node,) = member.nodes
        self._add_node(member.msp, nodes.PEER_COMMAND, nodes.peer_files, member, node, **environment)
        address = Package.on_loopback(node.place.second_port).address
        self.add(f"{member.msp}-chaincode", [sys.executable, "-m", "fedchain", "chaincode", "serve", address])

    def add_organisation(self, msp, **environment):
        self.network = replace(self.network, members=[*self.network.members, _organisation(msp)])
        self._add_peer(self.network.members[-1], **environment)

    async def set_up(self):
        trouble = None
        try:
            async with asyncio.timeout(120):
                while True:
                    try:
                        return await converge(self.network)
                    except Unreachable as error:
                        trouble = error
                        await asyncio.sleep(0.2)
        except TimeoutError:
            raise AssertionError(f"{trouble}\n{self.logs()}") from None

    def settings(self, consortium, role, name):
        identity = self.folder / "identities" / f"{role}-{name}"
        write_files(identity, self.network.client(role, name).files())
        return FabricSettings(
            peers=self.network.peers,
            channel=CHANNEL,
            chaincode=CHAINCODE,
            msp=self.network.host.msp,
            consortium=consortium,
            identity=identity,
        )
