"""Bring running nodes to a working channel. Each step looks before it acts, so this resumes from any point."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Sequence
from typing import Any

from fabric_protos.common import configtx_pb2
from fabric_protos.peer import query_pb2
from fabric_protos.peer.lifecycle import lifecycle_pb2 as lifecycle

from fedchain.errors import FedChainError, Unreachable, listing
from fedchain.ledger.fabric import admin, channel
from fedchain.ledger.fabric.admin import NodeRefused
from fedchain.ledger.fabric.network import CHAINCODE, CHANNEL, Network, Organisation
from fedchain.ledger.fabric.package import Package

# The package holds no code, so a new release of the contract needs no new definition.
_DEFINITION = {"name": CHAINCODE, "version": "1", "sequence": 1}
_COMMIT_SECONDS = 10


async def converge(network: Network) -> None:
    """Returns when the contract answers on every peer. `Unreachable` says what it waits for; then call it again."""
    orderers = network.orderers
    await _all(
        [
            *(admin.join_orderer(each, orderers.admin, network.genesis) for each in orderers.nodes),
            *(_prepare_peer(each, network.genesis) for each in network.members),
        ]
    )
    await _add_newcomers(network)
    await _all(_approve(network, each) for each in network.members)
    await _commit(network)
    await _all(admin.ask(each, CHANNEL, CHAINCODE, b"ListTrust", b"none", b"none", b"{}") for each in network.members)


async def _all(steps: Iterable[Awaitable[object]]) -> None:
    """One node's trouble does not stop the others' steps."""
    for outcome in await asyncio.gather(*steps, return_exceptions=True):
        if isinstance(outcome, BaseException):
            raise outcome


def _package(organisation: Organisation) -> Package:
    return Package.on_loopback(organisation.nodes[0].place.second_port)


def _lifecycle_call(request: Any) -> list[bytes]:
    return [type(request).__name__.removesuffix("Args").encode(), request.SerializeToString()]


async def _look_up(organisation: Organisation, on_channel: str, request: Any) -> bytes | None:
    try:
        return await admin.ask(organisation, on_channel, "_lifecycle", *_lifecycle_call(request))
    except NodeRefused:
        return None


async def _prepare_peer(organisation: Organisation, genesis: bytes) -> None:
    joined = query_pb2.ChannelQueryResponse.FromString(await admin.ask(organisation, "", "cscc", b"GetChannels"))
    if CHANNEL not in (each.channel_id for each in joined.channels):
        await admin.ask(organisation, "", "cscc", b"JoinChain", genesis)
    package = _package(organisation)
    if not await _look_up(organisation, "", lifecycle.QueryInstalledChaincodeArgs(package_id=package.identifier)):
        install = lifecycle.InstallChaincodeArgs(chaincode_install_package=package.content)
        await admin.ask(organisation, "", "_lifecycle", *_lifecycle_call(install))


async def _ensure(
    what: str, network: Network, holds: Callable[[], Awaitable[object]], transaction: Callable[[], Awaitable[Any]]
) -> None:
    if await holds():
        return
    await admin.broadcast(network.orderers, await transaction())
    for _ in range(_COMMIT_SECONDS * 10):
        await asyncio.sleep(0.1)
        if await holds():
            return
    raise Unreachable(f"{what} is not committed yet")


async def _add_newcomers(network: Network) -> None:
    async def config() -> Any:
        return configtx_pb2.Config.FromString(
            await admin.ask(network.host, "", "cscc", b"GetChannelConfig", CHANNEL.encode())
        )

    async def has_all() -> bool:
        present, wanted = channel.members_in(await config()), {each.msp for each in network.members}
        if present - wanted:
            raise FedChainError(f"the channel has the organisation {listing(sorted(present - wanted))}: list it again")
        return present == wanted

    async def update() -> Any:
        present = channel.members_in(current := await config())
        members = [each for each in network.members if each.msp in present]
        return channel.addition(current, [each for each in network.members if each.msp not in present], members)

    await _ensure("the new organisation", network, has_all, update)


async def _lifecycle_transaction(endorsers: Sequence[Organisation], request: Any) -> Any:
    signer = endorsers[0].signer()
    _, proposal = signer.proposal(CHANNEL, "_lifecycle", _lifecycle_call(request))
    return admin.transaction(signer, proposal, [await admin.endorse(each, proposal) for each in endorsers])


async def _approve(network: Network, organisation: Organisation) -> None:
    identifier = _package(organisation).identifier

    async def approved() -> bool:
        found = await _look_up(
            organisation, CHANNEL, lifecycle.QueryApprovedChaincodeDefinitionArgs(name=CHAINCODE, sequence=1)
        )
        return bool(
            lifecycle.QueryApprovedChaincodeDefinitionResult.FromString(found or b"").source.local_package.package_id
            == identifier
        )

    approval = lifecycle.ApproveChaincodeDefinitionForMyOrgArgs(
        **_DEFINITION, source={"local_package": {"package_id": identifier}}
    )
    await _ensure(
        f"the approval of {organisation.msp}",
        network,
        approved,
        lambda: _lifecycle_transaction([organisation], approval),
    )


async def _commit(network: Network) -> None:
    await _ensure(
        "the chaincode",
        network,
        lambda: _look_up(network.host, CHANNEL, lifecycle.QueryChaincodeDefinitionArgs(name=CHAINCODE)),
        lambda: _lifecycle_transaction(network.members, lifecycle.CommitChaincodeDefinitionArgs(**_DEFINITION)),
    )
