"""An answer says whose it is, and a file that is unlike the training data is not answered in silence."""

import csv
import io

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from fedchain.aggregation.checkpoint import Card, Checkpoint
from fedchain.api.manifests import load
from fedchain.api.source import Source
from fedchain.api.task import TaskSpec
from fedchain.data import formats
from fedchain.data.cache import Cache
from fedchain.data.examples import Examples
from fedchain.data.ranges import Comparison, ranges_of
from fedchain.learning.beginning import begin
from fedchain.learning.table_features import TableFeatures
from tests import samples


def patients(rows=200):
    random = np.random.default_rng(0)
    is_ill = random.random(rows) < 0.4
    return pd.DataFrame(
        {
            "who": [f"{each:04d}" for each in range(rows)],
            "age": random.integers(30, 85, rows),
            "sex": random.choice(["F", "M"], rows),
            "glucose": np.where(is_ill, random.normal(180, 35, rows), random.normal(95, 12, rows)).round(),
            "outcome": np.where(is_ill, "ill", "well"),
        }
    )


def first_checkpoint(validation):
    return begin(
        TaskSpec(**samples.task()["spec"]), validation.schema, {"validation": validation}, None, Cache()
    ).checkpoint


def save_model(folder, validation):
    """With weights that tell every input apart."""
    card = first_checkpoint(validation).card
    weights = np.random.default_rng(0).normal(0, 0.3, card.size).astype(np.float32)
    (folder / "model.safetensors").write_bytes(Checkpoint(card, weights).export())


@pytest.fixture
def predict(tmp_path, command):
    patients().to_csv(path := tmp_path / "validation.csv", index=False)
    save_model(tmp_path, formats.read_evaluation_set(path, Source(**samples.table("x"), patient="who")))

    def run(table, *options):
        (tmp_path / "new.csv").write_text(table if isinstance(table, str) else table.to_csv(index=False))
        status, output, errors = command("predict", tmp_path, tmp_path / "new.csv", *options)
        return None if status else list(csv.DictReader(io.StringIO(output))), errors

    return run


def test_every_line_is_answered_or_named(predict):
    content = (
        'Ward 4\nWho,note,age,sex,glucose,prediction\n007,"two\nlines",70,M,180,x\n,,,,,\n\n008,,-,NA,n.d.,x\n'
        "009,=1+1,40,F,88,x\nMean,,55,,134,\n(3 rows)\n"
    )
    answers, errors = predict(content, "--keep", "note", "--keep", "prediction")
    assert list(answers[0]) == ["line", "Who", "note", "prediction (input)", "prediction", "p(ill)", "p(well)", "flags"]
    assert [(each["line"], each["Who"], each["note"]) for each in answers] == [
        ("3", "007", "two\nlines"),
        ("8", "009", "'=1+1"),
    ]
    assert all(each in errors for each in ("(empty): 2 rows, lines 5-6", "uses): 1 row, line 7", "2 rows, lines 9-10"))
    clean, _ = predict("glucose,sex,age,MRN\n180,M,70,a\n88,F,40,b\n")
    assert [each["p(ill)"] for each in answers] == [each["p(ill)"] for each in clean]
    assert [(each["MRN"], each["flags"]) for each in clean] == [("a", ""), ("b", "")]
    assert "no header row has the column 'bed'" in predict(content, "--keep", "bed")[1]


@pytest.mark.parametrize(
    ("change", "fault"),
    [
        ({"glucose": lambda table: (table.glucose / 18).round(1)}, "glucose is outside"),
        ({"glucose": lambda table: table.glucose * 10}, "glucose is outside"),
        ({"glucose": None}, "glucose is missing"),
        ({"sex": lambda table: table.sex.map({"F": "female", "M": "male"})}, "sex is not among"),
    ],
    ids=["mmol/L", "mg/L", "empty", "other words"],
)
def test_a_few_strange_rows_are_flagged_and_twenty_refused(predict, change, fault):
    strange, (column,) = patients().assign(**change), change
    answers, _ = predict(strange[:19])
    assert [each["flags"].startswith(fault) for each in answers] == [True] * 19
    answers, errors = predict(strange[:20])
    assert answers is None
    assert f"column {column!r}" in errors
    assert len(predict(strange[:20], "--accept", column)[0]) == 20
    answers, _ = predict(pd.concat([strange[:25], patients()]))
    assert [bool(each["flags"]) for each in answers] == [True] * 25 + [False] * 200


DRAWS = {
    "normal": lambda random, count: random.normal(140, 3, count),
    "skewed": lambda random, count: random.lognormal(1, 1, count),
    "signed": lambda random, count: random.normal(0, 1e-3, count),
    "binary": lambda random, count: random.random(count) < 0.2,
    "mostly zero": lambda random, count: random.gamma(4, 30, count) * (random.random(count) < 0.4),
}


@given(st.sampled_from(list(DRAWS)), st.integers(0, 99), st.integers(100, 1000))
def test_ordinary_rows_are_seldom_flagged_and_wild_ones_do_not_widen_the_range(kind, seed, count):
    random = np.random.default_rng(seed)
    validation, new = (Examples.of(DRAWS[kind](random, size)[:, None]) for size in (count, 1000))
    validation.inputs[:2] = [[99_999], [np.nan]]
    ranges = ranges_of(validation)
    assert (ranges["x0"].high or 0) < 2000
    assert (Comparison(new, ranges, {}).flags() != "").mean() < 0.1


def test_another_coding_is_refused_and_little_of_what_is_often_none_is_not_flagged():
    random = np.random.default_rng(0)
    sexes, amounts = random.integers(2, size=200), random.uniform(0.8, 4, 200) * (random.random(200) < 0.5)
    ranges = ranges_of(Examples.of(np.c_[sexes, amounts]))
    comparison = Comparison(Examples.of(np.c_[sexes + 1, np.full(200, 0.1)]), ranges, {})
    assert comparison.faults().startswith("column 'x0' is neither 0 nor 1")
    assert set(comparison.flags()) == {"", "x0 is neither 0 nor 1"}


def test_a_range_holds_no_value_of_one_patient():
    values = np.random.default_rng(0).normal(100, 15, (60, 1)).round()
    bounds = ranges_of(Examples.of(values))["x0"]
    assert bounds.low < values.min()
    assert bounds.high > values.max()
    assert ranges_of(Examples.of(values[:9]))["x0"].high is None
    who = [*range(60), *[60] * 5]
    oldest = [ranges_of(Examples.of(np.r_[values, [[age]] * 5], patients=who))["x0"] for age in (170, 190)]
    assert oldest[0] == oldest[1]


def test_a_model_keeps_the_rules_that_split_was_given(tmp_path, command):
    table = patients().assign(
        glucose=lambda table: table.glucose.mask(table.index % 7 == 0, 0).mask(table.index % 11 == 0, 999),
        dose=[f"{each % 9},5 µg" for each in range(200)],
        density=[f"1,0{each % 30:02d}" for each in range(200)],
        seen=[f"{1 + each % 28}.3.2026" for each in range(200)],
        site=["Genève", "Zürich"] * 100,
        bed=3,
    )
    table.to_csv(path := tmp_path / "all.csv", sep=";", index=False, header=False, encoding="cp1252")
    rules = {"columns": list(table), "encoding": "cp1252", "decimal": ",", "patient": "who", "ignore": ["bed"]}
    rules |= {"include": ["seen"], "missing": {"glucose": ["0", "999"]}}
    options = f"--columns={','.join(table)} --encoding=cp1252 --decimal=, --patient=who --ignore=bed --include=seen"
    options += " --missing=glucose=0 --missing=glucose=999 --format=Table --label=outcome"
    assert command("data", "split", path, *options.split(), "--out", tmp_path / "trial")[0] == 0
    manifests = load([tmp_path / "trial"])
    source = (task := manifests.trainingtasks["table"]).spec.evaluation.validation
    validation = formats.read_evaluation_set(manifests.locate(task, source), source)
    whole = formats.read(path, Source(**samples.table("x"), **rules))
    assert set(map(bytes, validation.inputs)) < set(map(bytes, whole.inputs))
    np.testing.assert_array_equal(
        formats.read_inputs(path, first_checkpoint(validation).card.data).inputs, whole.inputs
    )
    save_model(tmp_path, validation)
    answers = command("predict", tmp_path, path)[1]
    assert answers.splitlines()[1].startswith("1,0000,")
    assert command("predict", tmp_path, path, "--missing=age=-1")[1] == answers


def features(validation, rows):
    card = first_checkpoint(Examples.of(validation, np.resize(["a", "b"], len(validation)).tolist())).card
    return TableFeatures(card)(torch.tensor(rows, dtype=torch.float32)).numpy()


@pytest.mark.parametrize("kind", DRAWS)
def test_one_wild_value_hardly_moves_the_scaling(kind):
    clean = DRAWS[kind](np.random.default_rng(0), 100)[:, None]
    np.testing.assert_allclose(features(np.r_[clean, [[99_999]]], clean), features(clean, clean), atol=0.01)


@pytest.mark.parametrize("known", [0, 2])
def test_a_column_that_the_validation_set_lacks_still_tells_values_apart(known):
    validation = np.c_[np.arange(50), np.r_[[120.0, 130][:known], [np.nan] * (50 - known)]]
    low, high = features(validation, [[25, 90], [25, 200]])
    assert np.linalg.norm(low - high) > 1
    assert max(np.abs(low[-9:])) <= 1


def test_memory_is_linear_in_columns_of_categories():
    def held(count):
        names = [f"snp{each}" for each in range(count)]
        data = {"format": "Table", "columns": names, "categories": names, "classes": ["a", "b"]}
        vocabulary = {name: {"AA": 3e31, "AB": 4e31} for name in names}
        card = Card(model={"name": "linear"}, data=data, vocabulary=vocabulary)
        with torch.profiler.profile(profile_memory=True) as profile:
            TableFeatures(card)(torch.full((2, count), 3e31))
        return max(each.cpu_memory_usage for each in profile.events())

    assert held(2000) < 5 * held(500)
