"""What an administrator asks of one peer or orderer."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import aiohttp
import grpc
from fabric_protos.common import common_pb2
from fabric_protos.orderer import ab_pb2_grpc
from fabric_protos.peer import peer_pb2_grpc, proposal_pb2, transaction_pb2

from fedchain.errors import Unreachable
from fedchain.identity.channel import honour_cancellation, open_channel
from fedchain.identity.credentials import Credentials
from fedchain.ledger.fabric.gateway import PING_SECONDS
from fedchain.ledger.fabric.network import CHANNEL, Node, Organisation
from fedchain.ledger.fabric.signer import Signer

_SECONDS = 20


class NodeRefused(Unreachable):
    """The node answered, and said no."""


async def join_orderer(node: Node, admin: Credentials, genesis: bytes) -> None:
    url = f"https://{node.place.hosts[-1]}:{node.place.second_port}/participation/v1/channels"
    connector = aiohttp.TCPConnector(ssl=admin.tls_context(server=False))
    try:
        async with aiohttp.ClientSession(
            connector=connector, timeout=aiohttp.ClientTimeout(_SECONDS, connect=3)
        ) as session:
            async with session.get(f"{url}/{CHANNEL}") as known:
                if known.ok:
                    return
            form = aiohttp.FormData()
            form.add_field("config-block", genesis, filename="genesis.block")
            async with session.post(url, data=form) as joined:
                if not joined.ok:
                    raise NodeRefused(f"the orderer {node.place.address} does not join: {await joined.text()}")
    except aiohttp.ClientError, TimeoutError:
        raise Unreachable(f"the orderer {node.place.address} does not answer") from None


async def broadcast(orderers: Organisation, envelope: Any) -> None:
    """To the first orderer that takes it."""
    trouble = "none answers"
    for node in orderers.nodes:
        async with open_channel(node.place.full_address, orderers.admin, PING_SECONDS) as channel:
            with suppress(grpc.aio.AioRpcError):
                async for reply in ab_pb2_grpc.AtomicBroadcastStub(channel).Broadcast(
                    iter([envelope]), timeout=_SECONDS
                ):
                    if reply.status == common_pb2.SUCCESS:
                        return
                    trouble = reply.info
    raise Unreachable(f"the orderers do not take a transaction: {trouble}")


async def endorse(organisation: Organisation, proposal: Any) -> Any:
    """The response of the organisation's peer."""
    node = organisation.nodes[0]
    async with open_channel(node.place.full_address, organisation.admin, PING_SECONDS) as channel:
        try:
            reply = await peer_pb2_grpc.EndorserStub(channel).ProcessProposal(proposal, timeout=_SECONDS)
        except grpc.aio.AioRpcError as error:
            if error.code() == grpc.StatusCode.UNKNOWN:
                raise NodeRefused(f"the peer of {organisation.msp} says: {error.details()}") from None
            raise Unreachable(f"the peer of {organisation.msp} does not answer") from None
        finally:
            honour_cancellation()
    if reply.response.status != 200:
        raise NodeRefused(f"the peer of {organisation.msp} says: {reply.response.message}")
    return reply


async def ask(organisation: Organisation, channel: str, chaincode: str, *arguments: bytes) -> bytes:
    _, proposal = organisation.signer().proposal(channel, chaincode, arguments)
    return bytes((await endorse(organisation, proposal)).response.payload)


def transaction(signer: Signer, signed_proposal: Any, responses: Sequence[Any]) -> Any:
    proposal = proposal_pb2.Proposal.FromString(signed_proposal.proposal_bytes)
    header = common_pb2.Header.FromString(proposal.header)
    endorsed = {
        "proposal_response_payload": responses[0].payload,
        "endorsements": [each.endorsement for each in responses],
    }
    action = transaction_pb2.ChaincodeActionPayload(chaincode_proposal_payload=proposal.payload, action=endorsed)
    actions = [{"header": header.signature_header, "payload": action.SerializeToString()}]
    return signer.envelope(header, transaction_pb2.Transaction(actions=actions))
