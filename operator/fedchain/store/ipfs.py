"""IPFS, through the RPC API of one or more Kubo nodes."""

import io
import warnings
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, as_completed, wait
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

import ipfshttpclient
from ipfshttpclient.exceptions import Error, ErrorResponse

from fedchain.blob import Blob
from fedchain.errors import Unreachable
from fedchain.metrics import STORE_CALLS
from fedchain.store.base import StoreError, verified
from fedchain.store.cid import cid_of
from fedchain.store.settings import IpfsSettings

warnings.filterwarnings("ignore", "The 'strict' parameter", FutureWarning)  # ipfshttpclient's, to urllib3

_COPIES = 2
# To connect, and between two pieces of an answer.
_TIMEOUT, _READ_TIMEOUT = (3, 120), (3, 10)
_GRACE_SECONDS = 2
# A node's own defaults could give another CID.
_LAYOUT = {"cid-version": 1, "raw-leaves": False, "chunker": "size-262144", "hash": "sha2-256", "max-file-links": 174}


def _client(url: str, token: str | None) -> Any:
    parts = urlsplit(url)
    host, port = str(parts.hostname), parts.port or (443 if parts.scheme == "https" else 80)
    address = f"/{'ip6' if ':' in host else 'dns'}/{host}/tcp/{port}/{parts.scheme}"
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    # connect() would refuse any Kubo that is newer than the library.
    return ipfshttpclient.Client(address, session=True, headers=headers, timeout=_TIMEOUT, chunk_size=1 << 20)


class _Reader(io.RawIOBase):
    def __init__(self, content: Blob) -> None:
        self._content, self._place = content, 0

    def read(self, size: int = -1) -> bytes:
        part = self._content.part(self._place, self._content.size if size < 0 else size)
        self._place += len(part)
        return part


class IpfsStore:
    def __init__(self, settings: IpfsSettings) -> None:
        token = settings.token.read_text().strip() if settings.token else None
        self._clients = {url: _client(url, token) for url in settings.urls}
        self._pool = ThreadPoolExecutor(16 * len(self._clients))
        self._stuck: dict[str, Future[object]] = {}

    def close(self) -> None:
        self._pool.shutdown(wait=False, cancel_futures=True)
        for client in self._clients.values():
            client.close()

    def _is_stuck(self, url: str) -> bool:
        return url in self._stuck and not self._stuck[url].done()

    def _on_nodes(self, action: Callable[[Any], object]) -> None:
        """On every node that keeps up. One that lags is left out until it has answered, unless it is needed."""
        needed = min(_COPIES, len(self._clients))
        prompt = [url for url in self._clients if not self._is_stuck(url)]
        chosen = prompt if len(prompt) >= needed else self._clients
        running = {self._pool.submit(action, self._clients[url]): url for url in chosen}
        failures, done = {}, 0
        for each in as_completed(running):
            try:
                each.result()
            except Error as error:
                failures[running[each]] = error
            else:
                if (done := done + 1) == needed:
                    self._stuck |= {running[late]: late for late in wait(running, _GRACE_SECONDS).not_done}
                    return
        raise _unreachable(failures)

    @STORE_CALLS.labels("put").time()
    def put(self, content: Blob) -> str:
        """Pinned on every node that answers, and on at least two where there are several."""
        cid = cid_of(content)

        def add(client: Any) -> None:
            if client.add(_Reader(content), cid_version=1, opts=dict(_LAYOUT))["Hash"] != cid:
                raise StoreError("an IPFS node gives content another CID: check its Import settings")

        self._on_nodes(add)
        return cid

    @STORE_CALLS.labels("get").time()
    def get(self, cid: str) -> Blob:
        failures, fault = {}, StoreError(f"the store does not hold {cid}")
        for url in sorted(self._clients, key=self._is_stuck):
            try:
                # Offline, or a node would search its swarm for a missing CID until the timeout.
                chunks = self._clients[url].cat(cid, offline=True, stream=True, timeout=_READ_TIMEOUT)
                return verified(cid, Blob.of(chunks))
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
            for cid in pinned.keys() & cids:
                # Another call may have let it go since.
                with suppress(ErrorResponse):
                    client.pin.rm(cid, offline=True)

        if cids:
            self._on_nodes(unpin)


def _unreachable(failures: dict[str, Error]) -> Unreachable:
    url, error = next(iter(failures.items()))
    return Unreachable(f"IPFS at {url} fails: {str(error)[:300]}")
