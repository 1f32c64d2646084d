"""Arrays with a typed description, as safetensors. Nothing is ever unpickled."""

import hashlib
import json
from collections.abc import Mapping
from typing import Any

import safetensors.numpy
from numpy.typing import NDArray
from pydantic import BaseModel
from safetensors import SafetensorError

from fedchain.errors import FedChainError, require_version

Array = NDArray[Any]

FORMAT_VERSION = 2
# One entry only: safetensors writes several in any order, and the same content must give the same CID.
_ENTRY = "fedchain"


def _version_of(description: BaseModel) -> int:
    """Version 2 adds a checksum, for files that users keep. In the store, the CID is one."""
    return getattr(description, "version", 1)


def _checksum(arrays: Mapping[str, Array], description: object) -> str:
    layout = {name: [array.dtype.str, array.shape] for name, array in arrays.items()}
    hashed = hashlib.sha256(json.dumps([description, layout], sort_keys=True).encode())
    for name in sorted(arrays):
        hashed.update(arrays[name].data)
    return hashed.hexdigest()


def pack(arrays: Mapping[str, Array], description: BaseModel) -> bytes:
    contiguous = {name: array if array.flags.c_contiguous else array.copy() for name, array in arrays.items()}
    entry = {"version": (version := _version_of(description)), "description": description.model_dump(mode="json")}
    if version > 1:
        entry["sha256"] = _checksum(contiguous, entry["description"])
    return safetensors.numpy.save(contiguous, {_ENTRY: json.dumps(entry)})


def unpack[Description: BaseModel](
    content: bytes, kind: type[Description], what: str
) -> tuple[dict[str, Array], Description]:
    try:
        arrays = safetensors.numpy.load(content)
        header = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])
        entry = json.loads(header["__metadata__"][_ENTRY])
        if (version := entry["version"]) != 1:
            require_version(version, FORMAT_VERSION, what)
        description, checksum = (
            kind.model_validate(entry["description"]),
            _checksum(arrays, entry["description"]) if version > 1 else None,
        )
        if (version, entry.get("sha256")) != (_version_of(description), checksum):
            raise ValueError
        return arrays, description
    except SafetensorError, KeyError, TypeError, ValueError:
        raise FedChainError(f"{what} is damaged, or is not FedChain's") from None
