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
from fedchain.identity.channel import honour_cancellation, open_channel
from fedchain.identity.credentials import Credentials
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
    def __init__(self, settings: FabricSettings, credentials: Credentials) -> None:
        self._settings, self._signer = settings, Signer(settings.msp, credentials)
        self._channels = [open_channel(peer, credentials, PING_SECONDS) for peer in settings.peers]
        self._gateways = [gateway_pb2_grpc.GatewayStub(channel) for channel in self._channels]
        self._current = 0
        self._room = asyncio.Semaphore(_MAX_IN_FLIGHT)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        for channel in self._channels:
            await channel.close()

    async def invoke(self, function: str, arguments: bytes) -> bytes:
        """Every function is harmless to repeat, so a conflict and an unknown outcome alike are just tried again."""
        settings, writes = self._settings, function in FUNCTIONS and FUNCTIONS[function].writer
        call = [function.encode(), settings.msp.encode(), settings.consortium.encode(), arguments]
        async with self._room:
            give_up, pause, refusals = time.monotonic() + _PATIENCE_SECONDS, 0.02, 0
            while True:
                current = self._current
                try:
                    return await (self._submit if writes else self._evaluate)(self._gateways[current], call)
                except _Invalid as invalid:
                    trouble = str(invalid)
                except grpc.aio.AioRpcError as error:
                    said = _said(error)
                    trouble = "; ".join([str(error.details()), *(f"{address}: {words}" for address, words in said)])
                    if refusal := next((words.split(REFUSED, 1)[1] for _, words in said if REFUSED in words), None):
                        # A peer that is a block behind may refuse what the others allow.
                        if (refusals := refusals + 1) == 3:
                            raise Refused(refusal) from None
                    else:
                        self._current = (current + 1) % len(self._gateways)
                finally:
                    honour_cancellation()
                if time.monotonic() > give_up:
                    raise Unreachable(f"the ledger does not take {function}: {trouble[:1000]}")
                await asyncio.sleep(pause * random.uniform(0.5, 1.5))
                pause = min(2 * pause, 0.5)

    def _request(self, call: list[bytes]) -> tuple[dict[str, str], Any]:
        identifier, proposal = self._signer.proposal(self._settings.channel, self._settings.chaincode, call)
        return {"transaction_id": identifier, "channel_id": self._settings.channel}, proposal

    async def _evaluate(self, gateway: Any, call: list[bytes]) -> bytes:
        about, proposal = self._request(call)
        reply = await gateway.Evaluate(
            gateway_pb2.EvaluateRequest(**about, proposed_transaction=proposal), timeout=_CALL_SECONDS
        )
        return bytes(reply.result.payload)

    async def _submit(self, gateway: Any, call: list[bytes]) -> bytes:
        about, proposal = self._request(call)
        endorsed = await gateway.Endorse(
            gateway_pb2.EndorseRequest(**about, proposed_transaction=proposal), timeout=_CALL_SECONDS
        )
        envelope = endorsed.prepared_transaction
        envelope.signature = self._signer.sign(envelope.payload)
        await gateway.Submit(gateway_pb2.SubmitRequest(**about, prepared_transaction=envelope), timeout=_CALL_SECONDS)
        # The orderer takes invalid transactions too. Only the commit status says that this one counts.
        asked = gateway_pb2.CommitStatusRequest(**about, identity=self._signer.creator).SerializeToString()
        signed = gateway_pb2.SignedCommitStatusRequest(request=asked, signature=self._signer.sign(asked))
        status = (await gateway.CommitStatus(signed, timeout=_PATIENCE_SECONDS / 2)).result
        if status != transaction_pb2.VALID:
            raise _Invalid(f"it was marked {transaction_pb2.TxValidationCode.Name(status)}")
        return _result(envelope)
