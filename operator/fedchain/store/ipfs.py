"""IPFS, through the RPC API of one or more Kubo nodes."""

import io
import warnings
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any
from urllib.parse import urlsplit

import ipfshttpclient
from ipfshttpclient.exceptions import Error, ErrorResponse

from fedchain.errors import Unreachable
from fedchain.store.base import StoreError, verified
from fedchain.store.cid import cid_of
from fedchain.store.settings import IpfsSettings

warnings.filterwarnings("ignore", "The 'strict' parameter", FutureWarning)  # ipfshttpclient's, to urllib3

_COPIES = 2
_TIMEOUT = (3, 120)
# A node's own defaults could give another CID.
_LAYOUT = {"cid-version": 1, "raw-leaves": False, "chunker": "size-262144", "hash": "sha2-256", "max-file-links": 174}


def _client(url: str, token: str | None) -> Any:
    parts = urlsplit(url)
    host, port = str(parts.hostname), parts.port or (443 if parts.scheme == "https" else 80)
    address = f"/{'ip6' if ':' in host else 'dns'}/{host}/tcp/{port}/{parts.scheme}"
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    # connect() would refuse any Kubo that is newer than the library.
    return ipfshttpclient.Client(address, session=True, headers=headers, timeout=_TIMEOUT, chunk_size=1 << 20)


class IpfsStore:
    def __init__(self, settings: IpfsSettings) -> None:
        token = settings.token.read_text().strip() if settings.token else None
        self._clients = {url: _client(url, token) for url in settings.urls}

    def close(self) -> None:
        for client in self._clients.values():
            client.close()

    def _on_all(self, action: Callable[[Any], object]) -> dict[str, Error]:
        """The failures, by node."""
        with ThreadPoolExecutor(len(self._clients)) as pool:
            running = {url: pool.submit(action, client) for url, client in self._clients.items()}
        failures = {}
        for url, each in running.items():
            try:
                each.result()
            except Error as error:
                failures[url] = error
        return failures

    def put(self, content: bytes) -> str:
        """Pinned on every node that answers, and on at least two where there are several."""
        cid = cid_of(content)

        def add(client: Any) -> None:
            if client.add(io.BytesIO(content), cid_version=1, opts=dict(_LAYOUT))["Hash"] != cid:
                raise StoreError("an IPFS node gives content another CID: check its Import settings")

        failures = self._on_all(add)
        if len(self._clients) - len(failures) < min(_COPIES, len(self._clients)):
            raise _unreachable(failures)
        return cid

    def get(self, cid: str) -> bytes:
        failures, fault = {}, StoreError(f"the store does not hold {cid}")
        for url, client in self._clients.items():
            try:
                # Offline, or a node would search its swarm for a missing CID until the timeout.
                return verified(cid, b"".join(client.cat(cid, offline=True, stream=True)))
            except StoreError as error:
                fault = error
            except ErrorResponse:
                continue
            except Error as error:
                failures[url] = error
        raise _unreachable(failures) if failures else fault

    def release(self, cids: Sequence[str]) -> None:
        def unpin(client: Any) -> None:
            pinned = client.pin.ls(type="recursive").get("Keys") or {}
            for cid in cids:
                if cid in pinned:
                    client.pin.rm(cid, offline=True)

        if cids and (failures := self._on_all(unpin)):
            raise _unreachable(failures)


def _unreachable(failures: dict[str, Error]) -> Unreachable:
    url, error = next(iter(failures.items()))
    return Unreachable(f"IPFS at {url} fails: {str(error)[:300]}")
