"""Installs the peers, runs each side alone in a network of its own, and compares the sides' alternating runs."""

import json
import os
import statistics
import subprocess
import sys
import time
import venv
from collections.abc import Awaitable, Callable, Mapping, Sequence
from functools import cache
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

from platformdirs import user_cache_path

from benchmarks.common import say
from fedchain.data.cache import key_of
from tests.samples import ROOT

Measures = dict[str, Any]

_PEERS = {"flower": "flwr[simulation]==1.42.0", "flare": "nvflare[HE]==2.9.0"}
_SHARED = ["torch", "opacus", "numpy", "pandas", "pyarrow", "pillow", "python-calamine", "safetensors", "wfdb"]
_QUIET = {
    "FLWR_TELEMETRY_ENABLED": "0",
    "FLWR_DISABLE_UPDATE_CHECK": "1",
    "FLWR_DISABLE_RUNTIME_DEPENDENCY_INSTALLATION": "1",
    "RAY_USAGE_STATS_ENABLED": "0",
    "HF_HUB_OFFLINE": "1",
}
# Loopback and nothing else, and no process outlives the first.
_ALONE = ["unshare", "--map-root-user", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"]
_PATIENCE = "30m"
# A peer's way of running that is so many times slower than another is not tried again.
_OUTRUN = 1.3


@cache
def _environment(peer: str) -> Path:
    """With the releases of torch and the readers' libraries that FedChain has here."""
    shared = [*_SHARED, "zstandard", *(["timm", "torchvision"] if find_spec("timm") else [])]
    wanted = [_PEERS[peer], *(f"{name}=={version(name).partition('+')[0]}" for name in shared)]
    folder = user_cache_path("fedchain") / "peers" / f"{peer}-{key_of(*wanted)[:8]}"
    if not (folder / "installed").exists():
        say(f"installing {_PEERS[peer]} in {folder}")
        venv.create(folder, clear=True, with_pip=True)
        subprocess.run([folder / "bin/pip", "install", "--quiet", *wanted], check=True, stdout=sys.stderr)
        (folder / "installed").touch()
    return folder


class Timed(NamedTuple):
    began: float
    ended: float
    lines: list[tuple[float, str]]
    """What it printed, and when."""

    def tail(self) -> str:
        return "".join(line for _, line in self.lines[-60:])

    def times(self, ends: Mapping[int, float]) -> Measures:
        """From when rounds ended, by number. Start-up includes the first, and the others are the steady ones."""
        first, last = min(ends), max(ends)
        steady = (ends[last] - ends[first]) / (last - first)
        return {"seconds": self.ended - self.began, "startUp": ends[first] - self.began, "round": steady}


def timed(command: Sequence[object], folder: Path, **variables: str) -> Timed:
    inside = ["timeout", "--signal=KILL", _PATIENCE, *_ALONE, "sh", "-c", 'ip link set lo up && "$@"', "-"]
    began, output = time.time(), {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(
        [*inside, *map(str, command)], env=os.environ | _QUIET | variables, cwd=folder, **output
    ) as run:
        lines = [(time.time(), line) for line in run.stdout]
    found = Timed(began, time.time(), lines)
    if run.returncode:
        raise RuntimeError(f"{command} failed:\n{found.tail()}")
    return found


def run_peer(peer: str, way: str, folder: Path, hospitals: int) -> tuple[Measures, dict[str, Any]]:
    """Its times, and its note on the last round."""
    home, log = _environment(peer), folder / "rounds.jsonl"
    run = timed(
        [home / "bin/python", ROOT / f"benchmarks/peers/with_{peer}.py", folder, way, hospitals],
        folder,
        PYTHONPATH=os.pathsep.join(str(ROOT / each) for each in (".", "operator", "chaincode")),
        PATH=f"{home / 'bin'}{os.pathsep}{os.environ['PATH']}",
        HOME=str(folder),
    )
    if not log.exists():
        raise RuntimeError(f"{peer} finished no round:\n{run.tail()}")
    notes = list(map(json.loads, log.read_text().splitlines()))
    return run.times({number: each["at"] for number, each in enumerate(notes)}), notes[-1]


class Race:
    """The side named `ours` against all whose names do not start so."""

    def __init__(self, name: str, measure: str) -> None:
        self.name, self._measure = name, measure
        self.runs: dict[str, list[Measures]] = {}

    async def run(self, sides: Mapping[str, Callable[[], Awaitable[Measures]]], count: int) -> None:
        for turn in range(int(os.environ.get("FEDCHAIN_RUNS", count))):
            for side, run in sides.items():
                if not turn or side == "ours" or self._median(side) <= _OUTRUN * self._best():
                    self.runs.setdefault(side, []).append(found := await run())
                    say(f"{self.name}, {side}: {found[self._measure]:.3f} s")

    def _median(self, side: str, measure: str | None = None) -> float:
        return statistics.median(each[measure or self._measure] for each in self.runs[side])

    def _best(self, measure: str | None = None) -> float:
        return min(self._median(side, measure) for side in self.runs if not side.startswith("ours"))

    def case(self, target: float, measure: str | None = None) -> dict[str, Any]:
        ratio = round(self._best(measure) / self._median("ours", measure), 2)
        return {"name": f"{self.name}, {measure}" if measure else self.name, "ratio": ratio, "target": target}

    def figures(self) -> dict[str, dict[str, Any]]:
        """Each number's median, least and most."""

        def spread(values: list[float]) -> list[float]:
            return [float(f"{each(values):.4g}") for each in (statistics.median, min, max)]

        return {
            side: {"runs": len(runs)}
            | {name: spread([run[name] for run in runs]) for name, one in runs[0].items() if isinstance(one, float)}
            for side, runs in self.runs.items()
        }
