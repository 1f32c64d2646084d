"""What each part is told when it starts, in a Pod or under `fedchain run`."""

from pathlib import Path

from fedchain.api.base import Model
from fedchain.api.hospital import Dataset
from fedchain.api.task import Evaluation


class CoordinatorSettings(Model):
    listen: str
    folder: Path
    """For the ledger and the store."""


class EdgeSettings(Model):
    listen: str
    coordinator: str


class HospitalSettings(Model):
    edge: str
    task: str
    dataset: Dataset
    path: Path
    """Where the dataset is for this process."""
    state: Path


class PublisherSettings(Model):
    coordinator: str
    task: str
    evaluation: Evaluation
    paths: dict[str, Path]
