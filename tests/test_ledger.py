"""What the contract must do on every ledger."""

import asyncio
import sqlite3
import uuid
from contextlib import AsyncExitStack
from functools import cache, partial

import pytest

from fedchain.blob import Blob
from fedchain.errors import FedChainError
from fedchain.federation.records import open_fabric
from fedchain.identity.credentials import load_key, new_key
from fedchain.ledger.embedded import Database, EmbeddedLedger
from fedchain.store.cid import cid_of
from fedchain_chaincode import queries as q
from fedchain_chaincode import records as r
from fedchain_chaincode import transactions as t
from fedchain_chaincode.signatures import sign
from fedchain_chaincode.world import Caller, Refused
from tests.records import member_records, task_record

START, TOTAL, NEXT = (cid_of(Blob(each)) for each in (b"start", b"total", b"next"))
ZONES = {"a": "north", "b": "north", "c": "south"}
KEYS = {name: load_key(new_key()) for name in ZONES}
MEMBERS = member_records(KEYS, examples=10)


class Study:
    """A task of two rounds in a consortium of its own, with the first round open."""

    def __init__(self, ledger_for, runner, **terms):
        self.ledger_for, self.runner, self.uid = ledger_for, runner, str(uuid.uuid4())
        fields = {"terms": "{}", "rounds": 2, "quorum": 2, "started_at": "now", "pool": 1000}
        self.task = task_record(uid=self.uid, initial_checkpoint=START, weights=r.Weights(examples=1), **fields | terms)
        self.call(t.CreateTrainingTask(task=self.task))
        self.open(1, newcomers=MEMBERS)

    def call(self, call, role="coordinator", name=None):
        return self.runner.run(self.ledger_for(role, name).call(call))

    def all(self, listing):
        return self.runner.run(self.ledger_for("reader", "someone").all(listing))

    def finish(self, phase):
        return self.call(t.FinishTask(task=self.uid, phase=phase, model="2" * 64))

    def play(self, rejected=None, **outcome):
        self.submit("north", [self.receipt("a"), self.receipt("b")], rejected=rejected or {})
        self.submit("south", [self.receipt("c")])
        self.fix(["south", "north"])
        return self.close(**outcome)

    def open(self, number, hospitals=ZONES, newcomers=()):
        return self.call(t.OpenRound(task=self.uid, number=number, hospitals=hospitals, newcomers=newcomers))

    def receipt(self, name, signer=None, **changes):
        fields = {
            "task": self.uid,
            "round": 1,
            "hospital": name,
            "checkpoint": START,
            "update": "0" * 64,
            "steps": 1,
            "examples": 10,
        }
        receipt = r.Receipt(**fields | changes)
        return r.SignedReceipt(receipt=receipt, signature=sign(KEYS[signer or name], receipt))

    def submit(self, zone, receipts, caller=None, **rest):
        submission = r.Submission(task=self.uid, round=1, zone=zone, receipts=receipts, sum="1" * 64, **rest)
        return self.call(t.SubmitModelUpdate(submission=submission), "edge", caller or zone)

    def fix(self, zones, cid=TOTAL):
        return self.call(t.FixTotal(task=self.uid, number=1, cid=cid, zones=zones))

    def close(self, verdict="Committed", checkpoint=NEXT, number=1, **rest):
        outcome = r.Outcome(verdict=verdict, checkpoint=checkpoint, milliseconds=1, **rest)
        return self.call(t.EvaluateAndAggregate(task=self.uid, number=number, outcome=outcome))


@pytest.fixture(params=["embedded", pytest.param("fabric", marks=pytest.mark.xdist_group("backends"))])
def new_study(request, tmp_path):
    with asyncio.Runner() as runner:
        if request.param == "embedded":
            database = Database(tmp_path / "ledger.db")
            yield partial(Study, lambda role, name: EmbeddedLedger(database, Caller(role, name)), runner)
            return
        fabric, consortium, stack = request.getfixturevalue("fabric"), str(uuid.uuid4()), AsyncExitStack()

        @cache
        def ledger_for(role, name):
            return runner.run(
                stack.enter_async_context(open_fabric(fabric.settings(consortium, role, name or consortium)))
            )

        yield partial(Study, ledger_for, runner)
        runner.run(stack.aclose())


@pytest.fixture
def study(new_study):
    return new_study()


def test_a_round_moves_the_checkpoint_and_names_its_members(study):
    study.submit("north", [study.receipt("a"), study.receipt("b")], rejected={"b": "too large"})
    study.submit("south", [study.receipt("c")])
    assert study.fix(["south", "north"]).total.members == ["a", "c"]
    study.close()
    assert study.call(q.GetStanding(task=study.uid)).closed == 1
    assert study.open(2).checkpoint == NEXT


def test_every_step_can_be_repeated(study):
    receipts = [study.receipt("a")]
    steps = [lambda: study.submit("north", receipts), lambda: study.fix(["north"]), study.close]
    for step in steps:
        assert step() == step()
    before = study.all(q.ListRounds(task=study.uid)), study.call(q.GetStanding(task=study.uid))
    for step in (lambda: study.call(t.CreateTrainingTask(task=study.task)), lambda: study.open(1), *steps):
        step()
    assert (study.all(q.ListRounds(task=study.uid)), study.call(q.GetStanding(task=study.uid))) == before


def test_a_zones_first_submission_stands(study):
    first = study.submit("north", [study.receipt("a")])
    assert study.submit("north", [study.receipt("a"), study.receipt("b")]) == first


def test_a_round_has_one_total(study):
    study.submit("north", [study.receipt("a")])
    study.submit("south", [study.receipt("c")])
    study.fix(["north"])
    for zones, cid in ((["north", "south"], TOTAL), (["north"], NEXT)):
        with pytest.raises(Refused, match="another total"):
            study.fix(zones, cid)


def test_a_fixed_round_takes_no_more_updates(study):
    study.submit("north", [study.receipt("a")])
    study.fix(["north"])
    with pytest.raises(Refused, match="no more updates"):
        study.submit("south", [study.receipt("c")])


@pytest.mark.parametrize(
    ("attempt", "words"),
    [
        (lambda s: s.submit("north", [s.receipt("a")], caller="south"), "cannot submit for"),
        (lambda s: s.submit("north", [s.receipt("c")]), "was not picked in north"),
        (lambda s: s.submit("north", [s.receipt("a", signer="b")]), "does not carry its signature"),
        (lambda s: s.submit("north", [s.receipt("a", round=2)]), "another hospital, task, round"),
        (lambda s: s.submit("north", [s.receipt("a", checkpoint=NEXT)]), "another hospital, task, round"),
        (lambda s: s.submit("north", [s.receipt("a"), s.receipt("a")]), "two receipts"),
        (
            lambda s: s.call(t.FixTotal(task=s.uid, number=1, cid=TOTAL, zones=[]), "edge", "north"),
            "only the coordinator",
        ),
        (lambda s: s.submit("north", [s.receipt("a", examples=11)]), "number of examples"),
        (lambda s: s.submit("north", [s.receipt("a")], improvements={"b": 5}), "only an accepted update"),
        (lambda s: s.call(t.DistributeReward(task=s.uid)), "has not ended"),
        (lambda s: s.call(t.DistributeReward(task=s.uid), "reader", "someone"), "only the coordinator"),
        (lambda s: s.submit("north", []), "needs a receipt"),
        (lambda s: s.fix(["north"]), "there is no submission"),
        (lambda s: s.close(), "has no total"),
        (lambda s: s.close("Discarded"), "keeps the earlier checkpoint"),
        (lambda s: s.open(2), "still open"),
        (lambda s: s.finish("Failed"), "still open"),
        (lambda s: s.call(t.CreateTrainingTask(task=s.task.model_copy(update={"rounds": 9}))), "other terms"),
    ],
)
def test_refusals_leave_nothing_behind(study, attempt, words):
    with pytest.raises(Refused, match=words):
        attempt(study)
    assert study.all(q.ListSubmissions(task=study.uid)) == []
    assert study.call(q.GetStanding(task=study.uid)) == r.Standing(task=study.uid, checkpoint=START, opened=1)


def test_a_discarded_round_counts_as_an_attempt(study):
    study.close("Discarded", START)
    with pytest.raises(Refused, match="needs 2 hospitals"):
        study.open(2, {"a": "north"})
    with pytest.raises(Refused, match="already a member"):
        study.open(2, newcomers=MEMBERS[:1])
    with pytest.raises(Refused, match="rounds left"):
        study.finish("Succeeded")
    assert study.open(2).checkpoint == START
    study.close("Discarded", START, number=2)
    with pytest.raises(Refused, match="only 2 rounds"):
        study.open(3)


@pytest.mark.parametrize(
    ("function", "arguments"), [("Nothing", b"{}"), ("GetRound", b'{"task":"a/b","number":1}'), ("GetRound", b"{")]
)
def test_malformed_calls_are_refused(study, function, arguments):
    with pytest.raises(Refused, match=function):
        study.runner.run(study.ledger_for("edge", "north").invoke(function, arguments))


def test_a_rejected_update_earns_nothing_and_lowers_trust(study):
    study.play(rejected={"b": "too large"})
    assert {each.hospital: each.score for each in study.all(q.ListTrust())} == {"a": 1000, "b": 750, "c": 1000}
    study.finish("Cancelled")
    settlement = study.call(t.DistributeReward(task=study.uid))
    assert (settlement.payouts, settlement.refunded) == ({"a": 250, "b": 0, "c": 250}, 500)
    assert study.call(t.DistributeReward(task=study.uid)) == settlement
    assert [each.payout for each in study.all(q.ListTallies(task=study.uid))] == [250, 0, 250]
    with pytest.raises(Refused, match="has ended"):
        study.finish("Failed")
    with pytest.raises(Refused, match="has ended"):
        study.open(2)


def test_a_discarded_round_earns_nothing(study):
    study.play(verdict="Discarded", checkpoint=START)
    study.finish("Failed")
    assert study.call(t.DistributeReward(task=study.uid)).refunded == 1000


def test_a_task_succeeds_early_only_at_its_target(new_study):
    short, reached = new_study(target_accuracy=900_001), new_study(target_accuracy=900_000)
    for each in (short, reached):
        each.play(validation=r.Score(confusion=[[5, 1], [0, 4]]))
    with pytest.raises(Refused, match="rounds left"):
        short.finish("Succeeded")
    reached.finish("Succeeded")
    assert reached.call(t.DistributeReward(task=reached.uid)).payouts == {"a": 334, "b": 333, "c": 333}


def test_queries_page_by_task_round_and_hospital(new_study):
    studies = sorted((new_study() for _ in range(3)), key=lambda each: each.uid)
    study, uids = studies[0], [each.uid for each in studies]
    study.play(rejected={"b": "why"})
    page = study.call(q.ListTasks(limit=2))
    assert ([each.uid for each in page.items], page.next) == (uids[:2], uids[1])
    assert [each.task for each in study.all(q.ListHospitalTallies(hospital="a", limit=1))] == uids

    def contributions(**filters):
        return [
            (each.receipt.hospital, each.rejected)
            for each in study.all(q.ListContributions(task=study.uid, limit=1, **filters))
        ]

    assert contributions() == contributions(round=1) == [("a", None), ("b", "why"), ("c", None)]
    assert (contributions(hospital="c"), contributions(round=2)) == ([("c", None)], [])


def test_calls_that_conflict_all_land(new_study):
    """Every task's round rejects the same hospital, so all of them rewrite its one trust record at once."""
    studies = [new_study() for _ in range(6)]
    for each in studies:
        each.submit("north", [each.receipt("b")], rejected={"b": "why"})
    ledger, outcome = (
        studies[0].ledger_for("coordinator", None),
        r.Outcome(verdict="Discarded", checkpoint=START, milliseconds=1),
    )

    async def close_all():
        await asyncio.gather(
            *(ledger.call(t.EvaluateAndAggregate(task=each.uid, number=1, outcome=outcome)) for each in studies)
        )

    studies[0].runner.run(close_all())
    assert [each.score for each in studies[0].all(q.ListTrust())] == [177]


def test_a_long_list_comes_whole(study):
    names = [f"h{number:04d}" for number in range(1200)]
    study.close("Discarded", START)
    study.open(2, dict.fromkeys(names, "north"), [MEMBERS[0].model_copy(update={"hospital": name}) for name in names])
    assert [each.hospital for each in study.all(q.ListMembers(task=study.uid))] == [*ZONES, *names]


def test_a_later_format_is_refused(tmp_path):
    sqlite3.connect(tmp_path / "ledger.db").execute("PRAGMA user_version = 99")
    with pytest.raises(FedChainError, match="format version 99"):
        Database(tmp_path / "ledger.db")
