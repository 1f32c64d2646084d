"""Arrays with a typed description, as safetensors. Nothing is ever unpickled."""

import json
from collections.abc import Mapping
from typing import Any, TypeVar

import safetensors.numpy
from numpy.typing import NDArray
from pydantic import BaseModel
from safetensors import SafetensorError

from fedchain.errors import FedChainError, require_version

Array = NDArray[Any]
Description = TypeVar("Description", bound=BaseModel)

FORMAT_VERSION = 1
# One entry only: safetensors writes several in any order, and the same content must give the same CID.
_ENTRY = "fedchain"


def pack(arrays: Mapping[str, Array], description: BaseModel) -> bytes:
    entry = {"version": FORMAT_VERSION, "description": description.model_dump(mode="json")}
    contiguous = {name: array if array.flags.c_contiguous else array.copy() for name, array in arrays.items()}
    return safetensors.numpy.save(contiguous, {_ENTRY: json.dumps(entry)})


def unpack(content: bytes, kind: type[Description], what: str) -> tuple[dict[str, Array], Description]:
    try:
        arrays = safetensors.numpy.load(content)
        header = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])
        entry = json.loads(header["__metadata__"][_ENTRY])
        require_version(entry["version"], FORMAT_VERSION, what)
        return arrays, kind.model_validate(entry["description"])
    except (SafetensorError, KeyError, TypeError, ValueError):
        raise FedChainError(f"{what} is damaged, or is not FedChain's") from None
