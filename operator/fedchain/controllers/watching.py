"""The resources and their certificates, as Prometheus sees them."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from functools import lru_cache

from cryptography import x509
from prometheus_client.core import Metric

from fedchain.api.resources import KINDS
from fedchain.controllers.diagnosis import condition_of
from fedchain.controllers.snapshot import Snapshot
from fedchain.metrics import Sample, gauge


@lru_cache(maxsize=1 << 16)
def _expiry(content: bytes) -> float | None:
    with suppress(ValueError):
        return x509.load_pem_x509_certificate(content).not_valid_after_utc.timestamp()
    return None


def _expiries(snapshot: Snapshot) -> Iterator[Sample]:
    """The soonest, for each kind of Secret: a ticket, an edge's, a peer's and so on."""
    soonest: dict[str, float] = {}
    for kind, name in snapshot.objects:
        files = snapshot.files(name) if kind == "Secret" else {}
        for ends in filter(None, (_expiry(each) for each in files.values() if each.startswith(b"-----BEGIN CERT"))):
            holder = name.removeprefix("fedchain-").split("-")[0]
            soonest[holder] = min(ends, soonest.get(holder, ends))
    if remote := [
        each.status.certified_until
        for each in snapshot.resources.hospitalclients.values()
        if each.status and each.status.certified_until
    ]:
        soonest["remote"] = datetime.fromisoformat(min(remote)).timestamp()
    return (({"namespace": snapshot.namespace, "holder": holder}, ends) for holder, ends in soonest.items())


def metrics_of(snapshots: Sequence[Snapshot]) -> Iterator[Metric]:
    ready = (
        ({"namespace": snapshot.namespace, "kind": kind, "name": name}, bool(condition_of(found, "Ready")))
        for snapshot in snapshots
        for (kind, name), found in snapshot.objects.items()
        if kind in KINDS and kind != "TrainingTask"
    )
    yield gauge("resource_ready", "1 if a Consortium, MECZone or HospitalClient is.", ready)
    expiries = (each for snapshot in snapshots for each in _expiries(snapshot))
    yield gauge("certificate_expiry_timestamp_seconds", "The soonest, for each kind of holder.", expiries)
