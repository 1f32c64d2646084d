"""A Fabric identity, and the messages that it signs."""

import hashlib
import secrets
from collections.abc import Sequence
from typing import Any

from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from fabric_protos.common import common_pb2
from fabric_protos.msp import identities_pb2
from fabric_protos.peer import chaincode_pb2, proposal_pb2

from fedchain.identity.credentials import Credentials, load_key, with_low_s


class Signer:
    def __init__(self, msp: str, credentials: Credentials) -> None:
        self.credentials = credentials
        self.creator = identities_pb2.SerializedIdentity(
            mspid=msp, id_bytes=credentials.certificate
        ).SerializeToString()
        self._key = load_key(credentials.key)

    def sign(self, message: bytes) -> bytes:
        return with_low_s(self._key.sign(message, ec.ECDSA(hashes.SHA256())))

    def signature_header(self) -> Any:
        return common_pb2.SignatureHeader(creator=self.creator, nonce=secrets.token_bytes(24))

    def header(self, kind: int, channel: str, extension: bytes = b"") -> tuple[str, Any]:
        """A new transaction's ID and header."""
        signed_by = self.signature_header()
        identifier = hashlib.sha256(signed_by.nonce + self.creator).hexdigest()
        about = common_pb2.ChannelHeader(type=kind, channel_id=channel, tx_id=identifier, extension=extension)
        about.timestamp.GetCurrentTime()
        return identifier, common_pb2.Header(
            channel_header=about.SerializeToString(), signature_header=signed_by.SerializeToString()
        )

    def proposal(self, channel: str, chaincode: str, arguments: Sequence[bytes]) -> tuple[str, Any]:
        target = chaincode_pb2.ChaincodeID(name=chaincode)
        extension = proposal_pb2.ChaincodeHeaderExtension(chaincode_id=target).SerializeToString()
        identifier, header = self.header(common_pb2.ENDORSER_TRANSACTION, channel, extension)
        call = chaincode_pb2.ChaincodeInvocationSpec(
            chaincode_spec={"chaincode_id": target, "input": {"args": arguments}}
        )
        payload = proposal_pb2.ChaincodeProposalPayload(input=call.SerializeToString())
        proposal = proposal_pb2.Proposal(
            header=header.SerializeToString(), payload=payload.SerializeToString()
        ).SerializeToString()
        return identifier, proposal_pb2.SignedProposal(proposal_bytes=proposal, signature=self.sign(proposal))

    def envelope(self, header: Any, data: Any) -> Any:
        payload = common_pb2.Payload(header=header, data=data.SerializeToString()).SerializeToString()
        return common_pb2.Envelope(payload=payload, signature=self.sign(payload))
