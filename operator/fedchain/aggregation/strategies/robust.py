"""What the strategies that look at single updates are given."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from fedchain.tensors import Array


@dataclass(frozen=True)
class Updates:
    spans: Callable[[], Iterator[Array]]
    """The weights a span at a time, with a row for each hospital. Each call starts again."""
    examples: Array
