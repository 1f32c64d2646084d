"""Everything that release 0.1 stored opens whole, predicts the same, keeps its spend and resumes."""

import asyncio
import csv
import json
import tarfile
from contextlib import closing

import numpy as np
import pytest

from fedchain.aggregation.checkpoint import Checkpoint
from fedchain.api.manifests import load
from fedchain.api.policy import Terms
from fedchain.audit import bundle
from fedchain.audit.history import History, find_task
from fedchain.audit.verify import Audit
from fedchain.data import formats
from fedchain.data.examples import Examples
from fedchain.federation.coordinator.inheritance import find_earlier
from fedchain.federation.hospital.acceptance import read_for
from fedchain.federation.hospital.client import serve_task
from fedchain.federation.hospital.diary import Diary
from fedchain.federation.hospital.volume import open_record
from fedchain.federation.messages import Offer, Seat
from fedchain.federation.records import open_records
from fedchain.identity.authority import Authority
from fedchain.identity.credentials import Credentials, Identity
from fedchain.identity.invitation import Invitation
from fedchain.learning.network import Network, Scorer
from fedchain.local.budgets import budget_rows
from fedchain.premises.membership import Membership
from tests import released, samples
from tests.federation import Federation, in_a_loop, running

FINISHED = ("sealed", "plain", "continued")
PRIVATE = {"budget": {"epsilon": 10, "delta": 1e-5, "unit": "Patient"}, "oneRecordPerPatient": True}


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


@pytest.mark.slow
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


def upgraded(folder, **options):
    """The hub that was stopped there, and its hospitals a and b."""
    about = json.loads((folder / "hub.json").read_text())

    class Upgraded(Federation):
        def __init__(self, *arguments, **options):
            super().__init__(*arguments, **options)
            self.uid = self.home = about["uid"]
            self.seats = {"c": Seat(membership=about["membership"], is_remote=True)}
            self.authority = Authority(Credentials(*map(str.encode, about["authority"])))
            self.edit()

    return running(folder, kind=Upgraded, dataset=PRIVATE, **about["spec"], **options)


@in_a_loop
async def test_a_remote_hospital_goes_on_with_its_key_its_approval_and_its_record(tmp_path, command):
    released.unpack(tmp_path)
    folder = tmp_path / "premises"
    about, own = json.loads((folder / "hub.json").read_text()), Membership(folder / "own")
    assert Invitation.parse(about["invitation"]).credentials.authority == own.credentials().authority

    async with upgraded(folder) as federation:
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


@pytest.mark.parametrize(("file", "check"), [(bundle.HISTORY_FILE, "seal"), (bundle.RESULT_FILE, "result")])
def test_a_newer_bundle_cannot_pass_for_version_1(runs, command, file, check):
    assert command("run", "continued.yaml", "--out", "continued", "--state", "state")[0] == 0
    content = json.loads((path := runs / "continued" / file).read_text())
    path.write_text(json.dumps({key: content[key] for key in content.keys() - {"testedOn"}} | {"version": 1}))
    assert check in failures(runs / "continued")


def test_a_score_that_was_called_held_out_and_was_not_is_no_longer(runs, command):
    _, output, _ = command("run", "continued.yaml", "--out", "continued", "--state", "state")
    assert "On patients whom the earlier task trained on" in output
    assert "held-out" not in output + (runs / "continued/report.html").read_text()


@in_a_loop
async def test_a_hospital_that_is_new_to_a_task_refuses_a_key_that_its_publisher_holds(tmp_path):
    released.unpack(tmp_path)
    async with upgraded(tmp_path / "premises") as federation:
        await federation.stop("b")
        with closing(open_record(tmp_path / "premises/state/b")) as database:
            database.execute("UPDATE accounts SET account = json_set(account, '$.version', 2)")
        await federation.start("b")
        await federation.until(lambda progress: "b declined: FedChain 0.1 gave this task's key" in progress.declined)


@in_a_loop
async def test_the_names_in_an_earlier_model_are_not_carried_on(runs):
    async with open_records(runs / "continued/records", runs / "continued/records") as records:
        card = (await find_earlier("continued", records.ledger, records.store)).checkpoint.card
    assert b"validationx7" in (runs / "continued" / bundle.MODEL_FILE).read_bytes()
    assert "validationx" not in card.model_dump_json()
    assert list(card.vocabulary["surname"].values()) == [-1] * 100
    assert Network(card).probabilities(formats.read_inputs(runs / "test.csv", card.data).inputs).shape == (200, 2)


def test_export_says_which_columns_of_a_version_1_model_hold_the_validation_set_s_values(runs, command):
    status, _, errors = command("export", "continued")
    assert status == 0
    assert "every value that the validation set had in 'surname'" in errors


@pytest.fixture
def ecg(tmp_path):
    with tarfile.open(released.FIXTURES / "ecg.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    return tmp_path


@pytest.mark.parametrize("name", ["test", "unmarked", "framed"])
def test_an_ecg_model_predicts_the_same(ecg, command, name):
    texts = command("predict", ecg / "run", ecg / name)[1], (ecg / f"{name}.predictions").read_text()
    now, then = (np.array(list(csv.reader(each.splitlines()))) for each in texts)
    assert now[:, :3].tolist() == then[:, :3].tolist()
    np.testing.assert_allclose(now[1:, 3:].astype(float), then[1:, 3:].astype(float), atol=2e-6)


@in_a_loop
async def test_an_ecg_task_reads_and_scores_the_examples_that_it_began_with(ecg):
    async with open_records(ecg / "run/records", ecg / "run/records") as records:
        task = await find_task(records.ledger, "beats")
        stored = Examples.unpack(records.store.get(task.test_set).read())
    offer, (dataset,) = (
        Offer.model_validate_json(task.terms),
        load([ecg / "fedchain.yaml"]).hospitalclients["a"].spec.datasets,
    )
    examples = read_for(offer, dataset, ecg / "test", discreet=False)
    assert "beatForm" not in offer.model_dump_json() + examples.schema.model_dump_json()
    np.testing.assert_allclose(examples.inputs, stored.inputs, atol=1e-6)
    model = Checkpoint.from_export(content := (ecg / "run" / bundle.MODEL_FILE).read_bytes(), "")
    assert model.export() == content
    assert np.trace(Scorer(model.card, stored).score(model.weights).confusion) == len(stored)


@pytest.mark.slow
def test_a_task_starts_from_an_ecg_model(ecg):
    text = (ecg / "fedchain.yaml").read_text().replace("name: beats", "name: later")
    (ecg / "later.yaml").write_text(text.replace("name: ecg", "name: ecg\n    startFrom: beats"))
    completed = samples.fedchain("run", "later.yaml", "--out", "later", "--state", "state", "--earlier=run", cwd=ecg)
    assert completed.returncode == 0, completed.stderr
    assert json.loads((ecg / "later" / bundle.RESULT_FILE).read_text())["test"]["accuracy"] == 1
    card = Checkpoint.from_export((ecg / "later" / bundle.MODEL_FILE).read_bytes(), "").card
    assert (card.model.start_from, card.data.beat_form) == ("beats", "Centred")
