"""The CID that `ipfs add --cid-version=1 --raw-leaves=false` gives some bytes: a balanced UnixFS tree."""

import base64
import hashlib
from typing import NamedTuple

from fedchain.blob import Blob

_CHUNK = 256 << 10
_FAN_OUT = 174
_CID_V1_DAG_PB_SHA256 = bytes.fromhex("01701220")
_FILE_TYPE = bytes.fromhex("0802")


class _Node(NamedTuple):
    cid: bytes
    content_size: int
    tree_size: int


def _varint(number: int) -> bytes:
    return bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + _varint(number >> 7)


def _number(field: int, value: int) -> bytes:
    return bytes([field << 3]) + _varint(value)


def _blob(field: int, value: bytes) -> bytes:
    return bytes([field << 3 | 2]) + _varint(len(value)) + value


def _node(block: bytes, content_size: int, below: int = 0) -> _Node:
    return _Node(_CID_V1_DAG_PB_SHA256 + hashlib.sha256(block).digest(), content_size, len(block) + below)


def _leaf(chunk: bytes) -> _Node:
    return _node(_blob(1, _FILE_TYPE + (_blob(2, chunk) if chunk else b"") + _number(3, len(chunk))), len(chunk))


def _branch(children: list[_Node]) -> _Node:
    size = sum(child.content_size for child in children)
    links = b"".join(_blob(2, _blob(1, child.cid) + _blob(2, b"") + _number(3, child.tree_size)) for child in children)
    data = _FILE_TYPE + _number(3, size) + b"".join(_number(4, child.content_size) for child in children)
    return _node(links + _blob(1, data), size, sum(child.tree_size for child in children))


def cid_text(cid: bytes) -> str:
    return "b" + base64.b32encode(cid).decode().lower().rstrip("=")


def cid_of(content: Blob) -> str:
    level = [*map(_leaf, content.chunks(_CHUNK))] or [_leaf(b"")]
    while len(level) > 1:
        level = [_branch(level[start : start + _FAN_OUT]) for start in range(0, len(level), _FAN_OUT)]
    return cid_text(level[0].cid)
