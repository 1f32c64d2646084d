import gzip

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fedchain.api.source import Source
from fedchain.data import formats, rows, sheets
from fedchain.data.schema import Schema
from fedchain.errors import DataError

CLEAN = "age,weight,outcome\n61,70.5,ill\n45,82.25,well\n58,64.0,ill\n"
VALUES = [[61, 70.5], [45, 82.25], [58, 64]]


def read(folder, content, name="data.csv", data_format="Table", **options):
    path = folder / name
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    label = {"label": "outcome"} if data_format == "Table" else {}
    return formats.read(path, Source(format=data_format, path=name, **label, **options))


def in_blocks(patch, cells):
    patch.setattr(sheets, "_CELLS_AT_ONCE", cells)
    patch.setattr(sheets, "_LEAST_ROWS", 1)


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.replace(",", "   ").replace("\n", " \n  "),
        CLEAN + CLEAN.splitlines()[0].upper() + "\n",
        CLEAN.replace(",", "|").replace("outcome\n", "outcome\n---+---+---\n") + "(3 rows)\n",
        CLEAN + "Total (n=3),216.75,\nMean,72.25,\nStd Dev,9.2,\n,Average,\n",
        CLEAN + "\nTotal,216.75,\nExported by ward 4,,\n",
        CLEAN.replace("70.5", "70.5 kg").replace("82.25", "82.25KG").replace("61", "61 years"),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace("70.5", '"70,5"').replace("82.25", '"82,25"').replace("64.0", "64"),
        "Ward 4, export\n\nOutcome,,\n" + CLEAN.replace("well\n", "well\n\n,,\n  \n"),
        CLEAN.replace("outcome", " OUTCOME").replace("0,ill", "0, Ill "),
        '"Ward 4\nMay",,\n' + CLEAN.replace("weight", '"weight\n"'),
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


@pytest.mark.parametrize("mark", ",.")
def test_repeated_marks_and_a_true_minus(tmp_path, mark):
    content = "x\toutcome\n250_000\till\n1_250_000\till\n−1\till\n".replace("_", mark)
    assert read(tmp_path, content).inputs.tolist() == [[250_000], [1.25e6], [-1]]


def test_declared_categories_are_text(tmp_path):
    codes = ["1E50", "Inf", "250.1", "250.10", "123456789", "123456790", "3"]
    examples = read(tmp_path, "x,outcome\n" + "".join(f"{each},ill\n" for each in [*codes, "3.0"]), categories=["x"])
    assert list(examples.words["x"]) == sorted(codes)


@pytest.mark.parametrize(
    ("content", "options", "cause"),
    [
        ("63,1,a,9\n50,1,a\n", {"columns": ["x", "y", "outcome"]}, "does not have the 3 cells"),
        ("63,1\n50,1,a\n", {"columns": ["x", "y", "outcome"]}, "does not have the 3 cells"),
        ("id,x,outcome\n1.23457E+11,1,a\n", {"patient": "id"}, "has rounded column 'id'"),
    ],
)
def test_no_row_passes_for_a_title_and_no_patient_for_another(tmp_path, content, options, cause):
    with pytest.raises(DataError, match=cause):
        read(tmp_path, content, **options)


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
def test_numbers_survive_any_separator(tmp_path_factory, table, marks):
    separator, decimal = marks
    lines = [
        ["x", "y", "outcome"],
        *([*(f"{value:.9e}".replace(".", decimal) for value in row), "ill"] for row in table),
    ]
    examples = read(tmp_path_factory.mktemp("table"), "\n".join(map(separator.join, lines)))
    assert examples.inputs.tolist() == table


@pytest.mark.parametrize(
    ("content", "cause", "detail"),
    [
        (CLEAN.replace("82.25", "inf"), "column 'weight' holds infinity", "line 3"),
        (CLEAN.replace("82.25", "1e300"), "column 'weight' holds", "line 3"),
        ("Title\n\n" + CLEAN.replace("82.25", "heavy"), "column 'weight' mixes numbers with text", "line 5: 'heavy'"),
        (CLEAN + "77", "cut short", "line 5"),
        (CLEAN + "77,80", "cut short", "line 5"),
        ("outcome,a,b,c\nill,61,70,77\nill,61,77\nill,61,70,77\n", "cut short", "line 3"),
        ("outcome,a,b\nill,61,70\nill,61,70,\n", "too many cells", "line 3"),
        ('outcome,a,b\nill,"heavy,70\nill,x,70\nill,5 ft 3",77\n', "stray or unclosed quote", "line 2"),
        ('outcome,a,b\nill,61,"heavy\nill,70,5 ft 3"\n', "stray or unclosed quote", "line 2"),
        ('outcome,a,b\nill,x,61\nill,"heavy,70\nill,"x",77\n', "stray or unclosed quote", "line 3"),
        ('outcome,a,b,c\nill,"heavy, x,61,y\nill,"x",77,y\n', "stray or unclosed quote", "line 2"),
        ('outcome,a,b\nill,"heavy, x,y\nill,x,y\nill,3",y\n', "stray or unclosed quote", "line 2"),
        ("a,b,c,outcome\nF,x,y,ill\nF,ill\nF,x,y,ill\n", "cut short", "line 3"),
        ("x,outcome\n61,ill\n70,ill\n6 months,ill\n", "two units", "line 4"),
        ("x,outcome\n61,ill\n70,ill\n5.5 mmol/L,ill\n", "two units", "line 4"),
        ("x,outcome\n0,ill\n10³,ill\n", "mixes numbers with text", "line 3"),
        ("x,outcome\n<1 year,ill\n1 year,ill\n<5 years,ill\n>5 years,ill\n", "mixes numbers with text", ""),
        ("x,outcome\n61 mg,ill\n70 g,ill\n", "two units", "line 2: '61 mg'; line 3"),
        ("x,outcome\n61%,ill\n0.70,ill\n", "two units", "line 3"),
        ("x,outcome\n61 mg,ill\n70 mg,ill\nheavy,ill\n", "mixes numbers with text", "line 4"),
        ("x,outcome\n1,ill\n2,ill\n2b,ill\n", "mixes numbers with text", "line 4"),
        ("x;outcome\n1,5;ill\n2,5;ill\n1.5;ill\n", "mixes decimal points", "line 4"),
        ("x;y;outcome\n1,5;250,000;ill\n", "decimals or thousands", "line 2"),
        ("x;y;outcome\n1.5;250.000;ill\n", "decimals or thousands", "line 2"),
        ("x\ty\toutcome\n1,5\t250.000\till\n", "decimals or thousands", "line 2"),
        ("x\toutcome\n250.000\till\n980\till\n", "decimals or thousands", "line 2"),
        (CLEAN + "77,80,ill,5\n", "too many cells", "line 5"),
        (CLEAN.replace("70.5", "70,5"), "too many cells", ""),
        (CLEAN + '77,80,"ill\n', "unclosed quote", ""),
        ("x;outcome\n1,234;ill\n2,500;well\n", "decimals or thousands", "line 2"),
        ("x;y;outcome\n1,5;1.200;ill\n", "decimals or thousands", "line 2"),
        ("x;y;outcome\n1,5;250.000;ill\n", "decimals or thousands", "line 2"),
        ("x;outcome\n980;ill\n250.000;ill\n", "decimals or thousands", "line 3"),
        (CLEAN.replace("outcome", "result"), "no header row has the column 'outcome'", ""),
        (CLEAN.replace("weight", "Age"), "two columns have the same name", "'age'"),
        (CLEAN.replace("weight", ""), "column 2 has no name", ""),
        ("61,70.5,outcome\n45,82.25,well\n", "names, not numbers", "line 1"),
        (CLEAN.replace("outcome", "result").replace("well", "outcome"), "names, not numbers", "line 3"),
        ("heavy,outcome\n77,outcome\n", "a value in its own column", ""),
        ("age,outcome\n", "no rows", ""),
        ("", "no header row", ""),
        (CLEAN.encode("utf-16"), "or utf-16", ""),
        ("âge,outcome\n1,ill".encode("cp1252"), "set encoding (--encoding), such as cp1252", ""),
    ],
)
@pytest.mark.parametrize("cells_at_once", [1, 1 << 20])
def test_bad_tables_name_the_cause_and_keep_records_out_of_it(
    tmp_path, monkeypatch, content, cause, detail, cells_at_once
):
    in_blocks(monkeypatch, cells_at_once)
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


MIXED = pd.DataFrame(
    {"age": [61, None, 58], "sex": ["F", "M", None], "smokes": [True, False, True], "outcome": ["ill", "well", "ill"]}
)


def spelt(examples):
    words = {code: word.lower() for each in examples.words.values() for word, code in each.items()}
    return [[None if np.isnan(each) else words.get(each, each) for each in row] for row in examples.inputs[:].tolist()]


@pytest.mark.parametrize(
    ("name", "save", "options"),
    [
        ("t.csv", lambda path: MIXED.to_csv(path), {}),
        ("t.csv", lambda path: MIXED.to_csv(path, index=False, na_rep="N/A", sep=";", decimal=","), {}),
        ("t.csv", lambda path: MIXED.to_csv(path, index=False, na_rep="-9"), {"missing": {"*": "-9"}}),
        ("t.data", lambda path: MIXED.to_csv(path, index=False, header=False, na_rep="?"), {"columns": list(MIXED)}),
        ("t.csv", lambda path: MIXED.to_csv(path, index=False), {"columns": list(MIXED)}),
        ("T.XLSX", lambda path: MIXED.to_excel(path, index=False, startrow=3, startcol=1, engine="openpyxl"), {}),
        (
            "t.parquet",
            lambda path: MIXED.astype({"age": "Int64", "sex": "category"}).set_axis([5, 7, 8]).to_parquet(path),
            {},
        ),
    ],
    ids=["row numbers", "N/A", "a marker", "no header", "a header after all", "Excel", "Parquet"],
)
def test_gaps_and_categories_in_every_kind_of_file(tmp_path, name, save, options):
    save(tmp_path / name)
    examples = formats.read(tmp_path / name, Source(format="Table", path=name, label="outcome", **options))
    assert spelt(examples) == [[61, "f", "true"], [None, "m", "false"], [58, None, "true"]]
    assert (examples.labels.tolist(), examples.missing) == ([0, 1, 0], {"age": 1, "sex": 1})
    np.testing.assert_array_equal(formats.read_inputs(tmp_path / name, examples.schema).inputs, examples.inputs)


@pytest.mark.parametrize("name", ["t.xlsx", "t.parquet"])
def test_a_damaged_workbook_or_parquet_file(tmp_path, name):
    with pytest.raises(DataError, match="is damaged"):
        read(tmp_path, CLEAN, name)


@given(
    st.lists(st.tuples(st.sampled_from(["1,5", "2,250", "7", "", "?"]), st.sampled_from(["a", " A", "b", "3", ""]))),
    st.integers(1, 9),
)
def test_a_table_that_is_read_in_blocks_and_kept_on_disk_is_the_same(tmp_path_factory, cells, step):
    content = "x;y;outcome\n" + "".join(f"{x};{y};ill\n\n" for x, y in [*cells, ("0,5", "c")])
    whole = read(folder := tmp_path_factory.mktemp("table"), content, categories=["y"])
    with pytest.MonkeyPatch.context() as patch:
        in_blocks(patch, step)
        patch.setattr(rows, "IN_MEMORY", 0)
        streamed = read(folder, content, categories=["y"])
    assert isinstance(streamed.inputs, rows.Lazy)
    assert (spelt(streamed), streamed.digest()) == (spelt(whole), whole.digest())


def test_labels_can_stand_for_classes_and_a_wide_table_is_read(tmp_path):
    assert read(tmp_path, "x,outcome\n1,0\n1,2.0\n1,ill\n", relabel={"0": "well", "2": "Ill"}).labels.tolist() == [
        1,
        0,
        0,
    ]
    wide = ",".join(f"gene {each:0200}" for each in range(700))
    assert read(tmp_path, f"{wide},outcome\n{'1,' * 700}ill\n").inputs.shape == (1, 700)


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
        pd.DataFrame(BEATS).assign(label=list("NqV")).to_csv(),
        pd.DataFrame(BEATS).add_prefix("s").assign(class5=[0, 4, 2]).sort_index(axis=1).to_csv(index=False),
    ],
    ids=[
        "clean",
        "title",
        "decimal commas",
        "numbered header",
        "named header",
        "row numbers and letters",
        "sorted as text",
    ],
)
def test_heartbeats(tmp_path, content):
    examples = read(tmp_path, content, data_format="Heartbeats")
    assert (examples.inputs.tolist(), examples.labels.tolist()) == (BEATS.tolist(), [0, 4, 2])
    assert formats.read_inputs(tmp_path / "data.csv", examples.schema).inputs.tolist() == BEATS.tolist()


def test_prediction_does_not_take_row_numbers_for_samples(tmp_path):
    pd.DataFrame(BEATS / 3 + 0.1).to_csv(tmp_path / "new.csv", header=False)
    with pytest.raises(DataError, match="187 samples"):
        formats.read_inputs(tmp_path / "new.csv", Schema(format="Heartbeats", classes=[]))


def test_heartbeats_in_a_workbook_with_patients(tmp_path):
    pd.DataFrame(BEATS).assign(who=list("xyx"), label=[0, 4, 2]).to_excel(path := tmp_path / "b.xlsx", index=False)
    examples = formats.read(path, Source(format="Heartbeats", path="b", patient="who"))
    assert (examples.inputs.tolist(), examples.labels.tolist(), examples.patients) == (BEATS.tolist(), [0, 4, 2], 2)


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
