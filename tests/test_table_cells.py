"""What cells mean as hospitals' systems write them, and which rows and columns are left out."""

import csv
import io
import json
from datetime import date

import numpy as np
import pandas as pd
import pyarrow.parquet
import pyreadstat
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fedchain.api.source import Source
from fedchain.data import delimited, formats
from fedchain.data.schema import NO_CLASS, Schema
from fedchain.errors import DataError
from tests.test_tables import in_blocks, read, spelt


def column(folder, cells, **options):
    lines = io.StringIO()
    csv.writer(lines).writerows([["x", "age", "outcome"], *([cell, 50, "ill"] for cell in cells)])
    return read(folder, lines.getvalue(), **options)


def values(folder, cells, **options):
    return [row[0] for row in spelt(column(folder, cells, **options))]


@pytest.mark.parametrize(
    ("cells", "expected", "unit", "limits"),
    [
        (["12.5", "<5", "> 300", "≤0.5"], [12.5, 5, 300, 0.5], None, 3),
        (["12 mg", "5mg", "12.5 MG", "<2 mg", "7"], [12, 5, 12.5, 2, 7], "mg", 1),
        (["35%", "12,5 %", "40"], [35, 12.5, 40], "%", 0),
        (["4 µg", "5 ug", "6 mcg"], [4, 5, 6], "µg", 0),
        (["1 year", "2 years", "3 yrs"], [1, 2, 3], "year", 0),
        (["4.5 x10^9/L", "7 x10^9/L"], [4.5, 7], "x10^9/L", 0),
        (["37.5°C", "39 °C"], [37.5, 39], "°C", 0),
        (["$1,200.50", "$80"], [1200.5, 80], "$", 0),
        (["1 tablet", "2 tablets", "3 tablets"], [1, 2, 3], "tablet", 0),
        (["4.2", "5.9 H", "1.1 L", "4", "9.9*", "4.4"], np.float32([4.2, 5.9, 1.1, 4, 9.9, 4.4]).tolist(), None, 0),
        (["2,50,000", "980"], [250_000, 980], None, 0),
    ],
)
def test_limits_and_units_are_numbers(tmp_path, cells, expected, unit, limits):
    examples = column(tmp_path, cells)
    assert (examples.inputs[:, 0].tolist(), examples.units.get("x"), examples.limits.get("x", 0)) == (
        expected,
        unit,
        limits,
    )


@pytest.mark.parametrize(
    "cells",
    [
        ["Na", "K", "Ca"],
        ["NP", "MD", "None", "-"],
        ["<50", ">=50"],
        ["<18", "18-65", "80 or older"],
        ["<5 cm", "5-10 cm"],
        ["1a", "2b", "3d"],
        ["1st", "2nd", "3rd"],
        ["1+", "2+", "3+"],
        ["45XX", "46XX", "47XX"],
        ["Arm-01", "Decile 10", "Marker 12"],
        ["1:20", "1:40", "1:160"],
        ["HPV-16", "May", "1950-59"],
    ],
)
def test_words_that_look_like_numbers_or_gaps_are_categories(tmp_path, cells):
    assert values(tmp_path, cells) == [each.lower() for each in cells]


def test_the_usual_codes_and_several_declared_ones_are_missing(tmp_path):
    anywhere = ["NA", "UNK", "NASK", "ASKU", "#NULL!", "#DIV/0!", "#N/A", ".", ".A", ".z", "._", " ", "\\N"]
    among_numbers = ["NI", "MSK", "-", "n.d.", "777", "777.0", "999", "-9", "refused"]
    missing = {"x": ["777", "999", "Refused"], "*": "-9"}
    assert values(tmp_path, [*anywhere, *among_numbers, "4"], missing=missing) == [None] * 22 + [4]
    assert values(tmp_path, [*anywhere, "F"]) == [None] * 13 + ["f"]


@pytest.mark.parametrize(("decimal", "expected"), [(",", [1.02, 1020]), (".", [1020, 1.02])])
def test_decimal_settles_only_what_a_column_leaves_in_doubt(tmp_path, decimal, expected):
    examples = read(tmp_path, "x;y;z;outcome\n1,020;1.020;2.5;ill\n", decimal=decimal)
    np.testing.assert_allclose(examples.inputs, [[*expected, 2.5]])


@given(
    st.lists(st.lists(st.integers(-(10**9), 10**9), min_size=2, max_size=2), min_size=1, max_size=12),
    st.lists(
        st.tuples(st.sampled_from([".", ".,", ",", ",.", ", ", ".'"]), st.sampled_from([0, 1, 3])),
        min_size=2,
        max_size=2,
    ),
    st.integers(0, 7),
    st.integers(1, 30),
)
def test_each_column_s_own_style_gives_its_numbers_or_an_error(tmp_path_factory, table, styles, shift, cells_at_once):
    numbers = [
        [(each // 10**shift) / 10**digits for each, (_, digits) in zip(row, styles, strict=True)] for row in table
    ]

    def written(number, marks, digits):
        return f"{number:_.{digits}f}".replace(".", marks[0]).replace("_", marks[1:])

    lines = (";".join(written(each, *style) for each, style in zip(row, styles, strict=True)) for row in numbers)
    content = "x;y;outcome\n" + "".join(f"{each};ill\n" for each in lines)
    with pytest.MonkeyPatch.context() as patch:
        in_blocks(patch, cells_at_once)
        try:
            assert read(tmp_path_factory.mktemp("table"), content).inputs.tolist() == np.float32(numbers).tolist()
        except DataError as refusal:
            assert "could be decimals or thousands" in refusal.cause
            assert len(refusal.detail.split("'")[1].replace(",", ".").split(".")[1]) == 3


@given(
    st.lists(st.lists(st.text(st.sampled_from('ab,"\n '), max_size=4), min_size=2, max_size=2), min_size=1, max_size=6),
    st.integers(1, 20),
    st.booleans(),
)
def test_quoted_cells_keep_their_rows_and_lines(tmp_path_factory, notes, cells_at_once, by_arrow):
    text, lines = io.StringIO(), []
    csv.writer(text, lineterminator="\n").writerow(["id", "a", "x", "b", "y"])
    for number, (first, second) in enumerate(notes):
        lines.append(text.getvalue().count("\n") + 1)
        csv.writer(text, lineterminator="\n").writerow([f"0{number}", first, number, second, 7])
    (path := tmp_path_factory.mktemp("table") / "new.csv").write_text(text.getvalue())
    with pytest.MonkeyPatch.context() as patch:
        in_blocks(patch, cells_at_once)
        if not by_arrow:
            patch.setattr(delimited._Body, "by_arrow", lambda *_: None)
        examples = formats.read_inputs(path, Schema(format="Table", columns=["x"], classes=[]), ["a", "b"])
    assert {name: each.tolist() for name, each in examples.origin.items()} == {
        "line": lines,
        "id": [f"0{number}" for number in range(len(notes))],
        "a": [first.strip() for first, _ in notes],
        "b": [second.strip() for _, second in notes],
    }
    assert examples.inputs[:, 0].tolist() == list(range(len(notes)))


def test_a_category_named_total_is_no_footer(tmp_path):
    examples = read(tmp_path, "kind,x,outcome\nTotal,1,ill\nPartial,2,ill\nTotal,3,ill\n")
    assert (len(examples), examples.skipped) == (3, {})
    assert len(read(tmp_path, "kind,x,outcome\nPR,1,ill\nSD,2,ill\n")) == 2


def test_a_note_of_two_lines_is_no_stray_quote(tmp_path):
    assert len(read(tmp_path, 'sex,note,outcome\nM,"fell, hit head\nCT done, clear",ill\n')) == 1


@pytest.mark.parametrize("code", ["999,9", "999.9"])
def test_a_missing_code_is_found_in_any_row_and_hides_no_other_number(tmp_path, code):
    found = values(tmp_path, ["999,9", *["1,5"] * 20, "999,9", "999,90"], missing={"x": code})
    assert found == [None, *[1.5] * 20, None, None]
    assert values(tmp_path, ["99,000", "1,310,000", "99"], missing={"x": "99"}) == [99_000, 1_310_000, None]
    assert values(tmp_path, ["999 mg", "5 mg"], missing={"x": "999"}) == [None, 5]


def test_parquet_of_single_precision_with_uuids(tmp_path):
    ids = pyarrow.array([bytes([each] * 16) for each in (1, 2, 1)], pyarrow.uuid())
    columns = {"who": ids, "x": np.float32([1, 999.9, 2]), "outcome": list("aba")}
    pyarrow.parquet.write_table(pyarrow.table(columns), path := tmp_path / "t.parquet")
    examples = formats.read(
        path, Source(format="Table", path="x", label="outcome", patient="who", missing={"x": "999.9"})
    )
    assert (spelt(examples), examples.patients) == ([[1], [None], [2]], 2)


def test_a_word_that_a_model_has_learnt_is_no_gap(tmp_path):
    (path := tmp_path / "new.csv").write_text("x,age\nUNK,50\nNASK,50\n")
    schema = Schema(format="Table", columns=["x", "age"], categories=["x"], classes=[])
    assert spelt(formats.read_inputs(path, schema, vocabulary={"x": {"UNK": 3e31}})) == [["unk", 50], [None, 50]]


def test_value_labels_leave_declared_codes_missing(tmp_path):
    table = pd.DataFrame({"x": [1.0, 2, 9, 1], "outcome": [0.0, 1, 1, 9]})
    labels = {"x": {1: "F", 2: "M", 9: "Refused"}, "outcome": {0: "well", 1: "ill"}}
    pyreadstat.write_sav(table, str(path := tmp_path / "t.sav"), variable_value_labels=labels)
    assert formats.read(path, Source(format="Table", path="x", label="outcome")).schema.classes == ["9", "ill", "well"]
    examples = formats.read(path, Source(format="Table", path="x", label="outcome", missing={"x": "9", "outcome": "9"}))
    assert (spelt(examples), examples.schema.classes) == ([["f"], ["m"], [None]], ["ill", "well"])


DAYS = [(each - date(1970, 1, 1)).days for each in (date(1961, 2, 3), date(1990, 7, 28))]


@pytest.mark.parametrize(
    "form",
    [
        "%Y-%m-%d",
        "%Y/%m/%d",
        "%d/%m/%Y",
        "%m/%d/%Y",
        "%d.%m.%Y",
        "%d%b%Y",
        "%d-%b-%Y",
        "%B %d, %Y",
        "%Y-%m-%dT%H:%M:%SZ",
    ],
)
def test_dates_are_no_categories_and_are_days_if_included(tmp_path, form):
    cells = [date(1961, 2, 3).strftime(form), date(1990, 7, 28).strftime(form), ""]
    examples = column(tmp_path, cells)
    assert examples.unusable == {"x": "dates"}
    with pytest.raises(DataError, match="column 'x' holds dates; list it under ignore"):
        examples.with_categories([])
    public = formats.read_evaluation_set(tmp_path / "data.csv", Source(format="Table", path="x", label="outcome"))
    assert (public.schema.columns, public.schema.left_out) == (["age"], ["x"])
    assert values(tmp_path, cells, include=["x"]) == [*DAYS, None]


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        (["01/02/2024", "03/04/2024"], "day or the month could come first"),
        (["13/02/2024", "02/13/2024"], "mixes days first"),
        (["13/02/24"], "year of four digits"),
    ],
)
def test_an_ambiguous_date_is_not_guessed(tmp_path, cells, cause):
    with pytest.raises(DataError, match=cause):
        column(tmp_path, cells, include=["x"])


def test_free_text_is_no_category(tmp_path):
    notes = ["fell at home, hurt a knee", "chest pain since Monday", "42", "no complaints today", ""]
    assert column(tmp_path, notes).unusable == {"x": "free text"}
    many = [f"n{each}" for each in range(1001)]
    assert column(tmp_path, many).unusable == {"x": "free text"}
    assert not column(tmp_path, ["never smoked at all", "smokes every day", "gave up long ago"] * 3).unusable
    with pytest.raises(DataError, match="over 1,000 categories"):
        column(tmp_path, many, categories=["x"])


def test_a_task_s_categories_decide_a_column_that_could_be_either(tmp_path):
    (path := tmp_path / "new.csv").write_text("x,age\n12 mg,50\n")
    worded = formats.read_inputs(path, Schema(format="Table", columns=["x", "age"], categories=["x"], classes=[]))
    assert spelt(worded) == [["12 mg", 50]]
    with pytest.raises(DataError, match="column 'x' must be in g"):
        formats.read_inputs(path, Schema(format="Table", columns=["x", "age"], units={"x": "g"}, classes=[]))


def test_rows_with_no_label_are_skipped_and_counted(tmp_path):
    content = "who,x,outcome\n1,120,a\n1,hemolysed,\n2,150,b\n3,1,NA\n3,2,9\n,,\n,3,\n"
    examples = read(tmp_path, content, patient="who", missing={"outcome": "9"})
    assert (examples.inputs.tolist(), examples.skipped) == ([[120], [150]], {"4 rows, lines 3, 5-6, 8": "no label"})
    whole = examples.with_unlabelled_rows()
    assert (whole.labels.tolist(), whole.records.tolist()) == ([0, 1, *[NO_CLASS] * 3], [0, 1, 0, 2, 2])
    assert read(tmp_path, "x,outcome\n1,\n2,yes\n", relabel={"": "no"}).schema.classes == ["no", "yes"]


def test_outcomes_that_are_on_other_rows_than_their_predictors_are_refused(tmp_path):
    with pytest.raises(DataError, match="merge each patient's rows"):
        read(tmp_path, "id,event,age,outcome\n1,first,63,\n1,last,,no\n2,first,70,\n2,last,,yes\n", patient="id")


def test_blood_pressure_in_one_cell_is_no_category(tmp_path):
    assert "pairs of numbers" in column(tmp_path, [f"{120 + each}/80" for each in range(20)]).unusable["x"]


def test_columns_may_share_a_name_if_they_are_not_read(tmp_path):
    assert (
        len(read(tmp_path, "a,Complete?,b,Complete?,outcome\n1,x,2,y,ill\n", ignore=["complete?"]).schema.columns) == 2
    )


def test_labels_that_differ_in_case_are_merged_openly_or_kept_apart(tmp_path):
    content = "x,snp,outcome\n1,TT,AA\n2,Tt,Aa\n3,TT,aa\n4,TT,aa\n"
    merged = read(tmp_path, content)
    assert merged.schema.classes == ["aa"]
    assert ["'TT' = 'Tt'" in merged.notes[0], "'aa' = 'AA' = 'Aa'" in merged.notes[1]] == [True, True]
    renamed = read(tmp_path, content, relabel={"AA": "two", "Aa": "one", "aa": "none"})
    assert (renamed.schema.classes, renamed.labels.tolist()) == (["none", "one", "two"], [2, 1, 0, 0])
    classes, source = ["aa", "Aa", "AA"], Source(format="Table", path="x", label="outcome")
    listed = formats.read(tmp_path / "data.csv", source, classes=classes).with_classes(classes)
    assert listed.labels.tolist() == [2, 1, 0, 0]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "UTF8"])
def test_other_encodings(tmp_path, encoding):
    examples = read(tmp_path, "âge,outcome\n61,guéri\n".encode(encoding), encoding=encoding)
    assert (examples.schema.columns, examples.schema.classes) == (["âge"], ["guéri"])


@pytest.mark.parametrize("encoding", ["klingon", "hex"])
def test_an_unknown_encoding(tmp_path, encoding):
    with pytest.raises(DataError, match="is not a text encoding"):
        read(tmp_path, "x,outcome\n1,ill\n", encoding=encoding)


CODED = pd.DataFrame({"age": [61, np.nan, 999], "sex": [1.0, 2, 1], "pain": [0.0, 3, 9], "outcome": list("aba")})
LABELS = {"sex": {1: "F", 2: "M"}, "pain": {0: "none", 9: "worst"}}


@pytest.mark.parametrize(
    ("name", "options", "ages", "sexes"),
    [
        ("t.sav", {"variable_value_labels": LABELS, "missing_ranges": {"age": [999]}}, [61, None, None], "fmf"),
        ("t.dta", {"variable_value_labels": LABELS}, [61, None, 999], "fmf"),
        ("t.xpt", {}, [61, None, 999], [1, 2, 1]),
        ("t.por", {}, [61, None, 999], [1, 2, 1]),
    ],
)
def test_files_of_spss_stata_and_sas(tmp_path, name, options, ages, sexes):
    path, source = tmp_path / name, Source(format="Table", path=name, label="outcome")
    getattr(pyreadstat, f"write_{name[2:].replace('xpt', 'xport')}")(CODED, str(path), **options)
    assert spelt(formats.read(path, source)) == [list(each) for each in zip(ages, sexes, [0, 3, 9], strict=True)]
    assert any("9 (worst) is read as a number" in each for each in formats.read(path, source).notes) == bool(options)
    path.write_bytes(path.read_bytes()[:100])
    with pytest.raises(DataError, match="is damaged"):
        formats.read(path, source)


def test_inspect_profiles_each_column(tmp_path, command):
    random = np.random.default_rng(0)
    is_ill = random.random(101) < 0.3
    table = pd.DataFrame(
        {
            "age": np.arange(101),
            "crp": ["<5", "", *random.integers(6, 90, 99)],
            "seen": "2026-01-02",
            "ward": np.where(is_ill, "icu", random.choice(["a", "b"], 101)),
            "days to death": np.where(is_ill, random.random(101), np.nan),
            "outcome": np.where(is_ill, "ill", "well"),
        }
    )
    pd.concat([table, table[:1], table[-1:]]).to_csv(path := tmp_path / "a.csv", index=False)
    table[10:17].to_csv(tmp_path / "test.csv", index=False)
    words = ["data", "inspect", path, "--format=Table", "--label=outcome", "--against", tmp_path / "test.csv"]
    found = json.loads(command(*words, "--json")[1])
    columns = found["profiles"]
    assert [columns["age"][each] for each in ("type", "min", "quartiles", "max")] == [
        "number",
        0,
        [24.5, 50, 75.5],
        100,
    ]
    assert (columns["crp"]["atLimit"], columns["crp"]["missingShare"]) == (2, pytest.approx(1 / 103, abs=1e-6))
    assert [name for name, each in columns.items() if each["givesLabelAway"]] == ["ward", "days to death"]
    assert (found["duplicates"], found["leftOut"]) == (2, ["seen"])
    assert list(found["overlaps"].values()) == [{"rows": 7, "patients": 7, "lines": [*range(2, 9)]}]
    shown = command(*words)[1]
    assert all(
        each in shown for each in ("given away by 'ward'", "7 of the patients", "'seen' holds dates", "a | b | icu")
    )
