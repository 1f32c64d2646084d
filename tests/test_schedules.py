"""Who takes part in which round: sampling, deadlines and the asynchronous mode."""

import asyncio
import errno
from collections import Counter
from types import SimpleNamespace

from fedchain.api.task import TaskSpec
from fedchain.errors import Withdrawal
from fedchain.federation.coordinator import rounds
from fedchain.federation.coordinator.referee import Referee
from fedchain.federation.edge.server import Edge
from fedchain.federation.hospital.participant import Participant
from fedchain_chaincode.records import Submission
from tests import samples
from tests.federation import FIVE, PLAIN, in_a_loop, running
from tests.misbehaviour import slowed


@in_a_loop
async def test_a_fraction_takes_turns_and_each_has_noise_for_its_turns_alone(folder):
    options = {"fraction": 0.6, "rounds": 10, "training": {"localSteps": 2}}
    async with running(folder, zones=FIVE, **options) as federation:
        result, _ = await federation.finished()
    assert [len(each.accepted) for each in result.rounds] == [3] * 10
    assert Counter(name for each in result.rounds for name in each.accepted) == dict.fromkeys(FIVE, 6)
    assert all(each.steps == 12 and 0.7 < each.epsilon <= 1 for each in result.hospitals.values())


@in_a_loop
async def test_a_round_goes_on_with_its_quorum_at_the_deadline(folder):
    with slowed({"e": 2.5}):
        async with running(folder, zones=FIVE, rounds=1, deadlineSeconds=1) as federation:
            result, _ = await federation.finished()
    assert (result.phase, result.rounds[0].accepted) == ("Succeeded", ["a", "b", "c", "d"])


@in_a_loop
async def test_a_slow_hospital_holds_up_no_asynchronous_round_and_each_of_its_updates_counts_once(folder):
    options = {"asynchronous": {}, "encryption": PLAIN, "rounds": 20, "training": {"localSteps": 1}}
    with slowed(dict.fromkeys(FIVE, 0.02) | {"e": 0.4}):
        async with running(folder, zones=FIVE, privacy={"epsilon": 8}, **options) as federation:
            result, _ = await federation.finished()
    sent = Counter(name for each in result.rounds for name in (*each.accepted, *each.rejected))
    assert (result.phase, len(result.rounds)) == ("Succeeded", 20)
    assert 1 <= sent["e"] <= 10 < sent["a"]
    assert all(sent[name] <= each.steps and each.epsilon <= 8 for name, each in result.hospitals.items())


@in_a_loop
async def test_a_silent_hospital_is_marked_at_the_deadline_and_rejoins_by_itself(folder):
    options = {"rounds": 10_000, "privacy": {"enabled": False}, "deadlineSeconds": 1}
    async with running(folder, zones=FIVE, **options) as federation:
        await federation.until(lambda progress: progress.round >= 1)
        await federation.stop("south")
        lost = await federation.until(lambda progress: progress.silent == "c, d")
        await federation.until(lambda progress: progress.round > lost.round + 2)
        await federation.start("south")
        await federation.until(lambda progress: not progress.silent)


@in_a_loop
async def test_a_task_whose_remaining_hospitals_have_used_their_turns_ends_and_says_so(folder, monkeypatch):
    honest = Participant.train

    def train(self, assignment, *rest):
        if self._name in "de":
            raise Withdrawal("it leaves")
        return honest(self, assignment, *rest)

    monkeypatch.setattr(Participant, "train", train)
    async with running(folder, zones=FIVE, encryption=PLAIN, rounds=20, fraction=0.6) as federation:
        result, model = await federation.finished()
    assert (result.phase, bool(model)) == ("Failed", True)
    assert "all the turns that its noise was set for" in result.message


@in_a_loop
async def test_a_late_update_is_sent_again_when_its_zone_s_sum_must_be_rebuilt(folder, monkeypatch):
    collect, is_held = rounds.collect, asyncio.Event()

    async def held_once(board, ledger, current):
        collected = await collect(board, ledger, current)
        made_for = {each.receipt.round for each in collected.received["north"].receipts}
        if len(made_for) > 1 and not is_held.is_set():
            is_held.set()
            await asyncio.Event().wait()
        return collected

    monkeypatch.setattr(rounds, "collect", held_once)
    options = {"zones": dict.fromkeys(FIVE, "north"), "encryption": PLAIN, "asynchronous": {}, "rounds": 15}
    with slowed(dict.fromkeys(FIVE, 0.02) | {"e": 0.15}):
        async with running(folder, **options) as federation:
            await asyncio.wait_for(is_held.wait(), 60)
            for name in ("north", "coordinator"):
                await federation.stop(name)
            for name in ("coordinator", "north"):
                await federation.start(name)
            result, _ = await federation.finished()
    assert {each.verdict for each in result.rounds} == {"Committed"}


def test_a_hospital_that_never_sends_is_picked_ever_less_often():
    referee, names, picked = Referee(TaskSpec(**samples.task()["spec"]), 3), list("abcde"), []
    for number in range(1, 41):
        hospitals = dict.fromkeys(referee.pick(names, number), "north")
        picked += [number] * ("e" in hospitals)
        receipts = [SimpleNamespace(receipt=SimpleNamespace(hospital=name, round=number)) for name in "abcd"]
        current = SimpleNamespace(hospitals=hospitals, number=number, checkpoint="", total=None, weight_of=len)
        referee.judge(
            current, None, [Submission.model_construct(receipts=receipts)], dict(zip(names, names, strict=True))
        )
    assert picked == [1, 2, 7, 16, 33]


@in_a_loop
async def test_a_full_disk_at_an_edge_is_named_and_the_round_waits_for_it(folder, monkeypatch):
    async def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(Edge, "_add_update", full)
        async with running(folder, rounds=1) as federation:
            waiting = await federation.until(lambda progress: progress.reason == "EdgeError")
            patch.undo()
            assert "cannot write its temporary files: No space left" in waiting.message
            assert (await federation.finished())[0].rounds[0].accepted == ["a", "b", "c"]
