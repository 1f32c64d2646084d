"""What the contract must do on every ledger."""

import asyncio
import sqlite3
import uuid

import pytest

from fedchain.errors import FedChainError
from fedchain.identity.credentials import load_key, new_key
from fedchain.ledger.embedded import Database, EmbeddedLedger
from fedchain.store.cid import cid_of
from fedchain_chaincode import queries as q
from fedchain_chaincode import records as r
from fedchain_chaincode import transactions as t
from fedchain_chaincode.signatures import public_key_text, sign
from fedchain_chaincode.world import Caller, Refused

START, TOTAL, NEXT = (cid_of(each) for each in (b"start", b"total", b"next"))
ZONES = {"a": "north", "b": "north", "c": "south"}
KEYS = {name: load_key(new_key()) for name in ZONES}
MEMBERS = [
    r.Member(hospital=name, public_key=public_key_text(key.public_key()), examples=10, patients=10, trial=True)
    for name, key in KEYS.items()
]


class Study:
    """A task of two rounds, with the first open."""

    def __init__(self, ledger_for):
        self.ledger_for, self.uid = ledger_for, str(uuid.uuid4())
        self.task = r.Task(
            uid=self.uid,
            name="study",
            terms="{}",
            rounds=2,
            min_hospitals=2,
            initial_checkpoint=START,
            started_at="now",
        )
        self.call(t.CreateTrainingTask(task=self.task))
        self.open(1, newcomers=MEMBERS)

    def call(self, call, role="coordinator", name="cardio"):
        return asyncio.run(self.ledger_for(Caller(role, name)).call(call))

    def open(self, number, hospitals=ZONES, newcomers=()):
        return self.call(t.OpenRound(task=self.uid, number=number, hospitals=hospitals, newcomers=newcomers))

    def receipt(self, name, signer=None, **changes):
        fields = {"task": self.uid, "round": 1, "hospital": name, "checkpoint": START, "update": "0" * 64, "steps": 1}
        receipt = r.Receipt(**fields | changes)
        return r.SignedReceipt(receipt=receipt, signature=sign(KEYS[signer or name], receipt))

    def submit(self, zone, receipts, caller=None, **rest):
        submission = r.Submission(task=self.uid, round=1, zone=zone, receipts=receipts, sum="1" * 64, **rest)
        return self.call(t.SubmitModelUpdate(submission=submission), "edge", caller or zone)

    def fix(self, zones, cid=TOTAL):
        return self.call(t.FixTotal(task=self.uid, number=1, cid=cid, zones=zones))

    def close(self, verdict="Committed", checkpoint=NEXT, number=1):
        outcome = r.Outcome(verdict=verdict, checkpoint=checkpoint, milliseconds=1)
        return self.call(t.EvaluateAndAggregate(task=self.uid, number=number, outcome=outcome))


@pytest.fixture
def study(tmp_path):
    database = Database(tmp_path / "ledger.db")
    return Study(lambda caller: EmbeddedLedger(database, caller))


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
    before = study.call(q.ListRounds(task=study.uid)), study.call(q.GetStanding(task=study.uid))
    for step in (lambda: study.call(t.CreateTrainingTask(task=study.task)), lambda: study.open(1), *steps):
        step()
    assert (study.call(q.ListRounds(task=study.uid)), study.call(q.GetStanding(task=study.uid))) == before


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
        (lambda s: s.call(t.FixTotal(task=s.uid, number=1, cid=TOTAL, zones=[]), "edge"), "only the coordinator"),
        (lambda s: s.fix(["north"]), "there is no submission"),
        (lambda s: s.close(), "has no total"),
        (lambda s: s.close("Discarded"), "keeps the earlier checkpoint"),
        (lambda s: s.open(2), "still open"),
        (lambda s: s.call(t.FinishTask(task=s.uid, phase="Failed")), "still open"),
        (lambda s: s.call(t.CreateTrainingTask(task=s.task.model_copy(update={"rounds": 9}))), "other terms"),
    ],
)
def test_refusals_leave_nothing_behind(study, attempt, words):
    with pytest.raises(Refused, match=words):
        attempt(study)
    assert study.call(q.ListSubmissions(task=study.uid)) == []
    assert study.call(q.GetStanding(task=study.uid)) == r.Standing(checkpoint=START, opened=1)


def test_a_discarded_round_counts_as_an_attempt(study):
    study.close("Discarded", START)
    with pytest.raises(Refused, match="needs 2 hospitals"):
        study.open(2, {"a": "north"})
    with pytest.raises(Refused, match="already a member"):
        study.open(2, newcomers=MEMBERS[:1])
    with pytest.raises(Refused, match="rounds left"):
        study.call(t.FinishTask(task=study.uid, phase="Succeeded"))
    assert study.open(2).checkpoint == START
    study.close("Discarded", START, number=2)
    with pytest.raises(Refused, match="only 2 rounds"):
        study.open(3)


@pytest.mark.parametrize(
    ("function", "arguments"), [("Nothing", b"{}"), ("GetRound", b'{"task":"a/b","number":1}'), ("GetRound", b"{")]
)
def test_malformed_calls_are_refused(study, function, arguments):
    with pytest.raises(Refused, match=function):
        asyncio.run(study.ledger_for(Caller("edge", "north")).invoke(function, arguments))


def test_a_later_format_is_refused(tmp_path):
    sqlite3.connect(tmp_path / "ledger.db").execute("PRAGMA user_version = 99")
    with pytest.raises(FedChainError, match="format version 99"):
        Database(tmp_path / "ledger.db")
