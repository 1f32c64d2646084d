import asyncio
import hashlib
import logging
import random
import shutil
from contextlib import aclosing, suppress
from dataclasses import replace

import pytest

from fedchain.errors import Unreachable
from fedchain.federation import messages as m
from fedchain.federation import protocol
from fedchain.federation.coordinator import start, vigil
from fedchain.federation.hospital.certificate import apply_for
from fedchain.federation.transport import Client, persist
from fedchain.identity.authority import Authority
from fedchain.identity.credentials import Role, load_key, new_key
from fedchain.identity.envelope import Opener
from fedchain_chaincode.records import Receipt, SignedReceipt
from fedchain_chaincode.signatures import sign
from fedchain_chaincode.world import Refused
from tests import samples
from tests.federation import PLAIN, in_a_loop, running

OFF = {"enabled": False}
PRIVATE = {"budget": {"epsilon": 3, "delta": 1e-5, "unit": "Patient"}, "oneRecordPerPatient": True}


@in_a_loop
async def test_a_private_task_learns_although_a_hospital_lacks_a_class(folder):
    samples.write_table(folder / "b.csv", classes=["well"])
    async with running(folder, dataset=PRIVATE, rounds=10) as federation:
        result, _ = await federation.finished()
    assert result.phase == "Succeeded"
    assert [each.accepted for each in result.rounds] == [["a", "b", "c"]] * 10
    assert result.test.accuracy > 0.8
    assert all(0.98 < each.epsilon <= 1 for each in result.hospitals.values())


@in_a_loop
async def test_the_operator_hears_each_budget_and_a_task_that_stops_early_pays_less(folder):
    async with running(folder, dataset=PRIVATE, rounds=100, targetAccuracy=0.7) as federation:
        result, _ = await federation.finished()
        await asyncio.wait([federation.parts[name] for name in "abc"], timeout=30)
        await federation.until(lambda _: not any(each[0].reserved for each in federation.director.budgets.values()))
    assert len(result.rounds) < 25
    assert [0 < federation.director.budgets[name][0].spent < 0.55 for name in "abc"] == [True] * 3


@in_a_loop
async def test_a_new_task_finds_that_a_hospital_has_lost_what_an_earlier_one_spent(folder):
    async with running(folder, dataset=PRIVATE) as federation:
        await federation.finished()
        for name in "abc":
            await federation.stop(name)
        shutil.rmtree(folder / "state/a")
        federation.uid = "second"
        federation.edit(evaluation=None, classes=["ill", "well"])
        for name in "abc":
            await federation.start(name)
        progress = await federation.until(lambda progress: progress.stuck)
    assert progress.message.startswith("a declined: the hospital's record of privacy spend is behind its receipts")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("seed", "options"),
    [(0, {}), (1, {"compression": {"bits": 4}}), (2, {"encryption": PLAIN})],
    ids=["BFV", "4 bits", "plain"],
)
@in_a_loop
async def test_restarting_any_part_changes_no_bit_of_the_model(folder, seed, options):
    options = options | {"privacy": OFF, "rounds": 25, "training": {"batchSize": 32}, "model": {"name": "mlp"}}
    async with running(folder, **options) as federation:
        _, undisturbed = await federation.finished()
    chance, victims = random.Random(seed), ["coordinator", "north", "south", "a", "c", "director"]
    async with running(folder, **options) as federation:
        for count, victim in enumerate(chance.sample(victims, len(victims))):
            await federation.until(lambda progress, count=count: progress.round > 3 * count)
            await asyncio.sleep(chance.uniform(0, 0.03))
            await federation.stop(victim)
            await federation.start(victim)
        result, model = await federation.finished()
    assert model == undisturbed
    assert len({each.steps for each in result.hospitals.values()}) == 1


@in_a_loop
async def test_a_sum_is_rebuilt_from_saved_updates_when_the_whole_hub_restarts(folder):
    async with running(folder, rounds=40, encryption=PLAIN) as federation:
        await federation.until(lambda progress: progress.round >= 1)
        await federation.stop("c")
        # North's sum reaches the ledger and the coordinator, while the round waits for south.
        await asyncio.sleep(1)
        for action in (federation.stop, federation.start):
            for name in ("coordinator", "north"):
                await action(name)
        await federation.start("c")
        result, _ = await federation.finished()
    assert [each.accepted for each in result.rounds] == [["a", "b", "c"]] * 40
    assert len({each.steps for each in result.hospitals.values()}) == 1


@pytest.mark.slow
@in_a_loop
async def test_a_zone_whose_recorded_sum_cannot_be_rebuilt_sits_out_one_round(folder, monkeypatch):
    monkeypatch.setattr(start, "_GRACE_SECONDS", 60)
    monkeypatch.setattr(vigil, "_AWAY_SECONDS", 60)
    async with running(folder, rounds=60, minHospitals=1, encryption=PLAIN) as federation:
        await federation.until(lambda progress: progress.round >= 2)
        await federation.stop("c")
        await asyncio.sleep(1)
        for name in ("coordinator", "north", "a"):
            await federation.stop(name)
        del federation.zones["a"]
        federation.edit()
        for name in ("coordinator", "north", "c"):
            await federation.start(name)
        result, _ = await federation.finished()
    members = ["".join(each.accepted) for each in result.rounds]
    assert (members.count("c"), members[-1]) == (1, "bc")
    assert members[members.index("c") - 1] == "abc"


@in_a_loop
async def test_a_task_waits_unspent_for_bad_data_to_be_put_right_and_can_be_edited(folder, caplog):
    caplog.set_level(logging.INFO)
    good = (folder / "b.csv").read_text()
    (folder / "b.csv").write_text(good + "1,Mrs Smith,3,ill\n")
    async with running(folder, dataset=PRIVATE) as federation:
        progress = await federation.until(lambda progress: progress.stuck)
        assert (progress.phase, progress.epsilon) == ("Pending", None)
        assert "b declined: b.csv: column 'pressure' mixes" in progress.message
        assert "Smith" not in progress.model_dump_json() + caplog.text
        assert "line 202: 'Mrs Smith'" in federation.details[0]
        federation.edit(rounds=2)
        (folder / "b.csv").write_text(good)
        result, _ = await federation.finished()
    assert len(result.rounds) == 2


@pytest.mark.parametrize("options", [{}, {"evaluation": None, "classes": ["ill", "well"]}], ids=["evaluation", "none"])
@in_a_loop
async def test_the_hospital_whose_columns_differ_is_named(folder, options):
    samples.write_table(folder / "a.csv", columns=("age", "height", "pulse"))
    async with running(folder, **options) as federation:
        progress = await federation.until(lambda progress: progress.stuck)
    assert (
        progress.message == "a declined: its data differs from the task's: "
        "it lacks the column 'pressure', and it adds the column 'height'"
    )


@in_a_loop
async def test_bad_test_data_stops_the_task_before_it_starts(folder):
    samples.write_table(folder / "test.csv", columns=("age", "pulse"))
    async with running(folder) as federation:
        progress = await federation.until(lambda progress: progress.stuck)
    assert (progress.phase, progress.reason) == ("Pending", "BadEvaluationData")
    assert "lacks the column 'pressure'" in progress.message


@in_a_loop
async def test_without_evaluation_data_the_hospitals_release_one_noised_score(folder):
    for seed, name in enumerate("abc"):
        samples.write_table(folder / f"{name}.csv", 4000, seed)
    async with running(folder, dataset=PRIVATE, evaluation=None, classes=["ill", "well"]) as federation:
        result, _ = await federation.finished()
    assert [each.validation for each in result.rounds] == [None] * 5
    assert result.test.noised
    assert result.test.accuracy > 0.85
    assert 1000 < sum(result.test.examples.values()) < 1400


@in_a_loop
async def test_suspend_and_a_late_hospital_and_one_that_leaves(folder):
    async with running(
        folder, without=["c"], minHospitals=2, encryption={"minGroup": 2}, rounds=50, privacy=OFF
    ) as federation:
        await federation.until(lambda progress: progress.round >= 1)
        federation.edit(suspend=True)
        paused = (await federation.until(lambda progress: progress.phase == "Suspended")).round
        await federation.start("c")
        await asyncio.sleep(1)
        assert federation.progress.round <= paused + 1
        federation.edit(suspend=False)
        await federation.until(lambda progress: progress.round > paused + 5)
        await federation.stop("a")
        del federation.zones["a"]
        federation.edit()
        result, _ = await federation.finished()
    members = ["".join(each.accepted) for each in result.rounds if each.verdict == "Committed"]
    assert list(dict.fromkeys(members)) == ["ab", "abc", "bc"]
    assert len(members) >= 49


@in_a_loop
async def test_a_hospital_that_lost_its_state_does_not_train_again(folder):
    async with running(folder, rounds=200) as federation:
        await federation.until(lambda progress: progress.round >= 2)
        await federation.stop("a")
        shutil.rmtree(folder / "state/a")
        await federation.start("a")
        progress = await federation.until(lambda progress: progress.stuck)
    assert "a declined: the ledger shows steps" in progress.message


@in_a_loop
async def test_a_task_that_diverges_fails_with_the_cause(folder):
    async with running(folder, training={"learningRate": 1000}, privacy={"epsilon": 0.01}) as federation:
        result, model = await federation.finished()
    assert result.phase == "Failed"
    assert "lower training.learningRate" in result.message
    assert model is None


@in_a_loop
async def test_the_spend_of_a_discarded_round_reaches_the_ledger(folder):
    # So few patients bear so much noise that only this hospital diverges.
    samples.write_table(folder / "a.csv", rows=2)
    async with running(folder, training={"learningRate": 5}) as federation:
        result, _ = await federation.finished()
    assert (result.phase, result.rounds[0].reasons) == ("Failed", ["a left the round"])
    assert {name: each.steps for name, each in result.hospitals.items()} == {"a": 0, "b": 5, "c": 5}


@in_a_loop
async def test_a_tiny_hospital_does_not_diverge_under_the_defaults(folder):
    samples.write_table(folder / "a.csv", rows=1)
    async with running(folder, privacy={"epsilon": 0.1}) as federation:
        assert (await federation.finished())[0].phase == "Succeeded"


@in_a_loop
async def test_a_stray_label_does_not_tell_the_hub_which_classes_a_hospital_has(folder):
    samples.write_table(folder / "a.csv", 3000, classes=["ill", "well", "rare"])
    samples.write_table(folder / "b.csv", classes=["rare"])
    async with running(folder, dataset=PRIVATE, attended=False, evaluation=None, classes=["ill", "well"]) as federation:
        result, _ = await federation.finished()
    assert (result.rounds[0].accepted, result.hospitals["a"].examples) == (["a", "b", "c"], 3000)
    assert result.test.accuracy > 0.7


@pytest.mark.parametrize(
    ("content", "words"),
    [(b"junk", "the model's shape"), (bytes(10_000), "larger than the model")],
    ids=["junk", "large"],
)
@in_a_loop
async def test_a_bad_update_is_named_and_the_round_goes_on(folder, content, words):
    async with running(folder, without=["b"], rounds=1, encryption=PLAIN) as federation:
        ticket = federation.authority.issue(Role.APPLICANT, "b")
        credentials = await persist(lambda: apply_for(federation.addresses["north"], ticket, new_key()))
        async with (
            Client(federation.addresses["north"], credentials) as edge,
            aclosing(edge.follow(protocol.FOLLOW_TASK, m.About(task=federation.uid))) as views,
        ):
            while not (view := await anext(views)).assignment:
                if view.offer:
                    answer = m.Acceptance(
                        layout={"format": "Table", "columns": ["age", "pressure", "pulse"]},
                        examples=5,
                        patients=5,
                        trial=True,
                        envelope_key=Opener.new().public_key,
                    )
                    await edge.call(
                        protocol.REPORT, m.Report(task=federation.uid, offer=view.offer.digest(), answer=answer)
                    )

            def upload(name):
                receipt = Receipt(
                    task=federation.uid,
                    round=1,
                    hospital=name,
                    checkpoint=view.assignment.checkpoint,
                    update=hashlib.sha256(content).hexdigest(),
                    steps=1,
                    examples=5,
                )
                signed = SignedReceipt(receipt=receipt, signature=sign(load_key(credentials.key), receipt))
                return edge.upload(
                    protocol.SEND_UPDATE, m.AboutRound(task=federation.uid, round=1), iter([content, signed])
                )

            with pytest.raises(Refused, match="another hospital"):
                await upload("a")
            await upload("b")
        (only,) = (await federation.finished())[0].rounds
    assert (only.accepted, only.rejected) == (["a", "c"], ["b"])
    assert words in only.reasons[0]


@in_a_loop
async def test_only_members_get_in_and_each_only_in_its_role(folder):
    async with running(folder, without="abc") as federation:
        await federation.until(lambda progress: progress.reason == "WaitingForHospitals")
        issue, addresses = federation.authority.issue, federation.addresses
        application = m.Application(hospital="a", public_key="04")

        async def call(server, credentials, method, request):
            async with Client(addresses[server], credentials) as channel:
                return await channel.call(method, request)

        foreign = replace(
            Authority.create("cardio").issue(Role.APPLICANT, "a"), authority=federation.authority.root.certificate
        )
        with pytest.raises(Unreachable):
            await call("north", foreign, protocol.ENROL, application)
        for server, credentials, method, request, words in [
            ("coordinator", issue(Role.HOSPITAL, "a"), protocol.DECLARE, m.Declaration(), "may not call Declare"),
            ("north", issue(Role.HOSPITAL, "a"), protocol.ENROL, application, "only for its own key"),
            ("north", issue(Role.AUDITOR, "a"), protocol.ENROL, application, "may not call Enrol"),
            ("north", issue(Role.INVITEE, "a"), protocol.ENROL, application, "takes no invitation"),
            ("north", issue(Role.APPLICANT, "b"), protocol.ENROL, application, "cannot enrol a"),
            ("south", issue(Role.APPLICANT, "a"), protocol.ENROL, application, "not a hospital of the zone south"),
            ("north", issue(Role.APPLICANT, "a"), protocol.ENROL, application, "not a P-256 point"),
        ]:
            with pytest.raises(Refused, match=words):
                await call(server, credentials, method, request)


@in_a_loop
async def test_a_retry_loop_stops_when_cancelled_as_its_attempt_fails():
    async def attempt():
        with suppress(asyncio.CancelledError):
            await asyncio.sleep(30)
        raise Unreachable("gone")

    retrying = asyncio.create_task(persist(attempt))
    await asyncio.sleep(0)
    retrying.cancel()
    await asyncio.wait([retrying], timeout=5)
    assert retrying.cancelled()


@pytest.mark.parametrize("encryption", [{}, PLAIN], ids=["encrypted", "plain"])
@in_a_loop
async def test_an_undisturbed_task_tries_nothing_twice(folder, caplog, encryption):
    caplog.set_level("INFO", "fedchain.federation.transport")
    async with running(folder, privacy=OFF, encryption=encryption) as federation:
        await federation.finished()
        assert not caplog.messages
