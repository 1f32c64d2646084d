"""The files that a peer or an orderer starts from. Nothing is taken from Fabric's samples, which assume Docker."""

import json
from dataclasses import dataclass
from pathlib import Path

from fedchain.ledger.fabric.channel import UNITS
from fedchain.ledger.fabric.network import Node, Organisation

ENVIRONMENT = {"FABRIC_LOGGING_SPEC": "warning"}
PEER_COMMAND, ORDERER_COMMAND = ["peer", "node", "start"], ["orderer", "start"]
EXECUTABLE = "builder/"

_KEY, CERTIFICATE, _ROOT = "msp/keystore/key.pem", "msp/signcerts/cert.pem", "msp/cacerts/ca.pem"
_CRYPTO = {"Default": "SW", "SW": {"Hash": "SHA2", "Security": 256}}
_UNUSED_PORT = "127.0.0.1:0"
# Chaincode as a service needs nothing built, only its address handed back to the peer.
_BUILDER = {
    "detect": 'grep -q ccaas "$2/metadata.json"',
    "build": 'cp "$1/connection.json" "$3/"',
    "release": 'mkdir -p "$2/chaincode/server" && cp "$1/connection.json" "$2/chaincode/server/"',
}


@dataclass(frozen=True)
class Host:
    """How a node's machine looks to it."""

    listen: str
    config: Path
    """Where its files are, which is also its FABRIC_CFG_PATH."""
    data: Path
    metrics_port: int | None = None

    @property
    def operations(self) -> tuple[str, str]:
        """Where it serves metrics, and in what form."""
        return (f"{self.listen}:{self.metrics_port}", "prometheus") if self.metrics_port else (_UNUSED_PORT, "disabled")


def _identity(node: Node) -> dict[str, bytes]:
    units = {f"{unit.capitalize()}OUIdentifier": {"OrganizationalUnitIdentifier": unit} for unit in UNITS}
    return {
        _KEY: node.credentials.key,
        CERTIFICATE: node.credentials.certificate,
        _ROOT: node.credentials.authority,
        "msp/tlscacerts/ca.pem": node.credentials.authority,
        "msp/config.yaml": json.dumps({"NodeOUs": {"Enable": True, **units}}).encode(),
    }


def orderer_files(organisation: Organisation, node: Node, host: Host) -> dict[str, bytes]:
    tls = {
        "Enabled": True,
        "PrivateKey": str(host.config / _KEY),
        "Certificate": str(host.config / CERTIFICATE),
        "ClientAuthRequired": True,
        "ClientRootCAs": [str(host.config / _ROOT)],
    }
    settings = {
        "General": {
            "ListenAddress": host.listen,
            "ListenPort": node.place.port,
            "TLS": tls | {"RootCAs": tls["ClientRootCAs"]},
            "Keepalive": {"ServerMinInterval": "5s", "ServerInterval": "60s", "ServerTimeout": "20s"},
            "Backoff": {"BaseDelay": "200ms", "Multiplier": 1.6, "MaxDelay": "2s"},
            "Cluster": {"SendBufferSize": 100},
            "LocalMSPDir": "msp",
            "LocalMSPID": organisation.msp,
            "BCCSP": _CRYPTO,
        },
        "FileLedger": {"Location": str(host.data / "ledger")},
        "Consensus": {"WALDir": str(host.data / "raft/wal"), "SnapDir": str(host.data / "raft/snapshots")},
        "Admin": {"ListenAddress": f"{host.listen}:{node.place.second_port}", "TLS": tls},
        "ChannelParticipation": {"Enabled": True, "MaxRequestBodySize": "10 MB"},
        "Operations": {"ListenAddress": host.operations[0]},
        "Metrics": {"Provider": host.operations[1]},
    }
    return _identity(node) | {"orderer.yaml": json.dumps(settings).encode()}


def peer_files(organisation: Organisation, node: Node, host: Host) -> dict[str, bytes]:
    address, pings = node.place.address, {"interval": "60s", "timeout": "20s"}
    peer = {
        "id": organisation.msp,
        "listenAddress": f"{host.listen}:{node.place.port}",
        "address": address,
        "chaincodeListenAddress": _UNUSED_PORT,
        "chaincodeAddress": _UNUSED_PORT,
        "fileSystemPath": str(host.data / "peer"),
        "mspConfigPath": "msp",
        "localMspId": organisation.msp,
        "BCCSP": _CRYPTO,
        "tls": {
            "enabled": True,
            "clientAuthRequired": True,
            "key": {"file": _KEY},
            "cert": {"file": CERTIFICATE},
            "rootcert": {"file": _ROOT},
            "clientRootCAs": {"files": [_ROOT]},
        },
        "authentication": {"timewindow": "15m"},
        "keepalive": {"minInterval": "5s", "client": pings, "deliveryClient": pings},
        "gateway": {"enabled": True, "endorsementTimeout": "10s", "broadcastTimeout": "3s", "dialTimeout": "3s"},
        "discovery": {
            "enabled": True,
            "authCacheEnabled": True,
            "authCacheMaxSize": 1000,
            "authCachePurgeRetentionRatio": 0.75,
        },
        # Gossip only tells peers of each other, and quickly; blocks come straight from the orderers.
        "gossip": {
            "endpoint": address,
            "externalEndpoint": address,
            "orgLeader": True,
            "useLeaderElection": False,
            "reconnectInterval": "1s",
            "maxConnectionAttempts": 2**31 - 1,
            "aliveTimeInterval": "2s",
            "aliveExpirationTimeout": "15s",
            "publishStateInfoInterval": "1s",
            "requestStateInfoInterval": "1s",
            "state": {"enabled": False},
            "pvtData": {
                "reconciliationEnabled": False,
                "pushAckTimeout": "3s",
                "transientstoreMaxBlockRetention": 1000,
            },
        },
        "deliveryclient": {"blockGossipEnabled": False, "connTimeout": "3s", "reConnectBackoffThreshold": "2s"},
        "handlers": {
            "authFilters": [{"name": name} for name in ("DefaultAuth", "ExpirationCheck", "TimeWindowCheck")],
            "decorators": [{"name": "DefaultDecorator"}],
            "endorsers": {"escc": {"name": "DefaultEndorsement"}},
            "validators": {"vscc": {"name": "DefaultValidation"}},
        },
        "limits": {"concurrency": {"endorserService": 2500, "deliverService": 2500, "gatewayService": 500}},
    }
    chaincode = {
        "externalBuilders": [{"name": "service", "path": str(host.config / "builder")}],
        "mode": "net",
        "installTimeout": "60s",
        "startuptimeout": "10s",
        "executetimeout": "30s",
        "system": dict.fromkeys(("_lifecycle", "cscc", "qscc"), "enable"),
        "runtimeParams": {
            "useWriteBatch": True,
            "maxSizeWriteBatch": 1000,
            "useGetMultipleKeys": True,
            "maxSizeGetMultipleKeys": 1000,
        },
    }
    settings = {
        "peer": peer,
        "vm": {},
        "chaincode": chaincode,
        "ledger": {
            "state": {"stateDatabase": "goleveldb", "totalQueryLimit": 100_000},
            "history": {"enableHistoryDatabase": False},
            "snapshots": {"rootDir": str(host.data / "snapshots")},
        },
        "operations": {"listenAddress": host.operations[0]},
        "metrics": {"provider": host.operations[1]},
    }
    scripts = {f"{EXECUTABLE}bin/{name}": f"#!/bin/sh\n{line}\n".encode() for name, line in _BUILDER.items()}
    return _identity(node) | scripts | {"core.yaml": json.dumps(settings).encode()}
