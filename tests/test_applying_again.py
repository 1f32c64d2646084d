"""A task whose name and spec have finished shows that result, and spends and pays nothing."""

import json

import pytest

from fedchain.api.manifests import load
from fedchain.api.task import TaskSpec
from fedchain.audit import sameness
from fedchain.federation.messages import Declaration, Offer
from fedchain.federation.records import open_records
from fedchain_chaincode.queries import ListTasks
from tests import samples
from tests.federation import ZONES, in_a_loop, running
from tests.records import task_record
from tests.visit import budget


def spec(**fields):
    return TaskSpec(**samples.task(**fields)["spec"])


@in_a_loop
async def test_the_same_manifest_shows_the_result_and_another_attempt_trains(folder):
    options = {"rounds": 2, "rewards": {"pool": 900}}
    async with running(folder, dataset=budget(), **options) as federation:
        await federation.finished()
        first, uid = federation.progress, federation.uid
        await federation.follow_with(ZONES, **options)
        shown = await federation.until(lambda progress: progress.phase == "Succeeded")
        assert (shown.result_of, shown.test, shown.checkpoint) == (uid, first.test, first.checkpoint)
        assert "spec.attempt" in shown.message
        for name in (*ZONES, "publisher"):
            await federation.parts[name]
        async with open_records(**federation.records()) as records:
            assert [each.uid for each in await records.ledger.all(ListTasks())] == [uid]

        await federation.follow_with(ZONES, attempt=2, **options)
        result, _ = await federation.finished()
        assert (result.uid, federation.progress.result_of) == (federation.uid, None)


@in_a_loop
async def test_a_task_that_is_edited_into_a_finished_one_shows_it_and_a_cancelled_one_runs_again(folder):
    async with running(folder, rounds=1) as federation:
        await federation.finished()
        uid = federation.uid
        await federation.follow_with(ZONES, start=False, rounds=2)
        await federation.until(lambda progress: progress.needs_evaluation)
        federation.edit(rounds=1)
        assert (await federation.until(lambda progress: progress.phase == "Succeeded")).result_of == uid

        for _ in range(2):
            await federation.follow_with(ZONES, rounds=5000, privacy={"enabled": False})
            assert not (await federation.until(lambda progress: progress.round >= 1)).result_of
            federation.director.declare(Declaration(zones=federation.zones))


def recorded(then, version, **edits):
    """As a release would have recorded it whose defaults were those in `edits`."""
    terms = json.loads(Offer.of("uid", "study", then, 3, None).model_dump_json())
    for path, value in edits.items():
        *parents, name = path.split(".")
        part = terms["spec"]
        for parent in parents:
            part = part[parent]
        part.pop(name) if value == "absent" else part.update({name: value})
    return task_record(terms=json.dumps(terms), defaulted=sameness.defaulted(then) if version == 2 else None)


@pytest.mark.parametrize(
    "defaults",
    [{"encryption.scheme": "CKKS"}, {"fraction": "absent"}, {"screening": "absent"}, {"seed": None}],
    ids=["changed", "new", "new part", "was unset"],
)
def test_a_default_that_a_release_changes_is_no_change(defaults):
    assert sameness.spec_changes(recorded(spec(), 2, **defaults), spec()) == []


def test_version_1_is_compared_with_the_defaults_that_it_had(monkeypatch):
    task = recorded(spec(), 1, **{"encryption.scheme": "CKKS"})
    assert sameness.spec_changes(task, spec()) == ["spec.encryption.scheme has changed from 'CKKS' to 'BFV'"]
    monkeypatch.setitem(sameness.VERSION_1_DEFAULTS, "encryption.scheme", "CKKS")
    assert sameness.spec_changes(task, spec()) == []


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize(
    "fields",
    [{"privacy": {"epsilon": 2}}, {"attempt": 2}, {"rewards": {"pool": 0}}, {"asynchronous": {}}, {"evaluation": None}],
)
def test_what_the_author_changes_is_a_change_either_way(version, fields):
    assert sameness.spec_changes(recorded(spec(), version), spec(**fields))
    assert sameness.spec_changes(recorded(spec(**fields), version), spec())
    assert not sameness.spec_changes(recorded(spec(**fields), version), spec(**fields, suspend=True))


@in_a_loop
async def test_a_task_that_release_0_1_finished_is_found(runs):
    applied = load([runs / "plain.yaml"]).choose_task(None).spec
    async with open_records(runs / "plain/records", runs / "plain/records") as records:
        assert await sameness.finished_run(records.ledger, "plain", applied)
        assert not await sameness.finished_run(records.ledger, "other", applied)


def test_labels_with_dots_are_compared_as_they_are():
    def selecting(region):
        return spec(hospitalSelector={"matchLabels": {"app": "x", "app.kubernetes.io/region": region}})

    assert sameness.spec_changes(recorded(selecting("north"), 2), selecting("north")) == []
    assert sameness.spec_changes(recorded(selecting("north"), 2), selecting("south"))
