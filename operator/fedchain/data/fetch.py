"""Public datasets for trials."""

import hashlib
import http.client
import re
import urllib.request
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from fedchain.durable import write_file
from fedchain.errors import FedChainError

_SUMS = "SHA256SUMS.txt"
_RECORD_FILE = re.compile(r"^([0-9a-f]{64}) [ *]?(\d+\.(?:hea|dat|atr))\s*$", re.MULTILINE)
_MAX_BYTES = 64 << 20


def fetch_mitdb(folder: Path, base_url: str, on_file: Callable[[int, int], None]) -> None:
    """Download the records that are not already whole, checking each against the published sums."""
    listed = _RECORD_FILE.findall(_download(base_url, _SUMS).decode("ascii", "replace"))
    if not listed:
        raise FedChainError(f"{_SUMS} at {base_url} lists no records")

    def fetch(digest: str, name: str) -> None:
        target = folder / name
        if target.exists():
            if hashlib.sha256(target.read_bytes()).hexdigest() != digest:
                raise FedChainError(f"{target} exists and differs from the published file; move it away first")
            return
        content = _download(base_url, name)
        if hashlib.sha256(content).hexdigest() != digest:
            raise FedChainError(f"{name} does not match its published SHA-256; try again")
        write_file(target, content)

    with ThreadPoolExecutor(8) as pool:
        for done, _ in enumerate(pool.map(fetch, *zip(*listed, strict=True)), 1):
            on_file(done, len(listed))


def _download(base_url: str, name: str) -> bytes:
    url = f"{base_url.rstrip('/')}/{name}"
    try:
        with urllib.request.urlopen(url, timeout=60) as response:
            return bytes(response.read(_MAX_BYTES))
    except (OSError, ValueError, http.client.HTTPException) as error:
        raise FedChainError(f"cannot download {url}: {getattr(error, 'reason', error)}") from None


def write_breast_cancer(folder: Path) -> Path:
    """The Wisconsin diagnostic set, which ships inside scikit-learn."""
    from sklearn.datasets import load_breast_cancer

    bundle = load_breast_cancer(as_frame=True)
    content = bundle.data.assign(diagnosis=bundle.target_names[bundle.target]).to_csv(index=False).encode()
    target = folder / "breast-cancer.csv"
    if target.exists() and target.read_bytes() != content:
        raise FedChainError(f"{target} exists and holds something else; move it away first")
    write_file(target, content)
    return target
