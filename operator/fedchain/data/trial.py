"""Write a trial consortium: a public dataset's parts, and manifests that train on them."""

import shutil
import uuid
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fedchain.api import kubectl_yaml
from fedchain.api.base import API_VERSION
from fedchain.api.source import Source
from fedchain.api.validation import validate
from fedchain.data.examples import Examples
from fedchain.data.formats import reader
from fedchain.data.split import Deal
from fedchain.errors import FedChainError

MANIFEST = "fedchain.yaml"
CONSORTIUM = "trial"
_EMBEDDED = {"ledger": {"type": "Embedded"}, "store": {"type": "Folder"}}
# The fewest whose majority survives the loss of one.
_FABRIC = {"organisations": [{"name": f"organisation-{number}"} for number in (1, 2, 3)]}


@dataclass(frozen=True)
class Trial:
    name: str
    """Of the dataset and the task."""
    zones: int
    task: dict[str, Any]
    """Fields of the task's spec."""
    embedded: bool
    hospitals: list[str]
    """Their names."""


def _resource(kind: str, name: str, **spec: Any) -> dict[str, Any]:
    return {"apiVersion": API_VERSION, "kind": kind, "metadata": {"name": name}, "spec": spec}


def write_trial(folder: Path, trial: Trial, examples: Examples, dealt: Deal, source: Source) -> None:
    """The manifest appears last, once all the data is there."""
    if folder.exists() and any(folder.iterdir()):
        raise FedChainError(f"{folder} is not empty; choose another --out, or remove it")
    validate(_resource("TrainingTask", trial.name, consortium=CONSORTIUM, dataset=trial.name, **trial.task))
    draft = folder.resolve().with_name(f".{uuid.uuid4().hex}.draft")
    try:
        (draft / trial.name).mkdir(parents=True)
        hospitals = dict(zip(trial.hospitals, dealt.hospitals, strict=True))
        held_out = {use: rows for use, rows in (("validation", dealt.validation), ("test", dealt.test)) if len(rows)}
        files, sources = reader(source.format), {}
        for part, rows in (hospitals | held_out).items():
            fields = files.write(examples, rows, source, draft / (path := f"{trial.name}/{part}{files.SUFFIX}"))
            sources[part] = Source(**fields | {"format": source.format, "path": path})
        documents = _documents(trial, examples, list(hospitals), list(held_out), sources)
        (draft / MANIFEST).write_text(kubectl_yaml.dump_all(documents), encoding="utf-8")
        folder.mkdir(exist_ok=True)
        for entry in (trial.name, MANIFEST):
            (draft / entry).rename(folder / entry)
    except UnicodeEncodeError as error:
        raise FedChainError(
            f"{error.object[error.start : error.end]!r} cannot be written in {source.encoding}"
        ) from None
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def _documents(
    trial: Trial, examples: Examples, hospitals: list[str], held_out: list[str], sources: dict[str, Source]
) -> list[dict[str, Any]]:
    zones = [f"zone-{number + 1}" for number in range(min(trial.zones, len(hospitals)))]
    task = {"consortium": CONSORTIUM, "dataset": trial.name, **trial.task}
    if not examples.schema.is_ecg:
        task["classes"] = examples.schema.classes
    if held_out:
        task["evaluation"] = {use: sources[use].plain() for use in held_out}
    documents = [
        _resource("Consortium", CONSORTIUM, **(_EMBEDDED if trial.embedded else _FABRIC)),
        *(_resource("MECZone", zone, consortium=CONSORTIUM) for zone in zones),
        *(
            _resource(
                "HospitalClient",
                name,
                zone=zones[place % len(zones)],
                datasets=[{"name": trial.name, **sources[name].plain(), "trial": True}],
            )
            for place, name in enumerate(hospitals)
        ),
        _resource("TrainingTask", trial.name, **task),
    ]
    for document in documents:
        validate(document)
    return documents
