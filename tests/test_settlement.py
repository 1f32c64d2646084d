"""Rewards and retention, through whole tasks."""

import asyncio

import pytest

from fedchain.audit import bundle
from fedchain.federation.coordinator.ending import cancel_undeclared
from fedchain.federation.messages import Declaration
from fedchain.federation.records import open_records
from fedchain.store.folder import FolderStore
from fedchain_chaincode.queries import FindSettlement
from tests import samples
from tests.federation import PLAIN, in_a_loop, running

OFF = {"enabled": False}
BY_IMPROVEMENT = {"pool": 1000, "weights": {"examples": 0, "improvement": 1, "rounds": 0}}


@in_a_loop
async def test_a_hospital_whose_updates_harm_the_model_earns_nothing_for_improvement(folder):
    swapped = (folder / "b.csv").read_text().replace(",ill", ",x").replace(",well", ",ill").replace(",x", ",well")
    (folder / "b.csv").write_text(swapped)
    async with running(folder, privacy=OFF, rewards=BY_IMPROVEMENT, encryption=PLAIN, quorum=2) as federation:
        result, _ = await federation.finished()
    rewards = {name: each.reward for name, each in result.hospitals.items()}
    assert rewards["c"] > rewards["a"] > rewards["b"] == 0
    assert (sum(rewards.values()), result.refunded, result.rewards.note) == (1000, 0, None)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({}, "Encryption hides"),
        ({"encryption": PLAIN, "evaluation": {"test": samples.table("test.csv")}}, "could not be measured"),
    ],
)
@in_a_loop
async def test_the_report_says_where_the_weight_of_unmeasured_improvement_went(folder, options, words):
    async with running(folder, privacy=OFF, rewards={"pool": 2700}, **options) as federation:
        result, _ = await federation.finished()
    assert {name: each.reward for name, each in result.hospitals.items()} == {"a": 900, "b": 700, "c": 1100}
    assert words in result.rewards.note


@in_a_loop
async def test_a_task_stops_at_its_target_and_pays_its_whole_pool(folder):
    async with running(folder, privacy=OFF, rounds=50, targetAccuracy=0.8, rewards={"pool": 1000}) as federation:
        result, _ = await federation.finished()
    assert (result.phase, result.refunded) == ("Succeeded", 0)
    assert [each.validation.accuracy >= 0.8 for each in result.rounds] == [*[False] * (len(result.rounds) - 1), True]
    assert len(result.rounds) < 50


@pytest.mark.parametrize("away", [False, True], ids=["at once", "while the coordinator is away"])
@in_a_loop
async def test_a_deleted_task_is_cancelled_and_settled(folder, away):
    async with running(folder, privacy=OFF, rounds=10_000, rewards={"pool": 100_000}) as federation:
        await federation.until(lambda progress: progress.round >= 3)
        if away:
            await federation.stop("coordinator")
        federation.director.declare(Declaration(zones=federation.zones))
        if away:
            await federation.start("coordinator")
        async with asyncio.timeout(60):
            while bundle.SEAL_FILE not in (files := await federation.files()):  # noqa: ASYNC110
                await asyncio.sleep(0.1)
    result = bundle.result_in(files)
    committed = sum(each.verdict == "Committed" for each in result.rounds)
    assert (result.phase, result.refunded) == ("Cancelled", 100_000 - 10 * committed)
    assert sum(each.reward for each in result.hospitals.values()) == 10 * committed


@in_a_loop
async def test_a_deleted_task_is_paid_even_if_the_store_has_lost_its_model(folder):
    async with running(folder, encryption=PLAIN, privacy=OFF, rounds=10_000, rewards={"pool": 100_000}) as federation:
        await federation.until(lambda progress: progress.round >= 3)
    async with open_records(**federation.records()) as records:
        await cancel_undeclared(records.ledger, FolderStore(folder / "empty"), lambda _: False)
        settlement = await records.ledger.call(FindSettlement(task=federation.uid))
    assert sum(settlement.payouts.values()) >= 30


@pytest.mark.slow
@in_a_loop
async def test_the_store_stays_small_and_keeps_the_final_model(folder):
    async with running(folder, privacy=OFF, rounds=60) as federation:
        await federation.until(lambda progress: progress.round >= 45)
        store = federation.folder / federation.uid / "store"
        assert len(list(store.iterdir())) < 30
        result, _ = await federation.finished()
    # The two evaluation sets, the sealed key, and the first and last checkpoints.
    assert len(list(store.iterdir())) == 5
    assert (store / result.rounds[-1].checkpoint).exists()
