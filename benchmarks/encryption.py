"""One encrypted round's processor time and bytes, beside TenSEAL's CKKS with NVIDIA FLARE's parameters."""

import statistics
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import tenseal

from benchmarks.common import run_trial, say, split_ecg
from fedchain.aggregation.quantising import Quantiser
from tests.rounds import carrier, sent, total_of

HOSPITALS = 5
# With how many alternating runs, and the target.
SIZES = {10_000: (21, 2), 1_000_000: (5, 10), 25_000_000: (1, 10)}
JOB_REPEATS = 7
_PEER_SLOTS = 4096


class _Cost:
    def __init__(self) -> None:
        self.seconds: Counter[str] = Counter()
        self.update_bytes = self.total_bytes = 0

    @contextmanager
    def of(self, step: str) -> Iterator[None]:
        began = time.process_time()
        yield
        self.seconds[step] += time.process_time() - began


def _ours(updates: list[np.ndarray], scheme: str = "BFV") -> tuple[_Cost, np.ndarray]:
    cost, terms = _Cost(), {"hospitals": len(updates), "reach": {"move": 8, "norm": 1e6}}
    with cost.of("encrypt"):
        ways = [carrier(scheme, len(each), **terms) for each in updates]
        contents = [sent(way, each) for way, each in zip(ways, updates, strict=True)]
    with cost.of("add"):
        total = total_of(ways[0], [(each, {"one": 1}) for each in contents])
    with cost.of("decrypt"):
        for way in ways:
            mean = Quantiser(way.encoding).mean(way.decode(total, len(ways)), len(ways), len(ways)).whole()
    cost.update_bytes, cost.total_bytes = contents[0].size, total.size
    return cost, mean


def _peer(updates: list[np.ndarray], context: Any) -> tuple[_Cost, np.ndarray]:
    """At its cheapest: full ciphertexts, weights applied before encryption, and one thread."""
    cost, mean = _Cost(), np.empty_like(updates[0])
    for start in range(0, len(mean), _PEER_SLOTS):
        span = slice(start, start + _PEER_SLOTS)
        with cost.of("encrypt"):
            contents = [tenseal.ckks_vector(context, each[span] / len(updates)).serialize() for each in updates]
        with cost.of("add"):
            total, *rest = (tenseal.ckks_vector_from(context, each) for each in contents)
            for each in rest:
                total.add_(each)
            serialised = total.serialize()
        with cost.of("decrypt"):
            for _ in updates:
                mean[span] = tenseal.ckks_vector_from(context, serialised).decrypt()
        cost.update_bytes += len(contents[0])
        cost.total_bytes += len(serialised)
    return cost, mean


def _described(costs: list[_Cost], size: int) -> dict[str, Any]:
    steps = {
        step: round(1e9 * statistics.median(each.seconds[step] for each in costs) / size) for step in costs[0].seconds
    }
    sizes = {"update": costs[0].update_bytes, "total": costs[0].total_bytes}
    return {
        "nanosecondsPerParameter": steps,
        "bytesOverFloat32": {name: round(each / (4 * size), 2) for name, each in sizes.items()},
    }


def _bytes(size: int = 1_000_000) -> dict[str, Any]:
    found = {}
    for scheme in ("BFV", "CKKS", "None"):
        for hospitals in (HOSPITALS, 100):
            for bits in (None, 8, 4):
                way = carrier(scheme, size, hospitals=hospitals, compression={"bits": bits})
                update = sent(way, np.zeros(size, np.float32))
                sizes = {"update": update.size, "total": total_of(way, [(update, {"one": 1})]).size}
                found[f"{scheme}, {hospitals} hospitals, {bits or 'all'} bits"] = {
                    name: round(each / (4 * size), 3) for name, each in sizes.items()
                }
    return found


def _job(trial: Path) -> dict[str, Any]:
    say("the ECG job")
    plain, off = {"encryption": {"scheme": "None"}}, {"privacy": {"enabled": False}}
    pairs = [[run_trial(trial, **spec).seconds for spec in ({}, plain)] for _ in range(JOB_REPEATS)]
    encrypted, unencrypted = map(statistics.median, zip(*pairs, strict=True))
    variants = {
        "unencrypted": plain,
        "BFV": {},
        "CKKS": {"encryption": {"scheme": "CKKS"}},
        "8 bits": {"compression": {"bits": 8}},
        "4 bits": {"compression": {"bits": 4}},
        "a quarter of the weights": {"compression": {"keep": 0.25}},
        "a tenth of the weights": {"compression": {"keep": 0.1}},
    }
    tests = {name: run_trial(trial, **off | spec).result["test"] for name, spec in variants.items()}
    return {
        "seconds": {"BFV": round(encrypted, 2), "unencrypted": round(unencrypted, 2)},
        "longerBy": round(encrypted / unencrypted - 1, 3),
        "withPrivacyOff": {
            name: {key: test[key] for key in ("accuracy", "macroF1", "recall")} for name, test in tests.items()
        },
    }


async def measure() -> dict[str, Any]:
    context = tenseal.context(tenseal.SCHEME_TYPE.CKKS, 8192, coeff_mod_bit_sizes=[60, 40, 40], n_threads=1)
    context.global_scale = 2**40
    random, cases, figures = np.random.default_rng(0), [], {}
    for scheme in ("BFV", "CKKS"):
        # Neither side's making of keys is counted.
        _ours([np.zeros(1, np.float32)], scheme)
    for size, (repeats, target) in SIZES.items():
        say(f"{size:,} parameters")
        updates = [0.1 * random.standard_normal(size, np.float32) for _ in range(HOSPITALS)]
        costs: dict[str, list[_Cost]] = {"BFV": [], "FLARE's CKKS": [], **({"our CKKS": []} if repeats > 1 else {})}
        sides = {
            "BFV": _ours,
            "FLARE's CKKS": lambda each: _peer(each, context),
            "our CKKS": lambda each: _ours(each, "CKKS"),
        }
        for _ in range(repeats):
            for name, side in costs.items():
                cost, mean = sides[name](updates)
                np.testing.assert_allclose(mean, sum(updates) / HOSPITALS, atol=1e-5)
                side.append(cost)
        ours, peer = (
            statistics.median(each.seconds.total() for each in costs[name]) for name in ("BFV", "FLARE's CKKS")
        )
        cases.append({"name": f"processor time, {size:,} parameters", "ratio": round(peer / ours, 2), "target": target})
        figures[f"{size:,} parameters"] = {name: _described(each, size) for name, each in costs.items()}
    figures["bytes over float32"] = _bytes()
    with tempfile.TemporaryDirectory() as folder:
        if trial := split_ecg(Path(folder, "trial")):
            figures["ECG job"] = _job(trial)
    return {"cases": cases, "figures": figures}
