"""What each part is told when it starts, in a Pod or under `fedchain run`."""

from pathlib import Path

from fedchain.api.base import Model
from fedchain.api.hospital import Dataset
from fedchain.api.privacy import Budget
from fedchain.api.task import Evaluation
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
    budgets: list[Budget]
    """Of all the hospital's datasets."""


class PublisherSettings(Model):
    coordinator: str
    task: str
    evaluation: Evaluation
    paths: dict[str, Path]
