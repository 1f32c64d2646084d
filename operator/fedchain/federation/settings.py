"""What each part is told when it starts, in a Pod or under `fedchain run`."""

from pathlib import Path

from fedchain.api.base import Model
from fedchain.api.hospital import Dataset
from fedchain.api.task import Evaluation
from fedchain.audit.spending import Recorded
from fedchain.ledger.fabric.settings import FabricSettings
from fedchain.store.settings import IpfsSettings


class CoordinatorSettings(Model):
    listen: str
    ledger: FabricSettings | Path
    store: IpfsSettings | Path
    audit: str | None = None
    """Where the audit API listens."""


class EdgeSettings(Model):
    listen: str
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


class PublisherSettings(Model):
    coordinator: str
    task: str
    evaluation: Evaluation
    paths: dict[str, Path]
