"""Small made-up datasets and manifests."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pydicom
import wfdb
from PIL import Image

from fedchain.api import kubectl_yaml

ROOT = Path(__file__).parents[1]
EMBEDDED = {"ledger": {"type": "Embedded"}, "store": {"type": "Folder"}}


def fedchain(*arguments, cwd=None):
    command = [sys.executable, "-m", "fedchain", *map(str, arguments)]
    return subprocess.run(command, cwd=cwd, capture_output=True, text=True, timeout=200)


def write_table(path, rows=200, seed=0, columns=("age", "pressure", "pulse"), classes=("ill", "well")):
    """The class moves the first column by three standard deviations."""
    random = np.random.default_rng(seed)
    labels = random.integers(len(classes), size=rows)
    values = random.normal(size=(rows, len(columns)))
    values[:, 0] += np.where(np.array(classes)[labels] == "ill", 1.5, -1.5)
    lines = [",".join([*columns, "outcome"])]
    lines += [
        ",".join([*(f"{value:.4f}" for value in row), classes[label]])
        for row, label in zip(values, labels, strict=True)
    ]
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("\n".join(lines) + "\n")
    return path


def write_record(folder, name, symbols, rate=360, leads=("MLII", "V5"), units="mV", seed=0):
    """Normal beats are narrow and upright, and V beats wide, inverted and early. Other leads hold only noise."""
    random = np.random.default_rng(seed)
    times = 0.5 + np.cumsum([0.55 if symbol == "V" else 0.8 for symbol in symbols])
    clock = np.arange(int((times[-1] + 1) * rate)) / rate
    trace = np.zeros(len(clock))
    for time, symbol in zip(times, symbols, strict=True):
        height, width = (-1.2, 0.05) if symbol == "V" else (1.0, 0.02)
        near = slice(max(0, int((time - 0.4) * rate)), int((time + 0.4) * rate))
        trace[near] += height * np.exp(-(((clock[near] - time) / width) ** 2))
    signals = np.column_stack([trace if lead == "MLII" else random.normal(0, 0.1, len(clock)) for lead in leads])
    folder.mkdir(parents=True, exist_ok=True)
    scale = 1000 if units == "uV" else 1
    wfdb.write_signals(
        folder / name,
        signals * scale,
        fs=rate,
        kind="physical",
        formats="16",
        channel_names=list(leads),
        units=[units] * len(leads),
    )
    samples = np.rint(times * rate).astype(int)
    wfdb.write_annotations(
        folder / f"{name}.atr", wfdb.Annotation(name, "atr", sample_indices=samples, symbols=list(symbols))
    )
    return samples


def write_records(folder, count=8, beats=300):
    for number in range(count):
        symbols = np.random.default_rng(number).choice(["N", "V"], beats, p=[0.7, 0.3])
        write_record(folder, f"r{number}", symbols, seed=number)
    return folder


def resource(kind, name, labels=None, **spec):
    metadata = {"name": name} | ({"labels": labels} if labels else {})
    return {"apiVersion": "fedchain.io/v1alpha1", "kind": kind, "metadata": metadata, "spec": spec}


def table(path):
    return {"format": "Table", "path": path, "label": "outcome"}


def hospital(name, zone="north", /, **dataset):
    terms = {} if "budget" in dataset else {"trial": True}
    return resource(
        "HospitalClient", name, zone=zone, datasets=[{"name": "vitals", **table(f"{name}.csv"), **terms, **dataset}]
    )


def task(name="study", **spec):
    evaluation = {"validation": table("validation.csv"), "test": table("test.csv")}
    base = {
        "consortium": "cardio",
        "dataset": "vitals",
        "model": {"name": "linear"},
        "rounds": 5,
        "evaluation": evaluation,
    }
    return resource("TrainingTask", name, **{key: value for key, value in (base | spec).items() if value is not None})


def consortium(dataset=None, records=None, **spec):
    """Three hospitals in two zones, and a task."""
    return [
        resource("Consortium", "cardio", **(EMBEDDED if records is None else records)),
        resource("MECZone", "north", consortium="cardio"),
        resource("MECZone", "south", consortium="cardio"),
        *(hospital(name, zone, **(dataset or {})) for name, zone in (("a", "north"), ("b", "north"), ("c", "south"))),
        task(**spec),
    ]


def write_tables(folder):
    for seed, (name, rows) in enumerate(
        {"a": 300, "b": 200, "c": 400, "validation": 100, "test": 200, "d": 250, "e": 150}.items()
    ):
        write_table(folder / f"{name}.csv", rows, seed)


def write_manifest(folder, documents):
    path = folder / "fedchain.yaml"
    path.write_text(kubectl_yaml.dump_all(documents))
    return path


def picture(is_ill, seed=0, side=24):
    """Shades from 0 to 1. An ill one has a bright patch."""
    shades = np.random.default_rng(seed).uniform(0.1, 0.4, (side, side))
    shades[side // 4 : side // 2, side // 4 : -side // 4] += 0.5 * is_ill
    shades[0, :2] = 0, 1
    return shades


def write_dicom(path, stored, kind="MONOCHROME2", **tags):
    file = pydicom.Dataset()
    file.SOPClassUID, file.PatientName = pydicom.uid.SecondaryCaptureImageStorage, "Smith^Ann"
    file.set_pixel_data(stored, kind, 8 if stored.dtype == np.uint8 else 16)
    file.update({"PatientID": "smith-1"} | tags)
    path.parent.mkdir(parents=True, exist_ok=True)
    file.save_as(path, enforce_file_format=True)
    return path


def write_pictures(folder, count=40, seed=0):
    """Two for each patient."""
    for number in range(count):
        (place := folder / ("well", "ill")[number // 2 % 2]).mkdir(parents=True, exist_ok=True)
        shades = picture(place.name == "ill", [seed, number])
        Image.fromarray(np.rint(255 * shades).astype(np.uint8)).save(place / f"p{number // 2}_{number}.png")
    return folder


def example(name, folder, data):
    """A manifest of examples/, once the command in its heading has been run in `folder`."""
    (manifest := folder / f"examples/{name}.yaml").parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(ROOT / "examples" / manifest.name, manifest)
    (command,) = re.findall(r"^# \$ (.*)", manifest.read_text(), re.MULTILINE)
    variables = {"DATA": str(data), "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    subprocess.run(command, shell=True, cwd=folder, env=os.environ | variables, check=True, stdout=subprocess.DEVNULL)
    return manifest


def ecg(times, rate, seconds, height=1.0):
    """Beats with a P wave, a QRS complex of this height, and a T wave."""
    since = np.arange(round(seconds * rate))[:, None] / rate - np.asarray(times)
    waves = [(0.12, -0.16, 0.025), (height, 0, 0.014), (-0.2 * height, 0.03, 0.012), (0.1 + 0.2 * height, 0.27, 0.06)]
    return sum(size * np.exp(-(((since - at) / width) ** 2)) for size, at, width in waves).sum(1)
