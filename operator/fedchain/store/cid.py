"""The CID that `ipfs add --cid-version=1 --raw-leaves=false` gives some bytes: a balanced UnixFS tree."""

import base64
import hashlib
from typing import NamedTuple
from weakref import WeakKeyDictionary

from fedchain.blob import Blob

_CHUNK = 256 << 10
_FAN_OUT = 174
_CID_V1_DAG_PB_SHA256 = bytes.fromhex("01701220")
_FILE_TYPE = bytes.fromhex("0802")
_known: WeakKeyDictionary[Blob, str] = WeakKeyDictionary()


class _Node(NamedTuple):
    cid: bytes
    content_size: int
    tree_size: int


def _varint(number: int) -> bytes:
    return bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + _varint(number >> 7)


def _number(field: int, value: int) -> bytes:
    return bytes([field << 3]) + _varint(value)


def _start(field: int, length: int) -> bytes:
    return bytes([field << 3 | 2]) + _varint(length)


def _blob(field: int, value: bytes) -> bytes:
    return _start(field, len(value)) + value


def _node(block: list[bytes], content_size: int, below: int = 0) -> _Node:
    hashed = hashlib.sha256()
    for part in block:
        hashed.update(part)
    return _Node(_CID_V1_DAG_PB_SHA256 + hashed.digest(), content_size, sum(map(len, block)) + below)


def _leaf(chunk: bytes) -> _Node:
    before, after = _FILE_TYPE + (_start(2, len(chunk)) if chunk else b""), _number(3, len(chunk))
    return _node([_start(1, len(before) + len(chunk) + len(after)), before, chunk, after], len(chunk))


def _branch(children: list[_Node]) -> _Node:
    size = sum(child.content_size for child in children)
    links = b"".join(_blob(2, _blob(1, child.cid) + _blob(2, b"") + _number(3, child.tree_size)) for child in children)
    data = _FILE_TYPE + _number(3, size) + b"".join(_number(4, child.content_size) for child in children)
    return _node([links, _blob(1, data)], size, sum(child.tree_size for child in children))


def cid_text(cid: bytes) -> str:
    return "b" + base64.b32encode(cid).decode().lower().rstrip("=")


def cid_of(content: Blob) -> str:
    if content not in _known:
        level = [*map(_leaf, content.chunks(_CHUNK))] or [_leaf(b"")]
        while len(level) > 1:
            level = [_branch(level[start : start + _FAN_OUT]) for start in range(0, len(level), _FAN_OUT)]
        _known[content] = cid_text(level[0].cid)
    return _known[content]
