"""Encode at the hospital, add at the aggregators, decode when the round closes: all a frame at a time."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from itertools import chain

from fedchain.aggregation.encoding import BadUpdate, Encoding
from fedchain.blob import Blob, framed
from fedchain.tensors import Array

_SLACK = 1 << 12


class Carrier[Part](ABC):
    def __init__(self, encoding: Encoding, span: int, frame_bytes: int) -> None:
        """Each frame holds `span` codes in at most `frame_bytes`."""
        self.encoding = encoding
        self.spans = [slice(start, min(start + span, encoding.codes)) for start in range(0, encoding.codes, span)]
        self.max_bytes = len(self.spans) * (frame_bytes + 4) + _SLACK

    @abstractmethod
    def write(self, codes: Array) -> bytes: ...

    @abstractmethod
    def load(self, frame: bytes, count: int, ceiling: int) -> Part:
        """Refuse a frame that is malformed or, where that can be seen, holds a code beyond the ceiling."""

    @abstractmethod
    def add(self, total: Part, part: Part) -> None: ...

    @abstractmethod
    def subtract(self, total: Part, part: Part) -> None: ...

    @abstractmethod
    def dump(self, total: Part) -> bytes: ...

    @abstractmethod
    def open(self, total: Part, members: int) -> Array:
        """Its codes, perhaps with padding after them."""

    def encode(self, codes: Array) -> Iterator[bytes]:
        return self.joined(self.write(codes[span]) for span in self.spans)

    def joined(self, frames: Iterable[bytes]) -> Iterator[bytes]:
        return framed(chain([self.encoding.header()], frames))

    def parts(self, content: Blob, ceiling: int) -> Iterator[Part]:
        frames = content.frames()
        try:
            self.encoding.require_header(next(frames, b""))
            for span, frame in zip(self.spans, frames, strict=True):
                yield self.load(frame, span.stop - span.start, ceiling)
        except ValueError:
            raise BadUpdate("it does not have the model's shape") from None

    def decode(self, total: Blob, members: int) -> Iterator[Array]:
        """Its codes, a frame's at a time."""
        for part, span in zip(self.parts(total, members * self.encoding.limit), self.spans, strict=True):
            yield self.open(part, members)[: span.stop - span.start]
