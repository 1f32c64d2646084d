"""Nothing that names a patient, or that only a few of them have, enters a model, a report or a ledger."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fedchain.aggregation.checkpoint import Checkpoint
from fedchain.api.source import Source
from fedchain.api.task import TaskSpec
from fedchain.audit import bundle
from fedchain.cli.report import page
from fedchain.data import formats
from fedchain.data.cache import Cache
from fedchain.data.identifiers import is_named_as_identifier, patients_by_value
from fedchain.errors import FedChainError
from fedchain.learning.beginning import begin
from tests import samples
from tests.federation import in_a_loop, running

IDENTIFIERS = (  # noqa: SIM905
    "name, full name, patient name, first name, surname, name of patient, mother's name, physician name, initials, "
    "dob, date of birth, birth date, birthday, patient dob, address, address 2, street, post code, zip, email, "
    "email address, phone, phone number, ssn, mrn, nhs number, id, patient id, subject id, record id, pat no, "
    "usubjid, nachname, geburtsdatum, prénom, date de naissance, fecha de nacimiento, patient, subject, "
    "name patient, name txt, patient nbr, nhs num, medicare number, person source value, next of kin, given, maiden, "
    "latitude, lon, death date, telecom, street name, hospital number"
).split(", ")
PREDICTORS = (  # noqa: SIM905
    "age, sex, birth weight, birth year, births, drug name, diagnosis name, ID14, acid, lipid, thyroid, opioid, "
    "cell size, cell count, mobility, number of pregnancies, hospital id, site, no, na, ca, number, stroke, ph, "
    "patient age, patient weight, case mix, contact lens, nominal, pt, ptt, zipper, visit, year of birth, "
    "pid, patient no show, patient num medications, visit number, street drug use, phone followup"
).split(", ")


@given(st.sampled_from(["_", " ", "-", ".", ""]), st.sampled_from([str.lower, str.upper, str.title]))
def test_a_column_is_known_by_its_name_however_that_is_spelt(separator, case):
    case = case if separator else str.title
    for names, identifies in ((IDENTIFIERS, True), (PREDICTORS, False)):
        spelt = (separator.join(case(word.replace("'", "")) for word in name.split()) for name in names)
        assert [name for name in spelt if is_named_as_identifier(name) != identifies] == []


@given(st.lists(st.tuples(st.sampled_from([0.0, 1.5, -2.0, np.nan]), st.integers(0, 6))))
def test_patients_are_counted_once_for_each_value(rows):
    values, records = np.array([each for each, _ in rows]), np.array([each for _, each in rows], int)
    expected = {value: len({who for each, who in rows if each == value}) for value, _ in rows if value == value}
    assert patients_by_value(values, records) == expected


def write_people(path, rows, seed):
    """`who` and `seen` identify people under names that do not say so, and one patient has a rare disease."""
    header, *lines = samples.write_table(path, rows, seed).read_text().splitlines()
    stem, history = f"{path.stem}zz", ["Kuru", *["asthma", "gout"] * rows]
    lines = (
        f"Ann {stem}{row},19{row % 90:02d}-03-04,{stem}who{row},{history[row]},{line}" for row, line in enumerate(lines)
    )
    path.write_text("\n".join([f"Patient Name,DOB,who,history,{header}", *lines]))


@in_a_loop
async def test_a_forgotten_column_is_left_out_and_named(folder):
    for seed, (name, rows) in enumerate({"a": 1200, "b": 200, "c": 200, "validation": 150, "test": 15}.items()):
        write_people(folder / f"{name}.csv", rows, seed)
    async with running(folder) as federation:
        result, model = await federation.finished()
        files = await federation.files()
    assert result.left_out_columns == ["DOB", "Patient Name", "who"]
    assert "left out: DOB, Patient Name, who" in page(result)
    card = Checkpoint.from_export(model, "").card
    assert card.data.columns == ["history", "age", "pressure", "pulse"]
    assert list(card.vocabulary["history"]) == ["asthma", "gout"]
    at_the_hub = [each.read_bytes() for each in (folder / federation.uid).rglob("*") if each.is_file()]
    everything = b"".join([*files.values(), *at_the_hub, page(result).encode()])
    assert not [word for word in (b"zzwho", b"validationzz", b"-03-04", b"Kuru") if word in everything]
    bundle.save(folder / "out", files)
    assert len(formats.read_inputs(folder / "test.csv", card.data)) == 15


@in_a_loop
async def test_with_no_evaluation_data_only_the_columns_names_decide(folder):
    for seed, name in enumerate("abc"):
        write_people(folder / f"{name}.csv", 60, seed)
    options = {"dataset": {"categories": ["who", "history"]}, "evaluation": None, "classes": ["ill", "well"]}
    async with running(folder, rounds=1, **options) as federation:
        result, model = await federation.finished()
    assert result.left_out_columns == ["DOB", "Patient Name"]
    assert b"zz" not in model[8 : 8 + int.from_bytes(model[:8], "little")]


def card_of(path, **fields):
    examples = formats.read_evaluation_set(path, Source(**samples.table("x"), **fields))
    return begin(
        TaskSpec(**samples.task()["spec"]), examples.schema, {"validation": examples}, None, Cache()
    ).checkpoint.card


def test_a_column_can_be_included_and_its_rare_values_still_stay_out(tmp_path):
    write_people(tmp_path / "a.csv", 100, 0)
    card = card_of(tmp_path / "a.csv", include=["who", "patient name"])
    assert (card.data.left_out, card.vocabulary["who"], card.vocabulary["Patient Name"]) == (["DOB"], {}, {})


def test_a_value_is_rare_by_its_patients_and_not_by_its_rows(tmp_path):
    rows = ["1,Kuru,4321,777,ill"] * 30 + [f"{row + 2},gout,,0,{('ill', 'well')[row % 2]}" for row in range(30)]
    (tmp_path / "a.csv").write_text("\n".join(["who,history,marker,dose,outcome", *rows]))
    card = card_of(tmp_path / "a.csv", patient="who")
    assert list(card.vocabulary["history"]) == ["gout"]
    assert (card.scaling.mean[:2], card.scaling.spread[:2]) == ([0, 0], [0, 1])


@pytest.mark.parametrize("key", ["patient_id", "ID", "Surname"])
def test_a_patient_with_many_rows_counts_once_although_the_source_names_no_patient(tmp_path, command, key):
    rows = [
        f"{who},Ann{who},{who + 1}.3.19{40 + who},{'gout' if who else 'Kuru'},{visit},{('ill', 'well')[who % 2]}"
        for who in range(30)
        for visit in range(5)
    ]
    (path := tmp_path / "a.csv").write_text("\n".join([f"{key},who,Geb,history,pulse,outcome", *rows]))
    card = card_of(path)
    assert (set(card.data.left_out), list(card.vocabulary["history"])) == ({key, "who", "Geb"}, ["gout"])
    assert command("data", "split", path, "--format=Table", "--label=outcome", "--out", tmp_path / "trial")[0] == 0
    assert f"patient: {key}" in (tmp_path / "trial/fedchain.yaml").read_text()


@pytest.mark.parametrize("is_shuffled", [False, True])
@pytest.mark.parametrize(
    ("key", "form", "ignore"),
    [("patient_id", "{}", ["patient_id"]), ("pid", "{}", ["pid"]), ("pid", "{}", None), ("姓名", "x{}", None)],
)
def test_rows_that_repeat_are_one_patient_s_whatever_the_columns_are_called(tmp_path, key, form, ignore, is_shuffled):
    random = np.random.default_rng(0)
    rows = [
        f"{form.format(who)},Ann{who % 37},{('gout', 'asthma')[who % 2] if who else 'Kuru'},{'' if who else 7391.25},"
        f"{random.integers(50, 99)},{random.choice(['ill', 'well'])}"
        for who in range(40)
        for _ in range(6)
    ]
    lines = [f"{key},family,history,marker,pulse,outcome", *(random.permutation(rows) if is_shuffled else rows)]
    (path := tmp_path / "a.csv").write_text("\n".join(lines))
    card = card_of(path, ignore=ignore)
    assert "family" in card.data.left_out
    assert {name: list(words) for name, words in card.vocabulary.items()} == {"history": ["asthma", "gout"]}
    assert 7391.25 not in card.scaling.mean


def test_clinical_columns_are_not_taken_for_the_patient(tmp_path):
    random = np.random.default_rng(0)
    rows = (
        f"{random.integers(18, 50)},{random.choice(['vaginal', 'caesarean'])},O{random.integers(30)},"
        f"{random.choice(['ill', 'well'])}"
        for _ in range(1000)
    )
    (path := tmp_path / "a.csv").write_text("\n".join(["age,birth,code,outcome", *rows]))
    examples = formats.read_evaluation_set(path, Source(**samples.table("x")))
    assert (examples.patients, len(examples.words["code"])) == (1000, 30)


def test_dates_are_left_out_even_where_many_share_them(tmp_path):
    rows = (f"1950-01-{1 + row % 9:02d},{row},{('ill', 'well')[row % 2]}" for row in range(90))
    (tmp_path / "a.csv").write_text("\n".join(["Geb,pulse,outcome", *rows]))
    assert card_of(tmp_path / "a.csv").data.left_out == ["Geb"]


def test_a_table_of_identifiers_alone_is_refused(tmp_path):
    (tmp_path / "a.csv").write_text("name,outcome\nAnn,ill\nBob,well\n")
    with pytest.raises(FedChainError, match="every input column identifies people or holds dates or free text: 'name'"):
        formats.read(tmp_path / "a.csv", Source(**samples.table("a.csv")))


@in_a_loop
async def test_labels_that_only_a_few_patients_have_do_not_become_classes(folder):
    write_people(folder / "test.csv", 100, 0)
    async with running(folder, evaluation={"test": samples.table("test.csv") | {"label": "who"}}) as federation:
        message = (await federation.until(lambda progress: progress.stuck)).message
    assert "has fewer than 5 patients" in message
    assert "zz" not in message


def test_inspect_and_split_say_what_they_leave_out(tmp_path, command):
    write_people(path := tmp_path / "a.csv", 200, 0)
    table = [path, "--format=Table", "--label=outcome"]
    assert json.loads(command("data", "inspect", *table, "--json")[1])["leftOut"] == ["DOB", "Patient Name", "who"]
    assert "'who' may identify people" in command("data", "inspect", *table)[1]
    assert "'DOB', 'Patient Name', 'who'" in command("data", "split", *table, "--out", tmp_path / "trial")[2]
    assert not any("zz" in each.read_text() for each in (tmp_path / "trial").rglob("*.*"))
