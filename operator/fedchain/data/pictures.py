"""The Images and DICOM formats: a folder of pictures, which are decoded as they are needed."""

import filecmp
import hashlib
import shutil
from collections import Counter
from collections.abc import Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import lru_cache
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from fedchain.api.source import Source
from fedchain.data import picture_labels, pixels, signatures
from fedchain.data.cache import key_of
from fedchain.data.examples import Examples
from fedchain.data.folders import files_under, patient_in
from fedchain.data.formats import Needs
from fedchain.data.naming import Labels, hashed
from fedchain.data.rows import Lazy
from fedchain.data.schema import Schema, name_key
from fedchain.errors import DataError, FedChainError, listing
from fedchain.processors import CORES
from fedchain.tensors import Array

SUFFIX = ""
# Part of each cache key. Raise it when a file would be rendered to other pixels.
_RENDERING = 2
# With no cache, so much is kept in memory, and the rest is decoded again when it is wanted.
_HELD_BYTES = 256 << 20


def _dicom() -> Any:
    return import_module("fedchain.data.dicom")


def _entry(key: str, part: int | str) -> str:
    """The cache key of a file's frame, or of its count of frames."""
    return f"{key}-r{_RENDERING}-{part}"


@contextmanager
def _naming(name: str) -> Iterator[None]:
    try:
        yield
    except DataError as error:
        raise DataError(error.cause, f"{name}: {error.detail}" if error.detail else name) from None


@dataclass(frozen=True)
class _File:
    name: str
    path: Path
    tags: dict[str, str] | None = None
    """A DICOM file's identifiers."""

    def key(self, side: int) -> str:
        """Goes into the dataset's digest, which a running task compares, so no release may change it."""
        digest = hashlib.sha256()
        with self.path.open("rb", buffering=0) as stream:
            while block := stream.read(1 << 16):
                digest.update(block)
        return key_of(f"pixels/1/{side}", digest.digest())

    def frames(self, key: str, needs: Needs) -> list[Array]:
        """Decoded afresh, and cached one by one."""
        with _naming(self.name):
            frames = [*(_dicom() if self.tags else pixels).frames(self.path, needs.side)]
        if self.key(needs.side) != key:
            raise DataError("a picture has changed since it was first read", self.name)
        for place, frame in enumerate(frames):
            needs.cache.put(_entry(key, place), frame.tobytes())
        needs.cache.put(_entry(key, "count"), str(len(frames)).encode())
        return frames


def _find(path: Path, formats: Collection[str], table: Path | None = None) -> tuple[list[_File], dict[str, str]]:
    (files, skipped), found, advice = files_under(path), [], ""
    for name, file in files.items():
        if table and file.name == table.name and file.resolve() == table.resolve():
            continue
        kinds = signatures.kinds_of(file)
        # An export's previews and an image folder's DICOM originals would double its examples. So a file of the
        # other kind is read only if its suffix puts it among the wanted ones.
        wanted = [each for each in kinds if each in formats] or (
            kinds if signatures.kind_named(file) in formats else []
        )
        if not kinds:
            names = (signatures.FORMAT_NAMES if each == "Images" else each for each in formats)
            skipped[name] = f"it is not {', or '.join(names)}"
        elif not wanted:
            skipped[name] = f"it needs format: {kinds[0]}"
            advice = f"; try format: {kinds[0]}"
        elif wanted[0] == "Images":
            found.append(_File(name, file))
        else:
            with _naming(name):
                tags = _dicom().identifiers(file)
            if tags:
                found.append(_File(name, file, tags))
            else:
                skipped[name] = "it is DICOM, but not a picture of a patient"
    if not found:
        raise DataError(f"it holds no {' or '.join(formats)} files{advice}", listing(skipped, most=3))
    return found, skipped


def _without_copies(files: list[_File], labelled: picture_labels.Labelled, skipped: dict[str, str]) -> list[_File]:
    """A PACS often exports one instance twice."""
    firsts: dict[str, _File] = {}
    for file in files:
        first = firsts.setdefault(file.tags["SOPInstanceUID"], file) if file.tags else file
        if first is not file and filecmp.cmp(first.path, file.path, shallow=False):
            if name_key(labelled[first.name][0]) != name_key(labelled[file.name][0]):
                raise DataError("two copies of one picture have different classes", f"{first.name}, {file.name}")
            skipped[file.name] = "it is a second copy of a picture"
    return [each for each in files if each.name not in skipped]


def _decoded(files: list[_File], needs: Needs) -> tuple[Examples, Array]:
    """With no labels yet, and each example's file. Every file is decoded once now, so that a fault shows at once."""

    held: dict[str, list[Array]] = {}

    def checked(file: _File) -> tuple[str, int]:
        key = file.key(needs.side)
        if count := needs.cache.get(_entry(key, "count")):
            return key, int(count)
        decoded = file.frames(key, needs)
        if not needs.cache.folder and len(decoded) == 1 and len(held) * decoded[0].nbytes < _HELD_BYTES:
            held[key] = decoded
        return key, len(decoded)

    with ThreadPoolExecutor(CORES) as pool:
        keys, counts = zip(*pool.map(checked, files), strict=True)
    owners = np.repeat(np.arange(len(files)), counts)
    places = np.concatenate([np.arange(count) for count in counts])
    frames = lru_cache(maxsize=2)(lambda number: held.get(keys[number]) or files[number].frames(keys[number], needs))

    def take(rows: Array) -> Array:
        taken = np.empty((len(rows), needs.side, needs.side, 3), np.uint8)
        for index in np.argsort(rows):
            file, place = owners[rows[index]], places[rows[index]]
            cached = needs.cache.get(_entry(keys[file], place))
            taken[index] = np.frombuffer(cached, np.uint8).reshape(taken.shape[1:]) if cached else frames(file)[place]
        return taken

    schema = Schema(format="Images", side=needs.side, classes=[])
    inputs = Lazy((len(owners), *schema.shape), take, key_of(*keys).encode())
    origin = {"file": np.array([each.name for each in files])[owners]} | ({"frame": places} if places.any() else {})
    paths = [files[each].path for each in owners]
    return Examples(schema, inputs, np.empty(0, np.int64), owners, origin=origin, files=paths), owners


def _patient(file: _File, from_table: str | None, source: Source) -> str | None:
    if source.patient_pattern:
        return patient_in(file.name, source.patient_pattern)
    if from_table or not file.tags:
        return from_table
    if not file.tags["PatientID"] and source.format == "DICOM":
        raise DataError("a DICOM file has no PatientID; set patient or patientPattern", file.name)
    return file.tags["PatientID"]


def read(path: Path, source: Source, needs: Needs) -> Examples:
    table, notes = path / source.labels if source.labels else None, list[str]()
    files, skipped = _find(path, [source.format], table)
    if table:
        identifiers = {each.name: list(filter(None, (each.tags or {}).values())) for each in files}
        labelled = picture_labels.by_table(table, source, identifiers, skipped)
    else:
        labelled = picture_labels.by_folder([each.name for each in files], notes)
    if not (files := _without_copies([each for each in files if each.name in labelled], labelled, skipped)):
        raise DataError(f"no row of {source.labels} names one of the pictures; set file to the column that does")
    labels, classes = Labels.of([labelled[each.name][0] for each in files], source.relabel)
    examples, owners = _decoded(files, needs)
    patients = {each.name: _patient(each, labelled[each.name][1], source) for each in files}
    unnamed = [name for name, patient in patients.items() if not patient]
    identities = hashed(patient or name for name, patient in patients.items())[owners]
    examples = replace(
        examples,
        schema=examples.layout.with_classes(classes),
        labels=labels[owners],
        identities=identities,
        skipped=skipped,
        notes=notes,
    )
    if len(unnamed) == len(files):
        return examples
    if unnamed:
        notes.append(f"no patient is named for {listing(unnamed, most=3)}; set patient or patientPattern")
    return replace(examples.of_patients(identities), names_patients=not unnamed)


def read_inputs(path: Path, schema: Schema) -> Examples:
    assert schema.side
    files, skipped = _find(path, ["Images", "DICOM"])
    return replace(_decoded(files, Needs(schema.side))[0], schema=schema, skipped=skipped)


def write(examples: Examples, rows: Array, source: Source, target: Path) -> dict[str, Any]:
    """Copies, in a folder for each patient, with a table of labels."""
    import pandas as pd

    frames, whole = Counter(examples.files[row] for row in rows), Counter(examples.files)
    if any(count != whole[file] for file, count in frames.items()):
        raise FedChainError("the frames of one file cannot go to different parts; hold out and deal by patient")
    table = []
    for row in {examples.files[row]: row for row in rows.tolist()}.values():
        file, patient = examples.files[row], f"patient-{examples.records[row]}"
        (target / patient).mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, target / (name := f"{patient}/{row}{file.suffix}"))
        table.append({"file": name, "label": examples.schema.classes[examples.labels[row]], "patient": patient})
    pd.DataFrame(table).to_csv(target / "labels.csv", index=False)
    return {"labels": "labels.csv", "label": "label", "patient": "patient" if examples.names_patients else None}
