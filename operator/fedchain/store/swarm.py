"""The keys and settings of a private Kubo swarm. Nothing is left to Kubo's defaults, which dial out."""

import base64
import json
import secrets
from collections.abc import Sequence
from dataclasses import dataclass

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from fedchain.store.cid import cid_text

ENVIRONMENT = {"LIBP2P_FORCE_PNET": "1", "IPFS_TELEMETRY": "off"}
# Takes the folder of `files`, and reads the node's number from the end of NODE.
START = """set -e
config="$0/config-${NODE##*-}"
[ -e "$IPFS_PATH/version" ] || { rm -rf "$IPFS_PATH"; mkdir -p "$IPFS_PATH"; ipfs init --empty-repo - <"$config"; }
cat "$config" >"$IPFS_PATH/config"
cat "$0/swarm.key" >"$IPFS_PATH/swarm.key"
exec ipfs daemon --enable-gc
"""
# The RPC API can do anything to a node, so the token opens only this much of it.
_PATHS = [f"/api/v0/{path}" for path in ("add", "cat", "pin/ls", "pin/rm", "repo/gc", "swarm/peers")]
_ED25519 = bytes.fromhex("080112")
_CID_V1_LIBP2P_KEY_IDENTITY = bytes.fromhex("01720024")


@dataclass(frozen=True)
class Replica:
    host: str
    swarm_port: int
    api_port: int

    @property
    def url(self) -> str:
        return f"http://{self.host}:{self.api_port}"


def new_secret() -> bytes:
    return secrets.token_bytes(32)


def _derive(secret: bytes, purpose: str) -> bytes:
    return HKDF(SHA256(), 32, None, purpose.encode()).derive(secret)


def _identity(secret: bytes, number: int) -> dict[str, str]:
    seed = _derive(secret, f"node {number}")
    public = Ed25519PrivateKey.from_private_bytes(seed).public_key().public_bytes_raw()
    peer = _CID_V1_LIBP2P_KEY_IDENTITY + _ED25519 + bytes([len(public)]) + public
    private = _ED25519 + bytes([len(seed + public)]) + seed + public
    return {
        "PeerID": cid_text(peer),
        "PrivKey": base64.b64encode(private).decode(),
    }


def files(secret: bytes, replicas: Sequence[Replica], listen: str) -> dict[str, bytes]:
    """Every key follows from the one secret."""
    token, identities = _derive(secret, "token").hex(), [_identity(secret, number) for number in range(len(replicas))]
    peers = [
        {"ID": identity["PeerID"], "Addrs": [f"/dns4/{each.host}/tcp/{each.swarm_port}"]}
        for identity, each in zip(identities, replicas, strict=True)
    ]
    made = {"token": token, "swarm.key": f"/key/swarm/psk/1.0.0/\n/base16/\n{_derive(secret, 'swarm').hex()}\n"}
    for number, replica in enumerate(replicas):
        own = {
            "Identity": identities[number],
            "Addresses": {
                "Swarm": [f"/ip4/{listen}/tcp/{replica.swarm_port}"],
                "API": f"/ip4/{listen}/tcp/{replica.api_port}",
                "Gateway": [],
            },
            "API": {"Authorizations": {"coordinator": {"AuthSecret": f"bearer:{token}", "AllowedPaths": _PATHS}}},
            "Peering": {"Peers": peers[:number] + peers[number + 1 :]},
        }
        made[f"config-{number}"] = json.dumps(_COMMON | own)
    return {name: text.encode() for name, text in made.items()}


_OFF = {"Enabled": False}
_BLOCKS = {
    "type": "flatfs",
    "mountpoint": "/blocks",
    "path": "blocks",
    "sync": True,
    "shardFunc": "/repo/flatfs/shard/v1/next-to-last/2",
}
_PINS = {"type": "levelds", "mountpoint": "/", "path": "datastore", "compression": "none"}
_COMMON = {
    # StorageMax is no limit. Past the watermark, 100 MB, each period collects what has been unpinned.
    "Datastore": {
        "StorageMax": "10GB",
        "StorageGCWatermark": 1,
        "GCPeriod": "5m",
        "Spec": {"type": "mount", "mounts": [_BLOCKS, _PINS]},
    },
    "Bootstrap": [],
    "Routing": {"Type": "none", "DelegatedRouters": []},
    "Ipns": {"DelegatedPublishers": []},
    "DNS": {"Resolvers": {}},
    "Discovery": {"MDNS": _OFF},
    "AutoNAT": {"ServiceMode": "disabled"},
    "AutoConf": _OFF,
    "AutoTLS": _OFF,
    "Provide": _OFF,
    "HTTPRetrieval": _OFF,
    "Version": {"SwarmCheckEnabled": False},
    "Plugins": {"Plugins": {"telemetry": {"Disabled": True}}},
    "Swarm": {
        "DisableNatPortMap": True,
        "EnableHolePunching": False,
        "RelayClient": _OFF,
        "RelayService": _OFF,
        "Transports": {
            "Network": {
                "TCP": True,
                **dict.fromkeys(("QUIC", "Websocket", "Relay", "WebTransport", "WebRTCDirect"), False),
            }
        },
    },
}
