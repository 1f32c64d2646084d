"""A patient who is called held out has not been trained on, by this task or by any that its model comes from."""

from contextlib import closing

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fedchain.api.task import TaskSpec
from fedchain.cli.summary import summary
from fedchain.data import formats
from fedchain.data.cache import Cache
from fedchain.data.examples import Examples
from fedchain.errors import FedChainError
from fedchain.federation.hospital.acceptance import as_offered
from fedchain.federation.hospital.holdout import HoldOut
from tests import samples
from tests.federation import PLAIN, ZONES, in_a_loop, running
from tests.visit import Visit, budget, dataset, first_round

UNSCORED = {"evaluation": None, "classes": ["ill", "well"]}
SPEC = TaskSpec(**samples.task(**UNSCORED)["spec"])


def sides(state, examples, terms=None, spec=SPEC):
    hold_out = HoldOut.of(spec, dataset(budget() if terms is None else terms), examples, state)
    return hold_out.draws < hold_out.share


@settings(max_examples=15)
@given(st.integers(0, 2**32), st.booleans())
def test_a_side_does_not_depend_on_the_other_patients_or_the_order(tmp_path_factory, seed, is_named):
    state, random = tmp_path_factory.mktemp("state"), np.random.default_rng(seed)
    inputs, labels, patients = (
        random.random((600, 3)),
        random.choice(["ill", "well"], 600),
        random.integers(300, size=600),
    )
    kept = random.permutation(600)[:400]
    whole = Examples.of(inputs, labels, [f"p{each}" for each in patients] if is_named else None, "xyz")
    part = Examples.of(
        inputs[kept, ::-1], labels[kept], [f" P{each}" for each in patients[kept]] if is_named else None, "zyx"
    )
    held_out = sides(state, whole)
    assert (sides(state, part) == held_out[kept]).all()
    assert 0 < held_out.mean() < 0.25
    assert not is_named or not set(patients[held_out]) & set(patients[~held_out])


def test_the_share_is_the_dataset_s_and_the_draw_is_the_hospital_s_secret(tmp_path):
    alike = Examples.of(np.zeros((20_000, 1)), ["ill"] * 20_000)
    tenth, scored_elsewhere = sides(tmp_path / "a", alike), TaskSpec(**samples.task()["spec"])
    assert tenth.mean() == pytest.approx(0.1, abs=0.015)
    assert sides(tmp_path / "a", alike, budget(heldOut=0.3))[tenth].all()
    assert (sides(tmp_path / "a", alike, spec=scored_elsewhere) == tenth).all()
    assert sides(tmp_path / "b", alike)[tenth].mean() < 0.2
    assert (sides(tmp_path / "a", alike, {}) == sides(tmp_path / "b", alike, {})).all()
    assert not sides(tmp_path / "a", alike, {}, scored_elsewhere).any()


@pytest.mark.parametrize("privacy", [{"unit": "Patient"}, {"unit": "Example"}, {"enabled": False}])
def test_all_of_a_patient_s_examples_stay_out_of_training_whatever_the_unit(tmp_path, privacy):
    lines = (f"{row % 150},{row},{('ill', 'well')[row % 2]}" for row in range(600))
    (tmp_path / "a.csv").write_text("\n".join(["who,pulse,outcome", *lines]))
    with closing(Visit(tmp_path, terms={"patient": "who"}, privacy=privacy, **UNSCORED)) as visit:
        sampling = visit.participant._sampling
        trained, _ = sampling.groups.rows(sampling.eligible)
        assert sorted(trained) == np.flatnonzero(visit.hold_out.draws >= 0.1).tolist()
        assert len(trained) == 4 * len(set(visit.examples.records[trained])) < 600


def test_a_patient_s_rows_stay_together_although_the_dataset_names_no_patient(tmp_path):
    lines = (f"{row % 150},{row},{('ill', 'well')[row % 2]}" for row in range(600))
    (path := tmp_path / "a.csv").write_text("\n".join(["patient_id,pulse,outcome", *lines]))
    examples = formats.read(path, dataset(budget()))
    held_out = sides(tmp_path, examples).reshape(4, 150)
    assert held_out.any()
    assert (held_out == held_out[0]).all()
    # The count of patients is released, so only the manifest may say who they are.
    assert examples.patients == 600


def test_a_side_does_not_depend_on_the_columns_that_a_task_leaves_out(tmp_path):
    lines = (f"ward{row % 7},{row},{('ill', 'well')[row % 2]}" for row in range(600))
    (path := tmp_path / "a.csv").write_text("\n".join(["seen,pulse,outcome", *lines]))
    private = dataset(budget())
    whole, part = (formats.read(path, private, formats.Needs(left_out=each)) for each in ([], ["seen"]))
    assert (sides(tmp_path, as_offered(part, private, path, Cache())) == sides(tmp_path, whole)).all()


def test_a_task_that_has_begun_keeps_its_split(tmp_path):
    first_round(tmp_path, terms=budget())
    with pytest.raises(FedChainError, match="changed since the task started"):
        Visit(tmp_path, terms=budget(heldOut=0.2))
    (tmp_path / "state/holdout.key").unlink()
    with pytest.raises(FedChainError, match="changed since the task started"):
        Visit(tmp_path, terms=budget())


def test_only_patients_that_the_whole_lineage_held_out_are_scored(tmp_path):
    def scored(uid, lineage, **terms):
        options = {"terms": budget(allowances={"withoutPrivacy": True}, **terms), "privacy": {"enabled": False}}
        with closing(Visit(tmp_path, uid, rows=2000, **options, **UNSCORED)) as visit:
            visit.train(1)
            score = visit.participant.score(visit.checkpoint, lineage)
        return score and np.sum(score)

    tenth = scored("one", {})
    assert scored("wide", {}, heldOut=0.4) > 3 * tenth
    assert scored("two", {"one": ["a"]}, heldOut=0.4) == tenth
    assert scored("unlisted", {"one": []}, heldOut=0.4) == tenth
    assert scored("newcomer", {"elsewhere": ["b"]}) == tenth
    assert scored("forgotten", {"lost": ["a"]}) is None
    assert scored("none", {}, heldOut=0) is None
    assert scored("after-none", {"two": ["a"], "none": ["a"]}) is None
    header, *rows = (tmp_path / "a.csv").read_text().splitlines()
    (tmp_path / "a.csv").write_text("\n".join([header, *reversed(rows)]))
    assert scored("sorted", {"one": ["a"]}) == tenth
    (tmp_path / "a.csv").write_text("\n".join([header, "0,0,0,ill", *rows]))
    assert scored("grown", {"one": ["a"]}) in (tenth, tenth + 1)
    (tmp_path / "a.csv").write_text("\n".join([header, "0,0,0,ill", *rows[1:]]))
    assert scored("edited", {"one": ["a"]}) is None


def test_patients_whose_numbers_have_changed_are_not_taken_for_the_earlier_ones(tmp_path):
    rows, everyone = np.random.default_rng(0).random((500, 2)), np.arange(500)

    def hold_out(inputs, patients):
        examples = Examples.of(inputs, ["ill"] * len(inputs), list(map(str, patients)))
        return HoldOut.of(SPEC, dataset(budget()), examples, tmp_path)

    (earlier := hold_out(rows[:400], everyone[:400])).keep_anchors()
    edited = rows + (everyone % 5 == 0)[:, None]
    assert hold_out(edited[30:], everyone[30:]).continues(earlier.split)
    assert not hold_out(np.delete(rows, 390, 0), everyone[:-1]).continues(earlier.split)
    assert not hold_out(rows, everyone + 1000).continues(earlier.split)
    assert not hold_out(rows + 1, everyone).continues(earlier.split)
    (tmp_path / "holdout.key").unlink()
    assert not hold_out(rows[:400], everyone[:400]).continues(earlier.split)


def test_files_that_name_no_patient_go_by_their_own_names(tmp_path):
    terms = budget(format="WFDB", label=None, heldOut=0.5)
    records = samples.write_records(tmp_path / "records", 6, 5)

    def by_record():
        examples = formats.read(records, dataset(terms))
        return dict(zip(examples.origin["record"], sides(tmp_path, examples, terms), strict=True))

    before = by_record()
    for file in records.glob("r0.*"):
        file.unlink()
    assert by_record() == {name: side for name, side in before.items() if name != "r0"}


@in_a_loop
async def test_coin_flips_are_not_learnt_by_going_on_from_an_earlier_task(folder):
    columns = [f"x{number}" for number in range(400)]
    for seed, name in enumerate([*ZONES, "test"]):
        samples.write_table(folder / f"{name}.csv", 200, seed, columns, classes=("heads", "tails"))
    common = {"privacy": {"enabled": False}, "encryption": PLAIN, "classes": ["heads", "tails"], "rounds": 10}

    async def going_on(federation):
        model = {"name": "linear", "startFrom": federation.uid}
        await federation.follow_with(ZONES, model=model, evaluation=None, seed=1, **common | {"rounds": 1})
        return (await federation.finished())[0]

    async with running(folder, dataset={"heldOut": 0.3}, evaluation=None, **common) as federation:
        first, _ = await federation.finished()
        second = await going_on(federation)
        assert (second.tested_on, second.test.examples) == ("HeldOut", first.test.examples)
        assert second.test.accuracy < 0.62

        await federation.follow_with(ZONES, evaluation={"test": samples.table("test.csv")}, **common | {"rounds": 1})
        await federation.finished()
        for _ in range(2):
            later = await going_on(federation)
            assert (later.phase, later.test, later.tested_on) == ("Succeeded", None, "Nothing")
    assert "There is no score" in summary(later, folder, True)
