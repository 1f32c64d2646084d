"""Fabric's throughput and footprint, what a zone's batch saves, and what ledger and store add to a round."""

import asyncio
import statistics
import tempfile
import time
import uuid
from collections.abc import Awaitable, Iterable
from contextlib import AsyncExitStack
from pathlib import Path
from typing import Any

import psutil

from benchmarks.common import say
from fedchain.federation.records import open_fabric
from fedchain.identity.credentials import load_key, new_key
from fedchain.ledger.base import Ledger
from fedchain_chaincode import records as r
from fedchain_chaincode import transactions as t
from fedchain_chaincode.signatures import sign
from tests import samples
from tests.backends.fabric import Fabric
from tests.backends.kubo import Kubo
from tests.federation import running
from tests.records import CID, member_records, task_record

PUBLISHED = {4: 236, 6: 228, 8: 215}
IN_FLIGHT = 64
TRANSACTIONS = 320
ZONE_SIZE = 50
REPEATS = 3
ROUNDS = 30
_SPEND = r.Spend(
    epsilon="0.1234567890123456", delta="1e-05", noise_multiplier="3.21098", sample_rate="0.03123456789012345"
)


async def _timed(calls: Iterable[Awaitable[object]], at_once: int) -> tuple[float, list[float]]:
    """The time for all, and for each."""
    room = asyncio.Semaphore(at_once)

    async def one(call: Awaitable[object]) -> float:
        async with room:
            began = time.perf_counter()
            await call
            return time.perf_counter() - began

    began = time.perf_counter()
    latencies = await asyncio.gather(*map(one, calls))
    return time.perf_counter() - began, latencies


class _Load:
    """Real SubmitModelUpdate transactions from one zone, each for the open round of a task of its own."""

    def __init__(self, coordinator: Ledger, edge: Ledger) -> None:
        self._coordinator, self._edge = coordinator, edge
        self._keys = {f"hospital-{number}": load_key(new_key()) for number in range(ZONE_SIZE)}

    @classmethod
    async def on(cls, fabric: Fabric, stack: AsyncExitStack) -> _Load:
        identities = (fabric.settings("load", *each) for each in (("coordinator", "load"), ("edge", "zone")))
        return cls(*[await stack.enter_async_context(open_fabric(each)) for each in identities])

    async def _prepared(self, receipts: int) -> t.SubmitModelUpdate:
        uid, keys = str(uuid.uuid4()), dict(list(self._keys.items())[:receipts])
        task, members = task_record(uid=uid, name="load"), member_records(keys, examples=1000)
        await self._coordinator.call(t.CreateTrainingTask(task=task))
        await self._coordinator.call(
            t.OpenRound(task=uid, number=1, hospitals=dict.fromkeys(keys, "zone"), newcomers=members)
        )
        signed = []
        for name, key in keys.items():
            receipt = r.Receipt(
                task=uid,
                round=1,
                hospital=name,
                checkpoint=CID,
                update="0" * 64,
                examples=1000,
                steps=5,
                spend=_SPEND,
            )
            signed.append(r.SignedReceipt(receipt=receipt, signature=sign(key, receipt)))
        return t.SubmitModelUpdate(
            submission=r.Submission(task=uid, round=1, zone="zone", receipts=signed, sum="0" * 64)
        )

    async def prepare(self, transactions: int, receipts: int) -> list[t.SubmitModelUpdate]:
        batches = (range(min(IN_FLIGHT, transactions - start)) for start in range(0, transactions, IN_FLIGHT))
        return [call for batch in batches for call in await asyncio.gather(*(self._prepared(receipts) for _ in batch))]

    async def send(self, calls: list[t.SubmitModelUpdate], at_once: int = IN_FLIGHT) -> tuple[float, list[float]]:
        return await _timed(map(self._edge.call, calls), at_once)


def _processor_seconds(processes: list[psutil.Process]) -> float:
    return sum(sum(each.cpu_times()[:2]) for each in processes)


async def _throughput(folder: Path, peers: int) -> dict[str, Any]:
    say(f"throughput with {peers} peers")
    async with AsyncExitStack() as stack:
        fabric = stack.enter_context(Fabric(folder / f"peers-{peers}", organisations=peers))
        await fabric.set_up()
        load, processes = await _Load.on(fabric, stack), [psutil.Process(each.pid) for each in fabric.running.values()]
        _, alone = await load.send(await load.prepare(30, 1), at_once=1)
        calls = await load.prepare(TRANSACTIONS, 1)
        before = _processor_seconds(processes)
        seconds, latencies = await load.send(calls)
        return {
            "transactionsPerSecond": round(TRANSACTIONS / seconds),
            "publishedTransactionsPerSecond": PUBLISHED[peers],
            "medianSecondsUnderLoad": round(statistics.median(latencies), 3),
            "medianSecondsAlone": round(statistics.median(alone), 3),
            "coresUsed": round((_processor_seconds(processes) - before) / seconds, 2),
            "memoryMiB": sum(each.memory_full_info().pss for each in processes) >> 20,
        }


async def _batching(fabric: Fabric) -> dict[int, list[float]]:
    """Contributions a second, by the number in a transaction."""
    rates: dict[int, list[float]] = {1: [], ZONE_SIZE: []}
    async with AsyncExitStack() as stack:
        load = await _Load.on(fabric, stack)
        for _ in range(REPEATS):
            for receipts, transactions in ((1, TRANSACTIONS), (ZONE_SIZE, IN_FLIGHT)):
                say(f"{receipts} contributions in a transaction")
                seconds, _ = await load.send(await load.prepare(transactions, receipts))
                rates[receipts].append(receipts * transactions / seconds)
    return rates


def _chain_bytes(fabric: Fabric) -> int:
    return sum(each.stat().st_size for each in fabric.folder.glob("org0/data/**/blockfile_*"))


async def _rounds(folder: Path, columns: int, fabric: Fabric | None, kubo: Kubo | None) -> dict[str, float]:
    """Five hospitals in two zones train an MLP, with rewards. A round is timed from one commit to the next."""
    say(f"rounds with {columns} inputs on {'Fabric and IPFS' if fabric else 'the embedded pair'}")
    zones = {name: ("north", "south")[number % 2] for number, name in enumerate("abcde")}
    data = folder / f"columns-{columns}"
    for seed, name in enumerate([*zones, "validation", "test"]):
        samples.write_table(data / f"{name}.csv", 100, seed, [f"x{number}" for number in range(columns)])
    options = {
        "rounds": ROUNDS + 11,
        "model": {"name": "mlp"},
        "rewards": {"pool": 1000},
        "training": {"localSteps": 1},
        "encryption": {"scheme": "None"},
        "screening": {"enabled": False},
    }
    async with running(data, zones=zones, fabric=fabric, kubo=kubo, **options) as federation:
        marks = []
        for reached in (10, 10 + ROUNDS):
            progress = await federation.until(lambda progress, reached=reached: progress.round >= reached)
            marks.append((progress.round, time.perf_counter(), _chain_bytes(fabric) if fabric else 0))
        _, model = await federation.finished()
    rounds, seconds, grown = (end - start for start, end in zip(*marks, strict=True))
    return {"seconds": seconds / rounds, "ledgerBytes": grown / rounds, "modelBytes": len(model)}


async def measure() -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        figures: dict[str, Any] = {f"{peers} peers": await _throughput(folder, peers) for peers in PUBLISHED}
        with Fabric(folder / "usual") as fabric, Kubo(folder / "ipfs") as kubo:
            await fabric.set_up()
            kubo.wait()
            for columns in (30, 700, 7000):
                pairs = [
                    [await _rounds(folder, columns, *on) for on in ((fabric, kubo), (None, None))]
                    for _ in range(REPEATS)
                ]
                real, embedded = ([each["seconds"] for each in side] for side in zip(*pairs, strict=True))
                model, ledger = pairs[0][0]["modelBytes"], pairs[0][0]["ledgerBytes"]
                figures[f"a round, with a model of {model:,} bytes"] = {
                    "secondsOnFabricAndIpfs": round(statistics.median(real), 3),
                    "secondsEmbedded": round(statistics.median(embedded), 3),
                    "secondsAdded": round(statistics.median(real) - statistics.median(embedded), 3),
                    "targetSecondsAdded": 0.3,
                    "ledgerBytes": round(ledger),
                    "ledgerBytesOverFiveUpdates": round(ledger / (5 * model), 4),
                }
            rates = await _batching(fabric)
    single, batched = (statistics.median(each) for each in rates.values())
    figures["contributions a second"] = {
        f"{size} in a transaction": sorted(map(round, each)) for size, each in rates.items()
    }
    case = {
        "name": f"a transaction for each contribution, over one for a zone of {ZONE_SIZE}",
        "ratio": round(batched / single, 1),
        "target": 10,
    }
    return {"cases": [case], "figures": figures}
