"""The contract on a Fabric network, through a peer's Gateway."""

import asyncio
import random
import time
from typing import Any, Self

import grpc
from fabric_protos.common import common_pb2
from fabric_protos.gateway import gateway_pb2, gateway_pb2_grpc
from fabric_protos.peer import proposal_pb2, proposal_response_pb2, transaction_pb2
from google.rpc import status_pb2

from fedchain.errors import Unreachable
from fedchain.identity.channel import Line, honour_cancellation
from fedchain.identity.credentials import Holder
from fedchain.ledger.base import Ledger
from fedchain.ledger.fabric.settings import FabricSettings
from fedchain.ledger.fabric.signer import Signer
from fedchain_chaincode.contract import FUNCTIONS
from fedchain_chaincode.shim import REFUSED
from fedchain_chaincode.world import Refused

PING_SECONDS = 120
_CALL_SECONDS = 15
_PATIENCE_SECONDS = 10
# A peer refuses more than 500.
_MAX_IN_FLIGHT = 200


class _Invalid(Exception):
    pass


def _said(error: grpc.aio.AioRpcError) -> list[tuple[str, str]]:
    """What each node said, by address. The chaincode's own words are in these details, and not in the status."""
    trailer = error.trailing_metadata().get("grpc-status-details-bin") or b""
    details = (gateway_pb2.ErrorDetail.FromString(each.value) for each in status_pb2.Status.FromString(trailer).details)
    return [(each.address, each.message) for each in details]


def _result(envelope: Any) -> bytes:
    (action,) = transaction_pb2.Transaction.FromString(common_pb2.Payload.FromString(envelope.payload).data).actions
    endorsed = transaction_pb2.ChaincodeActionPayload.FromString(action.payload).action.proposal_response_payload
    extension = proposal_response_pb2.ProposalResponsePayload.FromString(endorsed).extension
    return bytes(proposal_pb2.ChaincodeAction.FromString(extension).response.payload)


class FabricLedger(Ledger):
    def __init__(self, settings: FabricSettings, holder: Holder) -> None:
        self._settings, self._holder, self._signer = settings, holder, Signer(settings.msp, holder.now())
        self._lines = [Line(peer, holder, PING_SECONDS) for peer in settings.peers]
        self._current = 0
        self._newest: tuple[int, dict[str, str]] | None = None
        """The last block that this client wrote to, and its transaction there."""
        self._heights = [0] * len(self._lines)
        self._room = asyncio.Semaphore(_MAX_IN_FLIGHT)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        for line in self._lines:
            await line.close()

    async def _gateway(self, peer: int) -> Any:
        return gateway_pb2_grpc.GatewayStub(await self._lines[peer].channel())

    async def invoke(self, function: str, arguments: bytes) -> bytes:
        """Every function is harmless to repeat, so a conflict and an unknown outcome alike are just tried again."""
        settings, writes = self._settings, function in FUNCTIONS and FUNCTIONS[function].writer
        call = [function.encode(), settings.msp.encode(), settings.consortium.encode(), arguments]
        async with self._room:
            give_up, pause, current = time.monotonic() + _PATIENCE_SECONDS, 0.02, self._current
            refusers: list[int] = []
            while True:
                if (credentials := self._holder.now()) != self._signer.credentials:
                    self._signer = Signer(settings.msp, credentials)
                try:
                    if self._newest and self._heights[current] < self._newest[0]:
                        # Or peers that are all a block behind would agree that the write never happened.
                        await self._commit_status(current, self._newest[1])
                    about, envelope = await self._endorse(await self._gateway(current), call)
                    if writes:
                        await self._submit(current, about, envelope)
                    self._current = current
                    return _result(envelope)
                except _Invalid as invalid:
                    trouble = str(invalid)
                except grpc.aio.AioRpcError as error:
                    said = _said(error)
                    trouble = "; ".join([str(error.details()), *(f"{address}: {words}" for address, words in said)])
                    if refusal := next((words.split(REFUSED, 1)[1] for _, words in said if REFUSED in words), None):
                        # A peer that is behind may refuse what the others allow.
                        refusers.append(current)
                        if len(refusers) >= 3 and 2 * len(set(refusers)) > len(self._lines):
                            raise Refused(refusal) from None
                    current = (current + 1) % len(self._lines)
                finally:
                    honour_cancellation()
                if time.monotonic() > give_up:
                    raise Unreachable(f"the ledger does not take {function}: {trouble[:1000]}")
                await asyncio.sleep(pause * random.uniform(0.5, 1.5))
                pause = min(2 * pause, 0.5)

    async def _endorse(self, gateway: Any, call: list[bytes]) -> tuple[dict[str, str], Any]:
        """A majority must agree on a read too: one peer that is still catching up would answer from the past."""
        identifier, proposal = self._signer.proposal(self._settings.channel, self._settings.chaincode, call)
        about = {"transaction_id": identifier, "channel_id": self._settings.channel}
        endorsed = await gateway.Endorse(
            gateway_pb2.EndorseRequest(**about, proposed_transaction=proposal), timeout=_CALL_SECONDS
        )
        return about, endorsed.prepared_transaction

    async def _submit(self, peer: int, about: dict[str, str], envelope: Any) -> None:
        envelope.signature = self._signer.sign(envelope.payload)
        request = gateway_pb2.SubmitRequest(**about, prepared_transaction=envelope)
        await (await self._gateway(peer)).Submit(request, timeout=_CALL_SECONDS)
        # The orderer takes invalid transactions too. Only the commit status says that this one counts.
        if (status := await self._commit_status(peer, about)) != transaction_pb2.VALID:
            raise _Invalid(f"it was marked {transaction_pb2.TxValidationCode.Name(status)}")

    async def _commit_status(self, peer: int, about: dict[str, str]) -> int:
        """Waits until that peer has the transaction."""
        asked = gateway_pb2.CommitStatusRequest(**about, identity=self._signer.creator).SerializeToString()
        signed = gateway_pb2.SignedCommitStatusRequest(request=asked, signature=self._signer.sign(asked))
        reply = await (await self._gateway(peer)).CommitStatus(signed, timeout=_PATIENCE_SECONDS / 2)
        self._heights[peer] = max(self._heights[peer], reply.block_number)
        if not self._newest or reply.block_number > self._newest[0]:
            self._newest = reply.block_number, about
        return int(reply.result)
