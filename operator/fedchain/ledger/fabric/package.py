"""The chaincode package, which only tells a peer where to find the service."""

import gzip
import hashlib
import io
import json
import tarfile
from dataclasses import dataclass

_LABEL = "fedchain"


def _archive(files: dict[str, bytes]) -> bytes:
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w", format=tarfile.USTAR_FORMAT) as archive:
        for name, content in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))
    # A package's ID is its hash, so nothing that varies between machines, such as a compressor, may touch it.
    packed = io.BytesIO()
    with gzip.GzipFile(fileobj=packed, mode="wb", compresslevel=0, mtime=0) as zipped:
        zipped.write(buffer.getvalue())
    return packed.getvalue()


@dataclass(frozen=True)
class Package:
    address: str

    @classmethod
    def on_loopback(cls, port: int) -> Package:
        return cls(f"127.0.0.1:{port}")

    @property
    def content(self) -> bytes:
        connection = {"address": self.address, "dial_timeout": "3s", "tls_required": False}
        return _archive(
            {
                "metadata.json": json.dumps({"type": "ccaas", "label": _LABEL}).encode(),
                "code.tar.gz": _archive({"connection.json": json.dumps(connection).encode()}),
            }
        )

    @property
    def identifier(self) -> str:
        return f"{_LABEL}:{hashlib.sha256(self.content).hexdigest()}"
