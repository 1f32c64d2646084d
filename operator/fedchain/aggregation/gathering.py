"""What an aggregator makes of a round's updates: their sum or, for a robust strategy, all of them."""

from collections.abc import Iterator, Mapping
from itertools import chain, islice
from typing import Any

import numpy as np

from fedchain.aggregation.carriers.base import Carrier
from fedchain.aggregation.encoding import BadUpdate
from fedchain.aggregation.strategies.base import Strategy, Updates
from fedchain.blob import Blob, framed
from fedchain.tensors import Array

_SMALL_SUM = 16 << 20


class Sum[Part]:
    """Exact, so neither order nor zones can change a total."""

    def __init__(self, carrier: Carrier[Part]) -> None:
        self._carrier = carrier
        self._parts: list[Part] = []

    def max_bytes(self, hospitals: int) -> int:
        return self._carrier.max_bytes

    def add(self, content: Blob, examples: Mapping[str, int]) -> None:
        """An update, or a zone's, from hospitals of these sizes. A bad one changes nothing."""
        ceiling = self._carrier.encoding.ceiling(examples.values())
        if not self._parts:
            self._parts = list(self._carrier.parts(content, ceiling))
            return
        added = 0
        try:
            for part in self._carrier.parts(content, ceiling):
                self._carrier.add(self._parts[added], part)
                added += 1
        except BadUpdate:
            # Taking it out again is rare, and spares every good update a second reading.
            for total, part in zip(self._parts, islice(self._carrier.parts(content, ceiling), added), strict=False):
                self._carrier.subtract(total, part)
            raise

    def encoded(self) -> Blob:
        return Blob.of(self._carrier.joined(map(self._carrier.dump, self._parts)))

    def total(self, strategy: Strategy) -> Blob:
        return self.encoded()


class SpooledSum[Part](Sum[Part]):
    """Slower, for ciphertexts that would take many times the model's memory."""

    _total: Blob | None = None

    def add(self, content: Blob, examples: Mapping[str, int]) -> None:
        carrier = self._carrier
        ceiling = carrier.encoding.ceiling(examples.values())

        def frames() -> Iterator[bytes]:
            earlier = carrier.parts(self._total, ceiling) if self._total else None
            for part in carrier.parts(content, ceiling):
                if earlier:
                    carrier.add(part, next(earlier))
                yield carrier.dump(part)

        self._total = Blob.of(carrier.joined(frames()))

    def encoded(self) -> Blob:
        return self._total or super().encoded()


class LoneSum[Part](Sum[Part]):
    """A round's only zone has made the total already."""

    def add(self, content: Blob, examples: Mapping[str, int]) -> None:
        self._total = content

    def encoded(self) -> Blob:
        return self._total


class Stack:
    """Edges pass every update on, so a robust strategy's guarantee holds however the hospitals lie in zones."""

    def __init__(self, carrier: Carrier[Array]) -> None:
        self._carrier = carrier
        self._updates: dict[str, tuple[Blob, int]] = {}

    def max_bytes(self, hospitals: int) -> int:
        return hospitals * self._carrier.max_bytes

    def add(self, content: Blob, examples: Mapping[str, int]) -> None:
        frames, length = content.frames(), 1 + len(self._carrier.spans)
        for name, count in sorted(examples.items()):
            update = content if len(examples) == 1 else Blob.of(framed(islice(frames, length)))
            for _ in self._parts(update, count):
                pass
            self._updates[name] = update, count

    def _parts(self, update: Blob, examples: int) -> Iterator[Array]:
        return self._carrier.parts(update, self._carrier.encoding.ceiling([examples]))

    def encoded(self) -> Blob:
        return Blob.of(chain.from_iterable(self._updates[name][0].chunks() for name in sorted(self._updates)))

    def total(self, strategy: Strategy) -> Blob:
        """The strategy's result, written as the sum that has it for a mean, so that the round closes as any other."""
        encoding, updates = self._carrier.encoding, [self._updates[name] for name in sorted(self._updates)]
        weights = np.array([encoding.weight(count) for _, count in updates]) / encoding.largest

        def rows() -> Iterator[Array]:
            return map(np.stack, zip(*(self._parts(*each) for each in updates), strict=True))

        def spans() -> Iterator[Array]:
            for span, codes in zip(self._carrier.spans, rows(), strict=True):
                yield codes[:, : max(0, encoding.sent - span.start)] / weights[:, None]

        def frames() -> Iterator[bytes]:
            most = len(updates) * encoding.limit
            combined = strategy.combine(Updates(spans, weights))
            for result, codes in zip(combined, rows(), strict=True):
                votes = codes[:, len(result) :].sum(0)
                yield self._carrier.dump(
                    np.concatenate([np.rint(result * weights.sum()).clip(-most, most), votes]).astype(np.int32)
                )

        return Blob.of(self._carrier.joined(frames()))


Gathering = Sum[Any] | Stack


def gathering_for(carrier: Carrier[Any], keeps_each: bool, has_one_zone: bool = False) -> Gathering:
    if keeps_each:
        return Stack(carrier)
    if has_one_zone:
        return LoneSum(carrier)
    return SpooledSum(carrier) if carrier.max_bytes > max(_SMALL_SUM, 3 * 4 * carrier.encoding.size) else Sum(carrier)
