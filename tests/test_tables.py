import gzip

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fedchain.api.source import Source
from fedchain.data import formats
from fedchain.data.schema import Schema
from fedchain.errors import DataError

CLEAN = "age,weight,outcome\n61,70.5,ill\n45,82.25,well\n58,64.0,ill\n"
VALUES = [[61, 70.5], [45, 82.25], [58, 64]]


def read(folder, content, name="data.csv", data_format="Table", **options):
    path = folder / name
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    label = {"label": "outcome"} if data_format == "Table" else {}
    return formats.read(path, Source(format=data_format, path=name, **label, **options))


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace("70.5", '"70,5"').replace("82.25", '"82,25"').replace("64.0", "64"),
        "Ward 4, export\n\nOutcome,,\n" + CLEAN.replace("well\n", "well\n\n,,\n  \n"),
        CLEAN.replace("outcome", " OUTCOME").replace("0,ill", "0, Ill "),
        "outcome,Weight,AGE\nill,70.5,61\nwell,82.25,45\nill,64,58",
    ],
)
def test_a_table_reads_the_same_however_it_is_saved(tmp_path, content):
    examples = read(tmp_path, content).conformed(
        Schema(format="Table", columns=["age", "weight"], classes=["well", "ill"])
    )
    assert (examples.inputs.tolist(), examples.labels.tolist()) == (VALUES, [1, 0, 1])


@pytest.mark.parametrize("number", ["1,234.5", "1.234,5", "1 234,5", "1\u00a0234.5", "1'234.5", "１２３４．５"])
def test_thousands_marks_that_cannot_be_decimals(tmp_path, number):
    assert read(tmp_path, f"x;outcome\n{number};ill\n7;well\n").inputs.tolist() == [[1234.5], [7]]


def test_spellings_of_one_label_are_one_class(tmp_path):
    spellings = ["bénin", "bénin", "be\u0301nin", "BÉNIN.", "ｂéｎｉｎ"]
    assert read(tmp_path, "x,outcome\n" + "".join(f"1,{each}\n" for each in spellings)).schema.classes == ["bénin"]


def test_gzip(tmp_path):
    packed = gzip.compress(CLEAN.encode())
    assert read(tmp_path, packed, "data.csv.gz").inputs.tolist() == VALUES
    with pytest.raises(DataError, match="truncated"):
        read(tmp_path, packed[:-10], "data.csv.gz")


@given(
    st.lists(st.lists(st.floats(-1e6, 1e6, width=32), min_size=2, max_size=2), min_size=1, max_size=8),
    st.sampled_from([(",", "."), (";", ","), ("\t", "."), ("|", ",")]),
)
def test_numbers_survive_any_separator(tmp_path_factory, rows, marks):
    separator, decimal = marks
    lines = [
        ["x", "y", "outcome"],
        *([*(f"{value:.9e}".replace(".", decimal) for value in row), "ill"] for row in rows),
    ]
    examples = read(tmp_path_factory.mktemp("table"), "\n".join(map(separator.join, lines)))
    assert examples.inputs.tolist() == rows


@pytest.mark.parametrize(
    ("content", "cause", "detail"),
    [
        (CLEAN.replace("82.25", "NaN"), "column 'weight' holds NaN", "line 3: 'NaN'"),
        (CLEAN.replace("82.25", "inf"), "column 'weight' holds NaN, infinity", "line 3"),
        (CLEAN.replace("82.25", "1e300"), "column 'weight' holds", "line 3"),
        (CLEAN.replace("82.25", "heavy"), "or text", "line 3: 'heavy'"),
        ("Title\n\n" + CLEAN.replace("82.25", ""), "column 'weight' has an empty cell", "line 5"),
        (CLEAN + "77", "cut short", "line 5"),
        (CLEAN + "77,80", "column 'outcome' has a missing value", "line 5"),
        (CLEAN + "77,80,ill,5\n", "too many cells", "line 5"),
        (CLEAN.replace("70.5", "70,5"), "too many cells", ""),
        (CLEAN + '77,80,"ill\n', "unclosed quote", ""),
        ("x;outcome\n1,234;ill\n2,500;well\n", "decimals or thousands", "line 2"),
        ("x;y;outcome\n1,5;1.200;ill\n", "mixes decimal points", "line 2"),
        (CLEAN.replace("outcome", "result"), "no header row has the column 'outcome'", ""),
        (CLEAN.replace("weight", "Age"), "two columns have the same name", "'age'"),
        (CLEAN.replace("age", ""), "column 1 has no name", ""),
        ("61,70.5,outcome\n45,82.25,well\n", "names, not numbers", "line 1"),
        (CLEAN.replace("outcome", "result").replace("well", "outcome"), "names, not numbers", "line 3"),
        ("heavy,outcome\n77,outcome\n", "a value in its own column", ""),
        ("age,outcome\n", "no rows", ""),
        ("", "no header row", ""),
        (CLEAN.encode("utf-16"), "not UTF-8", ""),
    ],
)
def test_bad_tables_name_the_cause_and_keep_records_out_of_it(tmp_path, content, cause, detail):
    with pytest.raises(DataError) as refusal:
        read(tmp_path, content)
    assert cause in refusal.value.cause
    assert detail in refusal.value.detail
    assert not any(secret in refusal.value.cause for secret in ("line", "heavy", "61", "70", "77"))


def test_patients_and_ignored_columns_are_no_inputs(tmp_path):
    content = "id,who,x,outcome\nA1,p7,1,1\nA2,q,2,0\nA3,P7 ,3,1.0\n"
    examples = read(tmp_path, content, patient="who", ignore=["ID"])
    assert (examples.schema.columns, examples.schema.classes) == (["x"], ["0", "1"])
    assert (examples.records.tolist(), examples.labels.tolist(), examples.patients) == ([0, 1, 0], [1, 0, 1], 2)


def test_a_label_outside_the_tasks_classes_is_not_repeated_to_the_hub(tmp_path):
    with pytest.raises(DataError) as refusal:
        read(tmp_path, CLEAN.replace("well", "rare disease")).with_classes(["ill", "well"])
    assert "rare disease" in refusal.value.detail
    assert "rare disease" not in refusal.value.cause


def test_prediction_needs_only_the_models_columns(tmp_path):
    (tmp_path / "new.csv").write_text("note,weight,age\nhello,70.5,61\n")
    schema = Schema(format="Table", columns=["age", "weight"], classes=["ill", "well"])
    assert formats.read_inputs(tmp_path / "new.csv", schema).inputs.tolist() == VALUES[:1]


BEATS = np.random.default_rng(0).integers(0, 9, (3, 187)) / 8
ROWS = "".join(
    ",".join([*map(str, beat), label]) + "\n" for beat, label in zip(BEATS, ["0.0", "4.0e+00", "2"], strict=True)
)


@pytest.mark.parametrize(
    "content",
    [
        ROWS,
        "Beats, ward 4\n\n" + ROWS + "\n",
        ROWS.replace(",", ";").replace(".", ","),
        ",".join(map(str, range(188))) + "\n" + ROWS,
        ",".join(f"s{each}" for each in range(188)) + "\n" + ROWS,
    ],
    ids=["clean", "title", "decimal commas", "numbered header", "named header"],
)
def test_heartbeats(tmp_path, content):
    examples = read(tmp_path, content, data_format="Heartbeats")
    assert (examples.inputs.tolist(), examples.labels.tolist()) == (BEATS.tolist(), [0, 4, 2])


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (ROWS[:-400], "cut short"),
        (ROWS[400:], "187 samples"),
        (ROWS.replace("4.0e+00", "5"), "class from 0 to 4"),
        (CLEAN, "187 samples"),
    ],
    ids=range(4),
)
def test_bad_heartbeats(tmp_path, content, cause):
    with pytest.raises(DataError, match=cause):
        read(tmp_path, content, data_format="Heartbeats")


def test_the_published_heartbeats(shared):
    path = shared("kaggle-heartbeat") / "mitbih_train_sample.csv"
    examples, plain = formats.read(path, Source(format="Heartbeats", path="x")), np.loadtxt(path, delimiter=",")
    np.testing.assert_allclose(np.column_stack([examples.inputs, examples.labels]), plain, rtol=1e-6)
