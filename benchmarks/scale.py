"""Many hospitals, many rounds and large models. The hub's parts are processes, measured from outside."""

import statistics
import tempfile
import time
from functools import partial
from pathlib import Path
from typing import Any

import psutil

from benchmarks.common import is_chosen, peak_memory, say
from benchmarks.crowd import Crowd, crowded


def _tiers(crowd: Crowd) -> dict[str, dict[str, psutil.Process]]:
    edges = dict(crowd.hub)
    return {"coordinator": {"coordinator": edges.pop("coordinator")}, "edges": edges}


def _processor_seconds(crowd: Crowd) -> dict[str, float]:
    return {tier: sum(sum(each.cpu_times()[:2]) for each in parts.values()) for tier, parts in _tiers(crowd).items()}


def _megabytes_over_idle(crowd: Crowd) -> dict[str, int]:
    return {
        tier: round(max(peak_memory(each) - crowd.idle[name] for name, each in parts.items()) / 1e6)
        for tier, parts in _tiers(crowd).items()
    }


async def _rounds(hospitals: int, zones: int, size: int, count: int = 1, **spec: object) -> dict[str, Any]:
    """The first round, in which everyone joins, is counted apart."""
    with tempfile.TemporaryDirectory() as folder:
        began = time.perf_counter()
        async with crowded(Path(folder), hospitals, zones, size, **spec) as crowd:
            ends = [await crowd.reach(1)]
            first, before = _megabytes_over_idle(crowd), _processor_seconds(crowd)
            ends += [await crowd.reach(number) for number in range(2, count + 2)]
            found = {"secondsToFirstCommit": round(ends[0] - began, 1), "megabytesUntilThen": first}
            if not count:
                return found
            used = {tier: round((now - before[tier]) / count, 3) for tier, now in _processor_seconds(crowd).items()}
            seconds = round(statistics.mean(map(float.__sub__, ends[1:], ends, strict=False)), 2)
            return found | {"seconds": seconds, "processorSeconds": used, "megabytes": _megabytes_over_idle(crowd)}


async def _endurance() -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        async with crowded(Path(folder), 3, 1, 100_000) as crowd:
            found = {}
            for number in (100, 500, 1000):
                await crowd.reach(number)
                found[f"megabytes up to round {number}"] = _megabytes_over_idle(crowd)
            return found


async def measure() -> dict[str, Any]:
    def scheme(name: str, **more: int) -> dict[str, Any]:
        return {"encryption": {"scheme": name, **more}}

    cases = {"1,000 rounds": _endurance}
    for name in ("None", "BFV"):
        cases[f"20 of 100, {name}"] = partial(_rounds, 100, 4, 100_000, 10, fraction=0.2, **scheme(name))
    for count in (200, 2000):
        cases[f"{count} hospitals"] = partial(_rounds, count, 20, 100_000)
    for name, count in (("None", 3), ("None", 24), ("BFV", 3), ("BFV", 24), ("CKKS", 3)):
        cases[f"40 MB, {count} in a zone, {name}"] = partial(_rounds, count, 1, 10_000_000, **scheme(name))
    for name in ("None", "BFV"):
        cases[f"600 MB, {name}"] = partial(_rounds, 2, 1, 150_000_000, 0, **scheme(name, minGroup=2))
    figures = {}
    for name, case in cases.items():
        if not is_chosen(name):
            continue
        figures[name] = await case()
        say(f"{name}: {figures[name]}")
    return {"cases": [], "figures": figures}
