"""Everything else that users wait for, from launch to exit, on a small and a large made-up input."""

import asyncio
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import aiohttp
import numpy as np
import pandas as pd
from PIL import Image

from benchmarks.common import fedchain, say
from fedchain.audit import api, bundle
from fedchain.audit.result import Result
from fedchain.cli import errands
from fedchain.cli.report import page
from fedchain.federation.records import open_records
from fedchain.identity.authority import Authority
from fedchain.identity.credentials import Role
from tests import samples
from tests.federation import running

_REPEATS, _LONG_SECONDS = 5, 1
_TABLE = ["--format=Table", "--label=outcome"]
_ROUNDS = (20, 500)


def _seconds(work: Callable[[], object]) -> float:
    """The median, unless it is so slow that once will do."""
    times: list[float] = []
    while len(times) < _REPEATS and max(times, default=0) < _LONG_SECONDS:
        began = time.perf_counter()
        work()
        times.append(time.perf_counter() - began)
    return round(statistics.median(times), 3)


def _command(*arguments: object) -> float:
    return _seconds(lambda: fedchain(*arguments))


def _frame(rows: int) -> pd.DataFrame:
    random = np.random.default_rng(rows)
    frame = pd.DataFrame(random.normal(size=(rows, 16)).round(3)).add_prefix("x")
    return frame.assign(ward=random.choice(["east", "west"], rows), outcome=np.where(frame["x0"] > 0, "ill", "well"))


def _pictures(folder: Path, count: int, write: Callable[[Path, np.ndarray, str], object]) -> None:
    shades = [samples.picture(number % 2, number, 512) for number in range(8)]
    for number in range(count):
        (place := folder / ("well", "ill")[number % 2]).mkdir(parents=True, exist_ok=True)
        write(place / str(number), shades[number % 8], f"patient-{number}")


def _jpeg(path: Path, shades: np.ndarray, _: str) -> None:
    Image.fromarray(np.uint8(255 * shades)).save(path.with_suffix(".jpg"))


def _dicom(path: Path, shades: np.ndarray, patient: str) -> None:
    samples.write_dicom(path, np.uint16(4095 * shades), PatientID=patient)


def _heartbeats(path: Path, rows: int) -> None:
    values = np.random.default_rng(0).random((rows, 187), np.float32).round(4)
    pd.DataFrame(values).assign(label=np.arange(rows) % 5).to_csv(path, header=False, index=False)


# Its file's name, its options, a small and a large size, and how to make it.
_INPUTS: dict[str, tuple[str, list[str], tuple[int, int], Callable[[Path, int], object]]] = {
    "CSV rows": ("t.csv", _TABLE, (1000, 500_000), lambda path, size: _frame(size).to_csv(path, index=False)),
    "Parquet rows": ("t.parquet", _TABLE, (1000, 500_000), lambda path, size: _frame(size).to_parquet(path)),
    "Excel rows": ("t.xlsx", _TABLE, (1000, 20_000), lambda path, size: _frame(size).to_excel(path, index=False)),
    "Heartbeats rows": ("h.csv", ["--format=Heartbeats"], (1000, 50_000), _heartbeats),
    "WFDB half-hours": ("w", ["--format=WFDB"], (8, 80), lambda path, size: samples.write_records(path, size, 2400)),
    "JPEGs of 512²": ("j", ["--format=Images"], (100, 2000), lambda path, size: _pictures(path, size, _jpeg)),
    "DICOMs of 512²": ("d", ["--format=DICOM"], (100, 2000), lambda path, size: _pictures(path, size, _dicom)),
}
_TRAINED = ("CSV rows", "WFDB half-hours", "JPEGs of 512²")


def _of_data(name: str, size: int, folder: Path) -> dict[str, float]:
    """The model that predicts is from the first size."""
    (file, options, _, write), own = _INPUTS[name], Path(tempfile.mkdtemp(dir=folder))
    write(path := own / file, size)
    times = {"data inspect": _command("data", "inspect", path, *options)}
    if name not in _TRAINED:
        return times
    split, trials = ["data", "split", path, *options, "--rounds=2", "--unit=Example"], iter(range(_REPEATS))
    times["data split"] = _seconds(lambda: fedchain(*split, "--out", own / str(next(trials))))
    manifest, state, model = own / "0/fedchain.yaml", f"--state={own / 'state'}", folder / f"{name} model"
    times["privacy plan"] = _command("privacy", "plan", manifest, state)
    if not model.exists():
        fedchain("run", manifest, state, "--out", model)
    return times | {"predict": _command("predict", model, path)}


async def _joining(folder: Path) -> float:
    async with running(folder, remote="c", without=["a", "b", "publisher"]) as federation:
        await federation.until(lambda _: True)

        def join() -> None:
            fedchain("hospital", "join", federation.invite("c").token(), "--state", tempfile.mkdtemp(dir=folder))

        return await asyncio.to_thread(_seconds, join)


async def _audit_api(out: Path, uid: str) -> float:
    """Every contribution, over HTTPS."""
    authority = Authority.create("cardio")
    server, reader = authority.issue(Role.COORDINATOR, "cardio", "127.0.0.1"), authority.issue(Role.AUDITOR, "reader")
    async with (
        open_records(out / "records", out / "records") as records,
        api.serving("127.0.0.1:0", server, records.ledger, lambda _: True) as port,
        aiohttp.ClientSession(f"https://127.0.0.1:{port}") as session,
    ):
        began, query = time.perf_counter(), {}
        while query is not None:
            path = f"/v1/tasks/{uid}/contributions"
            reply = await session.get(path, params=query, ssl=reader.tls_context(server=False), raise_for_status=True)
            query = (after := (await reply.json())["next"]) and {"after": after}
        return round(time.perf_counter() - began, 3)


def _plugin(folder: Path, out: Path, result: Result) -> dict[str, float]:
    """Our own time: in place of kubectl, a script gives at once what the cluster would."""
    task = samples.task() | {"status": {"phase": "Succeeded", "startedAt": "then"}}
    task["metadata"]["uid"] = result.uid
    (folder / "task.json").write_text(json.dumps(task))
    (folder / "kubectl").write_text('#!/bin/sh\n[ "$1" = exec ] && exec cat answer\nexec cat task.json\n')
    (folder / "kubectl").chmod(0o755)
    rows = [{"round": each.round, "hospital": name} for each in result.rounds for name in each.accepted]
    saved = [out / bundle.RESULT_FILE, out / bundle.MODEL_FILE, *(out / bundle.AUDIT_FOLDER).iterdir()]
    answers = {
        "--help": {},
        "status study": {},
        "audit study": {"table": json.dumps([list(rows[0]), rows]).encode()},
        f"download study --state=state --out={result.uid}": {
            str(each.relative_to(out)): each.read_bytes() for each in saved
        },
    }
    program, times = Path(sys.executable).with_name("kubectl-fedchain"), {}
    where = {"cwd": folder, "env": os.environ | {"PATH": f"{folder}{os.pathsep}{os.environ['PATH']}"}}
    for words, files in answers.items():
        (folder / "answer").write_bytes(errands.packed(files))
        run = partial(subprocess.run, [program, *words.split()], check=True, capture_output=True, **where)
        times[f"kubectl fedchain {words.split()[0]}"] = _seconds(run)
    return times


async def _of_results(folder: Path, rounds: int) -> dict[str, float]:
    samples.write_tables(folder)
    manifest, out = samples.write_manifest(folder, samples.consortium(rounds=rounds)), folder / f"out-{rounds}"
    fedchain("run", manifest, "--out", out, "--state", folder / "state")
    result = Result.model_validate_json((out / bundle.RESULT_FILE).read_bytes())
    return _plugin(folder, out, result) | {
        "audit verify": _command("audit", "verify", out),
        "the audit API": await _audit_api(out, result.uid),
        "the report": _seconds(lambda: page(result)),
    }


async def measure() -> dict[str, Any]:
    figures: dict[str, Any] = {"--help": _command("--help")}
    with tempfile.TemporaryDirectory() as folder:
        for rounds in _ROUNDS:
            figures[f"{rounds} rounds of three hospitals"] = found = await _of_results(Path(folder), rounds)
            say(str(found))
        figures["hospital join"] = await _joining(Path(folder))
        for name, (_, _, sizes, _) in _INPUTS.items():
            for size in sizes:
                figures[f"{size:,} {name}"] = found = _of_data(name, size, Path(folder))
                say(f"{size:,} {name}: {found}")
    return {"cases": [], "figures": figures}
