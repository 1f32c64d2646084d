"""Who takes part in which round: sampling, deadlines and the asynchronous mode."""

from collections import Counter

from tests.federation import FIVE, PLAIN, in_a_loop, running
from tests.misbehaviour import slowed


@in_a_loop
async def test_a_fraction_takes_turns_and_each_has_noise_for_its_turns_alone(folder):
    options = {"fraction": 0.6, "rounds": 10, "screening": {"enabled": False}, "training": {"localSteps": 2}}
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
