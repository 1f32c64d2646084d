"""The channel's configuration: its first block, and the update that adds organisations."""

import hashlib
from collections.abc import Mapping, Sequence
from typing import Any

from fabric_protos.common import common_pb2, configtx_pb2, configuration_pb2, policies_pb2
from fabric_protos.msp import msp_config_pb2, msp_principal_pb2
from fabric_protos.orderer import configuration_pb2 as orderer_pb2
from fabric_protos.orderer.etcdraft import configuration_pb2 as raft_pb2
from fabric_protos.peer import configuration_pb2 as peer_pb2

from fedchain.ledger.fabric.network import CHANNEL, Organisation

# A round's transactions follow each other, so each pays this wait in full. Fabric's default is 2 s.
_BATCH_TIMEOUT = "5ms"
_RAFT = {
    "tick_interval": "250ms",
    "election_tick": 10,
    "heartbeat_tick": 1,
    "max_inflight_blocks": 5,
    "snapshot_interval_size": 16 << 20,
}
UNITS = ("client", "peer", "admin", "orderer")


def _group(values: Mapping[str, Any], policies: Mapping[str, Any], groups: Mapping[str, Any] | None = None) -> Any:
    return configtx_pb2.ConfigGroup(
        mod_policy="Admins",
        groups=groups,
        values={
            name: configtx_pb2.ConfigValue(value=each.SerializeToString(), mod_policy="Admins")
            for name, each in values.items()
        },
        policies={name: configtx_pb2.ConfigPolicy(policy=each, mod_policy="Admins") for name, each in policies.items()},
    )


def _signed_by(msp: str, role: str) -> Any:
    principal = msp_principal_pb2.MSPRole(msp_identifier=msp, role=role).SerializeToString()
    rule = {"n_out_of": {"n": 1, "rules": [{"signed_by": 0}]}}
    envelope = policies_pb2.SignaturePolicyEnvelope(rule=rule, identities=[{"principal": principal}])
    return policies_pb2.Policy(type=policies_pb2.Policy.SIGNATURE, value=envelope.SerializeToString())


def _among_groups(rule: str, policy: str) -> Any:
    value = policies_pb2.ImplicitMetaPolicy(rule=rule, sub_policy=policy).SerializeToString()
    return policies_pb2.Policy(type=policies_pb2.Policy.IMPLICIT_META, value=value)


def _usual_policies() -> dict[str, Any]:
    return {
        "Readers": _among_groups("ANY", "Readers"),
        "Writers": _among_groups("ANY", "Writers"),
        "Admins": _among_groups("MAJORITY", "Admins"),
    }


def _capability(name: str) -> Any:
    return configuration_pb2.Capabilities(capabilities={name: configuration_pb2.Capability()})


def _organisation(organisation: Organisation, values: Mapping[str, Any], **roles: str) -> Any:
    msp = msp_config_pb2.FabricMSPConfig(
        name=organisation.msp,
        root_certs=[organisation.root],
        tls_root_certs=[organisation.root],
        crypto_config={"signature_hash_family": "SHA2", "identity_identifier_hash_function": "SHA256"},
        fabric_node_ous={
            "enable": True,
            **{f"{unit}_ou_identifier": {"organizational_unit_identifier": unit} for unit in UNITS},
        },
    )
    roles = {"Readers": "MEMBER", "Writers": "MEMBER", "Admins": "ADMIN", **roles}
    policies = {name: _signed_by(organisation.msp, role) for name, role in roles.items()}
    return _group({"MSP": msp_config_pb2.MSPConfig(config=msp.SerializeToString()), **values}, policies)


def _member(organisation: Organisation) -> Any:
    anchors = peer_pb2.AnchorPeers(
        anchor_peers=[{"host": each.place.host, "port": each.place.port} for each in organisation.nodes]
    )
    return _organisation(organisation, {"AnchorPeers": anchors}, Endorsement="PEER")


def _ordering(orderers: Organisation) -> Any:
    consenters = [
        {
            "host": each.place.host,
            "port": each.place.port,
            **dict.fromkeys(("client_tls_cert", "server_tls_cert"), each.credentials.certificate),
        }
        for each in orderers.nodes
    ]
    raft = raft_pb2.ConfigMetadata(consenters=consenters, options=_RAFT).SerializeToString()
    endpoints = configuration_pb2.OrdererAddresses(addresses=[each.place.address for each in orderers.nodes])
    values = {
        "ConsensusType": orderer_pb2.ConsensusType(type="etcdraft", metadata=raft),
        "BatchSize": orderer_pb2.BatchSize(
            max_message_count=500, absolute_max_bytes=30 << 20, preferred_max_bytes=2 << 20
        ),
        "BatchTimeout": orderer_pb2.BatchTimeout(timeout=_BATCH_TIMEOUT),
        "ChannelRestrictions": orderer_pb2.ChannelRestrictions(),
        "Capabilities": _capability("V2_0"),
    }
    policies = _usual_policies() | {"BlockValidation": _among_groups("ANY", "Writers")}
    return _group(values, policies, {orderers.msp: _organisation(orderers, {"Endpoints": endpoints})})


def genesis_block(orderers: Organisation, members: Sequence[Organisation]) -> bytes:
    majority = dict.fromkeys(("Endorsement", "LifecycleEndorsement"), _among_groups("MAJORITY", "Endorsement"))
    application = _group(
        {"Capabilities": _capability("V2_5")},
        _usual_policies() | majority,
        {each.msp: _member(each) for each in members},
    )
    values = {
        "HashingAlgorithm": configuration_pb2.HashingAlgorithm(name="SHA256"),
        "BlockDataHashingStructure": configuration_pb2.BlockDataHashingStructure(width=2**32 - 1),
        "Capabilities": _capability("V3_0"),
    }
    root = _group(values, _usual_policies(), {"Orderer": _ordering(orderers), "Application": application})
    signer = orderers.signer()
    _, header = signer.header(common_pb2.CONFIG, CHANNEL)
    data = signer.envelope(header, configtx_pb2.ConfigEnvelope(config={"channel_group": root})).SerializeToString()
    last_config = common_pb2.OrdererBlockMetadata(last_config=common_pb2.LastConfig()).SerializeToString()
    metadata = [common_pb2.Metadata(value=last_config).SerializeToString(), b"", b"", b"", b""]
    block = common_pb2.Block(
        header={"data_hash": hashlib.sha256(data).digest()}, data={"data": [data]}, metadata={"metadata": metadata}
    )
    return bytes(block.SerializeToString())


def members_in(config: Any) -> set[str]:
    return set(config.channel_group.groups["Application"].groups)


def addition(config: Any, newcomers: Sequence[Organisation], members: Sequence[Organisation]) -> Any:
    """The transaction that adds organisations, signed by the administrators of those that are already there."""
    current = config.channel_group.groups["Application"]
    update = configtx_pb2.ConfigUpdate(channel_id=CHANNEL)
    # Whatever stays as it is appears with its version alone.
    for part in (update.read_set, update.write_set):
        part.version = config.channel_group.version
        application = part.groups["Application"]
        application.version = current.version
        for kind in ("groups", "values", "policies"):
            for name, each in getattr(current, kind).items():
                getattr(application, kind)[name].version = each.version
    application.version, application.mod_policy = current.version + 1, current.mod_policy
    for newcomer in newcomers:
        application.groups[newcomer.msp].CopyFrom(_member(newcomer))
    envelope = configtx_pb2.ConfigUpdateEnvelope(config_update=update.SerializeToString())
    signers = [each.signer() for each in members]
    for signer in signers:
        header = signer.signature_header().SerializeToString()
        envelope.signatures.add(signature_header=header, signature=signer.sign(header + envelope.config_update))
    return signers[0].envelope(signers[0].header(common_pb2.CONFIG_UPDATE, CHANNEL)[1], envelope)
