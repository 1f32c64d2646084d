"""What each part is told when it starts, in a Pod or under `fedchain run`."""

from pathlib import Path

from fedchain.api.base import Model
from fedchain.api.hospital import Dataset
from fedchain.api.policy import Terms
from fedchain.api.source import Source
from fedchain.audit.spending import Recorded
from fedchain.federation.messages import Wanted
from fedchain.ledger.fabric.settings import FabricSettings
from fedchain.store.settings import IpfsSettings


class CoordinatorSettings(Model):
    listen: str
    ledger: FabricSettings | Path
    store: IpfsSettings | Path
    audit: str | None = None
    """Where the audit API listens."""
    metrics: str | None = None
    state: Path | None = None
    """For a cache of the evaluation sets' features."""
    certificate_seconds: int | None = None


class EdgeSettings(Model):
    listen: str
    metrics: str | None = None
    coordinator: str
    ledger: FabricSettings | None = None
    """The embedded ledger is reached through the coordinator."""


class HospitalSettings(Model):
    edge: str
    task: str
    dataset: Dataset
    path: Path
    """Where the dataset is for this process."""
    state: Path
    private_datasets: list[Dataset]
    """All the hospital's, as they may share patients."""
    witnessed: list[Recorded] = []  # noqa: RUF012
    """What other ledgers than this consortium's show of its spend."""
    terms: Terms | None = None
    """Of a hospital on its own premises."""
    evaluation: dict[str, Source] = {}  # noqa: RUF012
    """The task's evaluation sets, by their whole paths, where they are on this machine."""


class PublisherSettings(Wanted):
    coordinator: str
    task: str
    paths: dict[str, Path]
    roots: dict[str, Path] | None = None
    """On a cluster, where each path's claim is mounted. Nothing outside that is read."""
