"""Everything that release 0.1 stored opens whole, predicts the same, keeps its spend and resumes."""

import asyncio
import csv
import json
import sys

import pytest

from fedchain import plugins
from fedchain.api.manifests import load
from fedchain.api.policy import Terms
from fedchain.audit import bundle
from fedchain.audit.history import History
from fedchain.audit.verify import Audit
from fedchain.cli import main
from fedchain.federation.hospital.client import serve_task
from fedchain.federation.hospital.diary import Diary
from fedchain.federation.messages import Seat
from fedchain.identity.authority import Authority
from fedchain.identity.credentials import Credentials, Identity
from fedchain.identity.invitation import Invitation
from fedchain.local.budgets import budget_rows
from fedchain.premises.membership import Membership
from tests import released, samples
from tests.federation import Federation, in_a_loop, running

FINISHED = ("sealed", "plain", "continued")
PRIVATE = {"budget": {"epsilon": 10, "delta": 1e-5, "unit": "Patient"}, "oneRecordPerPatient": True}


@pytest.fixture
def runs(tmp_path, monkeypatch):
    released.unpack(tmp_path)
    monkeypatch.chdir(tmp_path / "runs")
    monkeypatch.syspath_prepend(released.FIXTURES / "plugin")
    plugins._installed.cache_clear()
    yield tmp_path / "runs"
    plugins._installed.cache_clear()


@pytest.fixture
def command(monkeypatch, capfd):
    """Runs `fedchain` in this process. Returns its exit status, its output and its errors."""

    def run(*words):
        monkeypatch.setattr(sys, "argv", ["fedchain", *map(str, words)])
        with pytest.raises(SystemExit) as ending:
            main.fedchain()
        return ending.value.code, *capfd.readouterr()

    return run


def failures(folder):
    return {check.name: check.words for check in Audit(folder, None).checks() if not check.holds}


def history_in(folder):
    return History.model_validate_json((folder / bundle.HISTORY_FILE).read_bytes())


def spent(state):
    return {row.hospital: row.spent for row in budget_rows(None, state, None)}


@pytest.mark.parametrize("name", FINISHED)
def test_a_finished_run_verifies_and_predicts_the_same(runs, command, name):
    assert not failures(runs / name)
    status, output, _ = command("predict", name, "test.csv")
    now, then = (csv.DictReader(each.splitlines()) for each in (output, (runs / f"{name}.predictions").read_text()))
    assert status == 0
    for ours, theirs in zip(now, then, strict=True):
        assert ours["prediction"] == theirs["prediction"]
        assert float(ours["p(ill)"]) == pytest.approx(float(theirs["p(ill)"]), abs=1e-5)


@pytest.mark.parametrize("name", FINISHED)
def test_the_ledger_and_the_store_give_the_same_model_and_result_again(runs, command, name):
    model, result = ((runs / name / each).read_bytes() for each in (bundle.MODEL_FILE, bundle.RESULT_FILE))
    before = spent(runs / "state")
    (runs / name / bundle.MODEL_FILE).unlink()
    status, _, errors = command("run", f"{name}.yaml", "--out", name, "--state", "state")
    assert (status, "no data was read" in errors) == (0, True)
    assert (runs / name / bundle.MODEL_FILE).read_bytes() == model
    again = json.loads((runs / name / bundle.RESULT_FILE).read_text())
    assert all(again[key] == value for key, value in json.loads(result).items() if key != "version")
    assert not failures(runs / name)
    assert spent(runs / "state") == before


@pytest.mark.parametrize("key", ["state/publisher.key", "state/hospitals/b/envelope.key"])
def test_a_sealed_model_opens_with_the_keys_of_then(runs, command, key):
    model = (runs / "sealed" / bundle.MODEL_FILE).read_bytes()
    (runs / "sealed" / bundle.MODEL_FILE).unlink()
    assert command("unseal", "sealed", "--key", key)[0] == 0
    assert (runs / "sealed" / bundle.MODEL_FILE).read_bytes() == model


def test_the_spend_is_kept_and_a_lost_record_is_still_owed(runs, command):
    status, output, _ = command("privacy", "budget", "--state", "state", "-o", "json")
    then = json.loads((runs / "budgets.json").read_text())
    assert (status, json.loads(output)) == (0, then)
    assert "is missing" in command("privacy", "budget", "--state", "lost-state")[1]
    assert command("privacy", "reconcile", "--hospital", "a", "--state", "lost-state")[0] == 0
    (row,) = budget_rows(load([runs / "sealed.yaml"]), runs / "lost-state", "a")
    assert row.spent >= then[0]["spent"]


@pytest.mark.parametrize(("name", "rounds"), [("sealed-half", 6), ("plain-half", 12)])
def test_a_half_finished_run_resumes(runs, name, rounds):
    before, uid = spent(runs / "state"), json.loads((runs / name / "records/run.json").read_text())["uid"]
    completed = samples.fedchain("run", f"{name}.yaml", "--out", name, "--state", "state", cwd=runs)
    assert completed.returncode == 0, completed.stderr
    result = json.loads((runs / name / bundle.RESULT_FILE).read_text())
    assert (result["uid"], [each["accepted"] for each in result["rounds"]]) == (uid, [["a", "b", "c"]] * rounds)
    assert all(each["steps"] == 5 * rounds and each["epsilon"] <= 1 for each in result["hospitals"].values())
    assert sum(each["reward"] for each in result["hospitals"].values()) == 900
    assert result["test"]
    assert not failures(runs / name)
    assert all(before[each] < now < before[each] + 0.4 for each, now in spent(runs / "state").items())


@in_a_loop
async def test_a_remote_hospital_goes_on_with_its_key_its_approval_and_its_record(tmp_path, command):
    released.unpack(tmp_path)
    folder = tmp_path / "premises"
    about, own = json.loads((folder / "hub.json").read_text()), Membership(folder / "own")
    assert Invitation.parse(about["invitation"]).credentials.authority == own.credentials().authority

    class Upgraded(Federation):
        def __init__(self, *arguments, **options):
            super().__init__(*arguments, **options)
            self.uid = self.home = about["uid"]
            self.seats = {"c": Seat(membership=about["membership"], is_remote=True)}
            self.authority = Authority(Credentials(*map(str.encode, about["authority"])))
            self.edit()

    async with running(folder, kind=Upgraded, dataset=PRIVATE, **about["spec"]) as federation:
        changes = {"state": own.folder, "terms": Terms(approve_each_task=True)}
        settings = federation.part("c")[1][0].model_copy(update=changes)
        federation.parts["c"] = asyncio.create_task(serve_task(settings, own.credentials(), None))
        result, model = await federation.finished()
        bundle.save(folder / "out", await federation.gathered())
    assert [each.accepted for each in result.rounds] == [["a", "b", "c"]] * 6
    assert result.hospitals["c"].steps == 30
    assert command("unseal", folder / "out", "--key", folder / "publisher.key")[0] == 0
    assert (folder / "out" / bundle.MODEL_FILE).read_bytes() == model
    assert not failures(folder / "out")
    diary, key = Diary(own.folder, about["uid"]), Identity.of(own.credentials().certificate).public_key
    assert {each.round for each in diary.entries()} == set(range(1, 7))
    assert diary.difference(history_in(folder / "out"), "c", key) is None
