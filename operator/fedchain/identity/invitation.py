"""The token with which a hospital on its own premises joins: an address, and credentials that enrol it once."""

import base64
import hashlib
import json
import zlib
from dataclasses import dataclass
from typing import Self

from fedchain.errors import FedChainError
from fedchain.identity.credentials import Credentials, Identity, Role, load_key

_PREFIX = "fedchain1."
_MAX_LENGTH = 8192


@dataclass(frozen=True)
class Invitation:
    edge: str
    credentials: Credentials

    def token(self) -> str:
        fields = [self.edge, *(each.decode() for each in self.credentials.files().values())]
        return _PREFIX + base64.urlsafe_b64encode(zlib.compress(json.dumps(fields).encode(), 9)).decode().rstrip("=")

    @property
    def digest(self) -> str:
        return hashlib.sha256(self.credentials.certificate).hexdigest()

    @classmethod
    def parse(cls, token: str) -> Self:
        """Mail breaks long lines, so spaces do not count. No error quotes the token."""
        token = "".join(token.split())
        if not token.startswith(_PREFIX) or len(token) > _MAX_LENGTH:
            raise FedChainError(f"that is not an invitation: one starts with {_PREFIX}")
        try:
            edge, *files = json.loads(zlib.decompress(base64.urlsafe_b64decode(token.removeprefix(_PREFIX) + "==")))
            credentials = Credentials(*(each.encode() for each in files))
            load_key(credentials.key)
            if isinstance(edge, str) and Identity.of(credentials.certificate).role == Role.INVITEE:
                return cls(edge, credentials)
        except ValueError, TypeError, AttributeError, IndexError, RecursionError, zlib.error:
            pass
        raise FedChainError("the invitation is damaged or cut short: copy all of it")
