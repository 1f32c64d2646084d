"""What every part counts and times. A label's values come from a fixed list, or are the names of resources."""

import asyncio
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager

from prometheus_client import REGISTRY, Counter, Histogram, disable_created_metrics, start_http_server
from prometheus_client.core import GaugeMetricFamily, Metric

METRICS_PORT = 9464
_BUCKETS = (0.005, 0.02, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 30, 120, 600, 3600)

disable_created_metrics()  # type: ignore[no-untyped-call]


def _seconds(name: str, words: str, *labels: str) -> Histogram:
    return Histogram(f"fedchain_{name}_duration_seconds", words, labels, buckets=_BUCKETS)


STEPS = _seconds("step", "Of each step of a round.", "step")
LEDGER_CALLS = _seconds("ledger_call", "Of a call to the contract.", "function")
STORE_CALLS = _seconds("store_call", "Of a call to the store.", "operation")
RECONCILING = _seconds("reconcile", "Of the operator's pass over a namespace.")
LEDGER_FAILURES = Counter("fedchain_ledger_failures", "Calls that did not reach the ledger.")
BYTES = Counter("fedchain_transferred_bytes", "Of updates, sums and checkpoints, at a server.", ["direction"])

Sample = tuple[Mapping[str, str], float | None]


def gauge(name: str, words: str, samples: Iterable[Sample]) -> Metric:
    """A sample with no value is left out."""
    family = GaugeMetricFamily(f"fedchain_{name}", words)
    for labels, value in samples:
        if value is not None:
            family.add_sample(family.name, dict(labels), float(value))
    return family


class _Present:
    def __init__(self, collect: Callable[[], Iterable[Metric]]) -> None:
        self.collect = collect

    def describe(self) -> list[Metric]:
        return []


@contextmanager
def serving(address: str, present: Callable[[], Iterable[Metric]]) -> Iterator[None]:
    """`present` is called in the event loop at each scrape, so what has gone leaves no series behind."""

    async def collect() -> list[Metric]:
        return list(present())

    loop, (host, _, port) = asyncio.get_running_loop(), address.rpartition(":")
    collector = _Present(lambda: asyncio.run_coroutine_threadsafe(collect(), loop).result(30))
    REGISTRY.register(collector)
    server, _thread = start_http_server(int(port), host.strip("[]"))
    try:
        yield
    finally:
        server.shutdown()
        server.server_close()
        REGISTRY.unregister(collector)
