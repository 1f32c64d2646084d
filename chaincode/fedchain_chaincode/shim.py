"""The contract as Fabric chaincode, run as a service that the peer dials.

A transaction's arguments are the function, the consortium's MSP, its name, and the call as JSON. Each consortium has
its own keys, which only its own MSP can write, so several can share a channel.
"""

import json
import logging
import queue
import threading
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from typing import Any

import grpc
from cryptography import x509
from fabric_protos.common import common_pb2
from fabric_protos.ledger.queryresult import kv_query_result_pb2
from fabric_protos.msp import identities_pb2
from fabric_protos.peer import chaincode_pb2, chaincode_shim_pb2_grpc, proposal_pb2, proposal_response_pb2
from fabric_protos.peer import chaincode_shim_pb2 as shim

from fedchain_chaincode.contract import invoke
from fedchain_chaincode.world import Caller, Refused, require

log = logging.getLogger(__name__)
Message = shim.ChaincodeMessage

# Where Fabric CA puts an identity's attributes.
ATTRIBUTES = x509.ObjectIdentifier("1.2.3.4.5.6.7.8.1")
ROLE, NAME = "fedchain.role", "fedchain.name"
REFUSED = "refused: "
"""Starts the contract's own words, which Fabric wraps in its own."""

_WORKERS = 32
_ANSWER_SECONDS = 30


@lru_cache(maxsize=1024)
def _identity(creator: bytes) -> tuple[str, Caller]:
    identity = identities_pb2.SerializedIdentity.FromString(creator)
    try:
        extension = x509.load_pem_x509_certificate(identity.id_bytes).extensions.get_extension_for_oid(ATTRIBUTES)
        attributes = json.loads(extension.value.public_bytes())["attrs"]
    except x509.ExtensionNotFound:
        attributes = {}
    return identity.mspid, Caller(attributes.get(ROLE, "reader"), attributes.get(NAME, ""))


def _caller(message: Any, msp: str, consortium: str) -> Caller:
    header = common_pb2.Header.FromString(proposal_pb2.Proposal.FromString(message.proposal.proposal_bytes).header)
    own_msp, caller = _identity(common_pb2.SignatureHeader.FromString(header.signature_header).creator)
    foreign = own_msp != msp or (caller.role == "coordinator" and caller.name != consortium)
    return Caller("reader", caller.name) if foreign else caller


class _Connection:
    """One stream to a peer. It has one writer, and carries many transactions at once."""

    def __init__(self) -> None:
        self.outgoing: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self.answers: dict[tuple[str, str], queue.SimpleQueue[Any]] = {}
        self.abilities = chaincode_pb2.ChaincodeAdditionalParams()

    def read(self, incoming: Iterator[Any]) -> None:
        with ThreadPoolExecutor(_WORKERS) as workers:
            try:
                for message in incoming:
                    if message.type == Message.TRANSACTION:
                        workers.submit(self._execute, message)
                    elif message.type == Message.READY:
                        self.abilities.ParseFromString(message.payload)
                    elif message.type == Message.KEEPALIVE:
                        self.outgoing.put(message)
                    elif waiting := self.answers.get((message.channel_id, message.txid)):
                        waiting.put(message)
            except grpc.RpcError:
                log.info("the peer has gone")
            finally:
                self.outgoing.put(None)

    def _execute(self, message: Any) -> None:
        key = message.channel_id, message.txid
        self.answers[key] = queue.SimpleQueue()
        try:
            response = proposal_response_pb2.Response(status=200, payload=self._run(message))
        except Refused as refusal:
            response = proposal_response_pb2.Response(status=500, message=f"{REFUSED}{refusal}")
        except Exception as error:
            # A transaction that is never answered stalls the whole channel.
            log.exception("transaction %s failed", message.txid)
            response = proposal_response_pb2.Response(status=500, message=repr(error))
        del self.answers[key]
        self.send(message, Message.COMPLETED, response)

    def _run(self, message: Any) -> bytes:
        arguments = chaincode_pb2.ChaincodeInput.FromString(message.payload).args
        require(len(arguments) == 4, "the arguments are the function, the MSP, the consortium and the call")
        function, msp, consortium = (each.decode(errors="replace") for each in arguments[:3])
        require("/" not in msp + consortium, "an MSP or a consortium has no slash in its name")
        state = _PeerState(self, message, f"{msp}/{consortium}/")
        result = invoke(state, _caller(message, msp, consortium), function, arguments[3])
        state.flush()
        return result

    def send(self, about: Any, kind: int, payload: Any) -> None:
        self.outgoing.put(
            Message(type=kind, payload=payload.SerializeToString(), txid=about.txid, channel_id=about.channel_id)
        )

    def ask(self, about: Any, kind: int, payload: Any) -> bytes:
        self.send(about, kind, payload)
        answer = self.answers[about.channel_id, about.txid].get(timeout=_ANSWER_SECONDS)
        if answer.type != Message.RESPONSE:
            raise RuntimeError(answer.payload.decode(errors="replace"))
        return bytes(answer.payload)


def _batches(items: Sequence[Any], size: int) -> Iterator[Sequence[Any]]:
    return (items[start : start + size] for start in range(0, len(items), size))


class _PeerState:
    """Reads and writes go in batches where the peer, from Fabric 3.1 on, takes them."""

    def __init__(self, connection: _Connection, transaction: Any, prefix: str) -> None:
        self._connection, self._transaction, self._prefix = connection, transaction, prefix
        self._writes: dict[str, bytes] = {}

    def _ask(self, kind: int, payload: Any) -> bytes:
        return self._connection.ask(self._transaction, kind, payload)

    def get(self, keys: Sequence[str]) -> list[bytes | None]:
        abilities, full = self._connection.abilities, [self._prefix + key for key in keys]
        if not abilities.use_get_multiple_keys:
            return [self._ask(Message.GET_STATE, shim.GetState(key=key)) or None for key in full]
        answers = (
            self._ask(Message.GET_STATE_MULTIPLE, shim.GetStateMultiple(keys=batch))
            for batch in _batches(full, abilities.max_size_get_multiple_keys)
        )
        return [value or None for answer in answers for value in shim.GetStateMultipleResult.FromString(answer).values]

    def put(self, key: str, value: bytes) -> None:
        self._writes[self._prefix + key] = value

    def scan(self, start: str, end: str) -> Iterable[tuple[str, bytes]]:
        answer = self._ask(
            Message.GET_STATE_BY_RANGE, shim.GetStateByRange(startKey=self._prefix + start, endKey=self._prefix + end)
        )
        while True:
            page = shim.QueryResponse.FromString(answer)
            for result in page.results:
                entry = kv_query_result_pb2.KV.FromString(result.resultBytes)
                yield entry.key.removeprefix(self._prefix), entry.value
            if not page.has_more:
                return
            answer = self._ask(Message.QUERY_STATE_NEXT, shim.QueryStateNext(id=page.id))

    def flush(self) -> None:
        abilities = self._connection.abilities
        if not abilities.use_write_batch:
            for key, value in self._writes.items():
                self._ask(Message.PUT_STATE, shim.PutState(key=key, value=value))
            return
        records = [
            shim.WriteRecord(key=key, value=value, type=shim.WriteRecord.PUT_STATE)
            for key, value in self._writes.items()
        ]
        for batch in _batches(records, abilities.max_size_write_batch):
            self._ask(Message.WRITE_BATCH_STATE, shim.WriteBatchState(rec=batch))


class _Chaincode:
    def __init__(self, package_id: str) -> None:
        self._package_id = package_id

    def Connect(self, incoming: Iterator[Any], _context: object) -> Iterator[Any]:
        connection = _Connection()
        threading.Thread(target=connection.read, args=[incoming], daemon=True).start()
        yield Message(
            type=Message.REGISTER, payload=chaincode_pb2.ChaincodeID(name=self._package_id).SerializeToString()
        )
        yield from iter(connection.outgoing.get, None)


def serve(address: str, package_id: str) -> None:
    """There is no TLS, so the address should be one that only the peer can reach, such as loopback in its Pod."""
    options = [
        ("grpc.max_receive_message_length", 100 << 20),
        ("grpc.http2.min_ping_interval_without_data_ms", 5_000),
        ("grpc.keepalive_permit_without_calls", 1),
        ("grpc.so_reuseport", 0),
    ]
    server = grpc.server(ThreadPoolExecutor(4), options=options)
    chaincode_shim_pb2_grpc.add_ChaincodeServicer_to_server(_Chaincode(package_id), server)
    server.add_insecure_port(address)
    server.start()
    server.wait_for_termination()
