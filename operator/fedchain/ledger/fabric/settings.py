"""How to reach a Fabric network."""

from pathlib import Path

from fedchain.api.base import Model


class FabricSettings(Model):
    peers: list[str]
    """Addresses of Gateways, tried in turn."""
    channel: str
    chaincode: str
    msp: str
    consortium: str
    identity: Path
    """A folder of credentials, whose authority is that of the peers' TLS."""
