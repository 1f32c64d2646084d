"""Unencrypted rounds with no training, beside Flower. On both sides the hub and each hospital are processes."""

import json
import os
import tempfile
import time
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.common import is_chosen, peak_memory, say
from benchmarks.crowd import crowded
from benchmarks.racing import Measures, Race, Timed, run_peer
from tests.chaos.link import Link
from tests.cluster.ports import free_ports

_RUNS, _TARGET = 3, 2
_PLAIN = {"encryption": {"scheme": "None"}, "strategy": {"name": "FedAvg"}}
# Weights, hospitals and rounds. Flower needs about 1.5 GB for each hospital of the largest model.
_CASES = [(100_000, 5, 60), (100_000, 50, 15), (1_000_000, 5, 20), (1_000_000, 50, 6), (25_000_000, 5, 4)]
_CASES += [(25_000_000, 12, 3)]
_LINK_BITS = 50e6
# What an unencrypted round must have on disk in turn: its opening, the updates, the receipts, the total, its fixing,
# the checkpoint and the commit.
_LEDGER_WRITES, _STORE_WRITES, _RECORD = 4, 2, 4096


async def _ours(size: int, hospitals: int, rounds: int, zones: int = 1, **options: Any) -> Measures:
    with tempfile.TemporaryDirectory() as folder:
        began = time.perf_counter()
        async with crowded(Path(folder), hospitals, zones, size, hospitals, **_PLAIN, **options) as crowd:
            ends = {number: await crowd.reach(number) for number in (1, rounds)}
            peak = sum(map(peak_memory, crowd.hub.values()))
        times = Timed(began, time.perf_counter(), []).times(ends)
        return {"round": times["round"], "megabytes": peak / 1e6}


async def _flower(size: int, hospitals: int, rounds: int) -> Measures:
    with tempfile.TemporaryDirectory() as folder:
        run, terms = Path(folder), {"rounds": rounds, "hospitals": hospitals, "size": size}
        (run / "idle.json").write_text(json.dumps(terms))
        times, last = run_peer("flower", "processes", run, hospitals)
        return {"round": times["round"], "megabytes": last["peak"] / 1e6}


def _floor(size: int, hospitals: int, rounds: int) -> float:
    """A round's durable writes alone, as plain writes over files that exist, one after another."""
    sizes, content = [_RECORD] * _LEDGER_WRITES + [4 * size] * (hospitals + _STORE_WRITES), os.urandom(4 * size)
    with tempfile.TemporaryFile(buffering=0) as file:
        file.write(content)
        os.fsync(file.fileno())
        began = time.perf_counter()
        for each in sizes * rounds:
            os.pwrite(file.fileno(), memoryview(content)[:each], 0)
            os.fdatasync(file.fileno())
        return round((time.perf_counter() - began) / rounds, 4)


async def _across_a_link(behind: str, zones: int) -> Measures:
    """With the link in front of the only edge, that edge is the centre's own door, and there is no edge tier."""
    links: list[Link] = []

    async def route(part: str, address: str) -> str:
        if part != behind:
            return address
        links.append(Link(free_ports(1)[0], int(address.rpartition(":")[2]), _LINK_BITS))
        await links[0].mend()
        return links[0].address

    try:
        return await _ours(500_000, 20, 3, zones, route=route)
    finally:
        for link in links:
            link.cut()


async def measure() -> dict[str, Any]:
    cases, figures = [], {}
    for size, hospitals, rounds in _CASES:
        if is_chosen(name := f"{size:,} weights, {hospitals} hospitals"):
            race, terms = Race(name, "round"), (size, hospitals, rounds)
            await race.run({"ours": partial(_ours, *terms), "flower": partial(_flower, *terms)}, _RUNS)
            cases += [race.case(_TARGET), *([race.case(10, "megabytes")] if size == _CASES[-1][0] else [])]
            figures[name] = race.figures() | {"durable writes alone": _floor(*terms)}
            say(f"{name}: {figures[name]}")
    if is_chosen(name := "20 hospitals in 4 zones, across a narrow link"):
        race = Race(name, "round")
        sides = {"ours": partial(_across_a_link, "coordinator", 4), "no edge tier": partial(_across_a_link, "edge", 1)}
        await race.run(sides, _RUNS)
        cases.append(race.case(3))
        figures[name] = race.figures()
    return {"cases": cases, "figures": figures}
