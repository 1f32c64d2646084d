"""Keeps a task from publishing a private dataset that its manifests leave out, but that the state folder records."""

import sqlite3
from contextlib import closing, suppress
from pathlib import Path

from pydantic import ValidationError

from fedchain.api.exposure import Publication
from fedchain.api.hospital import Dataset
from fedchain.api.manifests import Manifests
from fedchain.api.task import TrainingTask
from fedchain.errors import FedChainError
from fedchain.federation.hospital.volume import FILE, open_record

_SPENT_DATASETS = """
SELECT dataset FROM datasets WHERE EXISTS (
    SELECT 1 FROM spendings WHERE json_extract(spending, '$.steps') AND json_extract(spending, '$.trial') IS NOT 1
)
"""


def public_paths(manifests: Manifests, task: TrainingTask, state: Path) -> dict[str, Path]:
    """Where each thing that the task publishes is, by use.

    The state has a dataset's path as its manifest gave it, so a relative one is tried beside each of these manifests.
    """
    folders = {file.parent.resolve() for file in manifests.files.values()}
    declared = {
        manifests.locate(hospital, dataset)
        for hospital in manifests.hospitalclients.values()
        for dataset in hospital.private_datasets
    }
    recorded = [
        (home.name, dataset, path)
        for home in sorted(state.glob("hospitals/*"))
        for dataset in _trained_on(home)
        for path in {(folder / Path(dataset.path).expanduser()).resolve() for folder in folders} - declared
        # A path such as "." would match any manifest's own folder.
        if Path(dataset.path).expanduser().is_absolute() or not any(each.is_relative_to(path) for each in folders)
    ]
    paths = {}
    for use, source in task.spec.publications().items():
        paths[use] = manifests.locate(task, source)
        publication = Publication(paths[use], source)
        for hospital, dataset, path in recorded:
            if file := publication.exposed(path, dataset):
                raise FedChainError(
                    f"TrainingTask {task.name}: {source.path} would publish {file}, and {state} records "
                    f"{dataset.path} as private data of {hospital}. If this is other data at that path, rename it"
                )
    return paths


def _trained_on(home: Path) -> list[Dataset]:
    """The private datasets that a hospital last declared, if it has trained on any and its record can be read."""
    if (home / FILE).is_file() and (home / FILE).stat().st_size:
        with suppress(sqlite3.DatabaseError, ValidationError), closing(open_record(home)) as database:
            return [Dataset.model_validate_json(text) for (text,) in database.execute(_SPENT_DATASETS)]
    return []
