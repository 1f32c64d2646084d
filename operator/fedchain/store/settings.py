"""How to reach IPFS."""

from pathlib import Path

from fedchain.api.base import Model


class IpfsSettings(Model):
    urls: list[str]
    token: Path | None = None
    """A file that holds a bearer token."""
