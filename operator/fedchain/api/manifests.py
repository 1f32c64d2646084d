"""Read manifest files."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from fedchain.api import kubectl_yaml
from fedchain.api.exposure import Publication
from fedchain.api.hospital import HospitalClient
from fedchain.api.resource import Resource
from fedchain.api.resources import Resources
from fedchain.api.source import Place
from fedchain.api.task import TrainingTask
from fedchain.api.validation import validate
from fedchain.errors import FedChainError, listing

MAX_BYTES = 8 << 20
_SUFFIXES = (".yaml", ".yml", ".json")
# What users keep in the same files for the cluster's sake.
_CLUSTER_KINDS = ("Namespace", "PersistentVolume", "PersistentVolumeClaim", "Secret", "StorageClass")


@dataclass
class Manifests(Resources):
    files: dict[tuple[str, str], Path] = field(default_factory=dict)

    def choose_task(self, name: str | None) -> TrainingTask:
        tasks = self.trainingtasks
        if not tasks:
            raise FedChainError("the manifests hold no TrainingTask")
        if name is None and len(tasks) == 1:
            name = next(iter(tasks))
        if name not in tasks:
            raise FedChainError(f"choose one of the tasks {listing(tasks)} with --task")
        return tasks[name]

    def asked(self, task: TrainingTask) -> list[HospitalClient]:
        """What a cluster would wait for is an error here."""
        spec = task.spec
        if spec.consortium not in self.consortia:
            raise FedChainError(f"TrainingTask {task.name}: there is no Consortium {spec.consortium}")
        if not (hospitals := sorted(self.selected(task), key=lambda each: each.name)):
            raise FedChainError(f"0 hospitals of {spec.consortium} offer the dataset {spec.dataset} and match the task")
        for hospital in hospitals:
            if hospital.spec.remote:
                raise FedChainError(f"HospitalClient {hospital.name} is remote, so the task needs a cluster")
            if hospital.spec.zone not in self.meczones:
                raise FedChainError(f"HospitalClient {hospital.name}: there is no MECZone {hospital.spec.zone}")
        return hospitals

    def locate(self, resource: Resource, source: Place) -> Path:
        """Where a resource's data is on this machine. What a task names becomes public, so it may not be private."""
        path = (self.files[resource.plural, resource.name].parent / Path(source.path).expanduser()).resolve()
        if isinstance(resource, TrainingTask):
            self._require_public(resource, source, path)
        return path

    def _require_public(self, task: TrainingTask, source: Place, path: Path) -> None:
        private = [(each, dataset) for each in self.hospitalclients.values() for dataset in each.private_datasets]
        if not private:
            return
        publication = Publication(path, source)
        for hospital, dataset in private:
            if file := publication.exposed(self.locate(hospital, dataset), dataset):
                raise FedChainError(
                    f"TrainingTask {task.name}: {source.path} would publish files of {dataset.name}, "
                    f"which is private data of {hospital.name}: {file}, or a copy of it"
                )


def load(paths: Iterable[Path]) -> Manifests:
    """Read files, and the manifests directly inside folders, as `kubectl apply -f` does."""
    manifests = Manifests()
    for path in paths:
        for file in sorted(each for each in path.iterdir() if each.suffix in _SUFFIXES) if path.is_dir() else [path]:
            try:
                for resource in map(validate, _documents(file)):
                    if (resource.plural, resource.name) in manifests.files:
                        raise FedChainError(f"{type(resource).__name__} {resource.name} is given twice")
                    manifests.files[resource.plural, resource.name] = file
                    manifests.add(resource)
            except FedChainError as error:
                raise FedChainError(f"{file}: {error}") from None
    return manifests


def read_yaml(file: Path, allows_null: bool = True) -> list[Any]:
    with file.open("rb") as stream:
        content = stream.read(MAX_BYTES + 1)
    if len(content) > MAX_BYTES:
        raise FedChainError(f"it may be at most {MAX_BYTES >> 20} MiB")
    try:
        return kubectl_yaml.load_all(content, allows_null)
    except (yaml.YAMLError, ValueError) as error:
        raise FedChainError(f"not valid YAML: {error}") from None
    except RecursionError:
        raise FedChainError("not valid YAML: it is nested too deeply") from None


def _documents(file: Path) -> Iterator[Any]:
    for document in read_yaml(file):
        match document:
            case {"kind": "List", "items": list(items)}:
                yield from items
            case {"kind": kind} if kind in _CLUSTER_KINDS:
                continue
            case _:
                yield document
