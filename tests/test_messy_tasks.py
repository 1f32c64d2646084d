"""Whole tasks on tables as hospitals export them."""

import numpy as np
import pandas as pd
from hypothesis import given
from hypothesis import strategies as st

from fedchain.aggregation.checkpoint import Checkpoint
from fedchain.data.examples import Examples
from fedchain.data.overlap import Overlap
from fedchain.federation.hospital.notices import notice_file
from tests.federation import in_a_loop, running

PRIVATE = {"budget": {"epsilon": 3, "delta": 1e-4, "unit": "Patient"}, "oneRecordPerPatient": True}


def edit(path, change):
    change(pd.read_csv(path)).to_csv(path, index=False)


@in_a_loop
async def test_only_the_hospital_learns_of_its_unlabelled_rows_and_of_those_in_the_test_set(folder):
    size = len(pd.read_csv(folder / "b.csv"))
    edit(folder / "b.csv", lambda table: pd.concat([table, table[:30].assign(outcome="")]))
    edit(folder / "test.csv", lambda table: pd.concat([table, pd.read_csv(folder / "b.csv")[:7]]))
    edit(folder / "c.csv", lambda table: table.assign(pressure=table.pressure + 100))
    dataset = PRIVATE | {"missing": {"pulse": ["777", "999"]}}
    async with running(folder, dataset=dataset, rounds=1, attended=False) as federation:
        result, model = await federation.finished()
        at_the_hub = b"".join((await federation.files()).values()) + federation.progress.model_dump_json().encode()
    notices = {name: notice_file(folder / "state" / name, federation.uid) for name in "abc"}
    assert [name for name, file in notices.items() if file.exists()] == ["b", "c"]
    assert "unlike the validation set: column 'pressure' is outside" in notices["c"].read_text()
    assert b"unlike" not in at_the_hub
    assert notices["b"].read_text().startswith("7 of the patients in the test set")
    assert b"seem to be" not in at_the_hub
    assert result.hospitals["b"].examples == size + 30
    assert Checkpoint.from_export(model, "").card.data.reading.missing == dataset["missing"]


@in_a_loop
async def test_classes_that_differ_only_in_case_and_a_hospital_in_another_unit(folder):
    def genotypes(table):
        return table.assign(
            outcome=np.where(table.outcome == "ill", "AA", "Aa"), pulse=table.pulse.map("{} bpm".format)
        )

    for name in ("a", "b", "c", "validation", "test"):
        edit(folder / f"{name}.csv", genotypes)
    async with running(folder, classes=["AA", "Aa"]) as federation:
        result, model = await federation.finished()
    assert min(result.test.recall.values()) > 0.7
    assert Checkpoint.from_export(model, "").card.data.units == {"pulse": "bpm"}
    edit(folder / "c.csv", lambda table: table.assign(pulse=table.pulse.str.replace("bpm", "Hz")))
    async with running(folder, classes=["AA", "Aa"]) as federation:
        progress = await federation.until(lambda progress: progress.declined)
    assert "c declined: column 'pulse' must be in bpm" in progress.declined


@given(st.integers(0, 99), st.sampled_from([2, 5, 30, 10**6]), st.integers(50, 2000))
def test_rows_that_are_equal_by_chance_are_no_overlap(seed, levels, count):
    random = np.random.default_rng(seed)
    own, strangers = (Examples.of(random.integers(levels, size=(rows, 4)), ["a"] * rows) for rows in (count, 200))
    assert Overlap.of(own, strangers).rows <= 2
    if levels > 5:
        copied = Examples.of(np.r_[own.inputs[:40, ::-1], strangers.inputs], columns=["x3", "x2", "x1", "x0"])
        assert Overlap.of(own, copied).rows >= 40


def test_a_patient_is_known_by_name_although_no_row_is_the_same():
    own = Examples.of(np.eye(3), list("aaa"), ["P1", "P2", "P2"])
    assert Overlap.of(own, Examples.of(2 * np.eye(3), list("aaa"), ["p2", "p2", "P3"])) == Overlap(0, 1, [])
