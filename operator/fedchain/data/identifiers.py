"""Columns that identify people, and values that only a few patients have. Neither may enter a model.

A hospital's records never decide either: only a column's name does, and public evaluation data.
"""

import re
import unicodedata
from collections.abc import Collection
from itertools import chain

import numpy as np

from fedchain.data.examples import Examples
from fedchain.data.naming import count_patients
from fedchain.data.schema import name_key
from fedchain.tensors import Array

# A value is stored only if at least so many patients have it.
FEWEST_PATIENTS = 5
# Fewer patients than this can all differ in an ordinary column too.
ENOUGH_TO_TELL = 20

_PATIENT = "patient|pat|pt|person|subject|subj|participant|member|client|user|donor|paciente|paziente|patienten"
_OTHER = "mother|father|parent|spouse|kin|guardian|contact|doctor|physician|clinician|surgeon|nurse|gp|provider|insured"
_NAME = "name|names|nom|nombre|nome|naam|namn|navn|initials"
_ID = "id|identifier|uid|uuid|guid"
_NUMBER = f"{_ID}|no|nr|nbr|num|number|nummer|code|key|ref"
_NAME_PART = "first|last|given|family|middle|maiden|full|fore|sur|nick|christian|legal|preferred|birth|[fl]"
# Each pattern is looked for among the words of a column's name. ^ and $ are its ends.
_PATIENT_NUMBERS = [
    f"({_PATIENT}) ?({_NUMBER}|source ?value)$",
    f"({_ID}) (of )?({_PATIENT})",
    "^(patient|person|subject|participant)$",
    "ssn|mrn|bsn|u?subjid|social ?security|passport",
    f"(nhs|chi|national|medicare|medicaid|medical ?record) ?({_NUMBER})$",
]
_NAMES_AND_BIRTHS = [
    f"^({_NAME})( te?xt)?$",
    f"({_NAME_PART}|({_PATIENT})s?) ?({_NAME})",
    f"({_NAME}) (first|last|given|family|middle|full|(of (the )?)?({_PATIENT}))",
    "vorname|nachname|familienname|prenom|apellidos?|cognome|sobrenome|voornaam|achternaam|initials",
    "dob|d o b|birth ?(date|day|dt|datetime)|(date|day|dt) ?(of ?)?birth|brthdt[ac]?",
    "geburts(datum|tag)|geb ?datum|geboortedatum",
    "(date|fecha|data) ?(de|di)? ?(naissance|nacimiento|nascita|nascimento)",
]
_ROW_NUMBERS = [f"^({_ID})$"]
_RECORD_NUMBERS = [
    "(record|chart|case|study|accession|account) ?(id|no|nr|number)$|hospital ?number$",
    f"(encounter|admission|hadm|stay|visit|sample|specimen) ?({_ID})",
    "(fall|aufnahme) ?(id|nr|nummer)$",
]
_OTHERS = [
    f"({_OTHER})s? ?({_NAME}|{_ID})|({_NAME}) of (the )?({_OTHER})",
    # These can be clinical too, so they do not say whose a row is.
    "^(first|last|given|maiden|born|birth|drivers|next ?of ?kin)$",
    "death ?(date|dt)|date ?(of ?)?death",
    f"address|addr|adresse|anschrift|street ?({_NAME}|{_NUMBER})?$|strasse|post ?code|postal ?code|zip ?code|plz",
    "^(lat|lon|lng)$|latitude|longitude",
    f"e ?mail|(tele|cell|mobile|home)?phone ?({_NUMBER}|home|work|mobile|cell)?$",
    "telefon|telecom|mobile ?(no|num|number)",
    f"^(({_PATIENT}) ?)?(contact|mobile|tel|fax|mail|zip)$",
    "(insurance|policy|licen[cs]e) ?(id|no|nr|number)$",
    *_RECORD_NUMBERS,
]
# What says whose a row is, best first.
_KEYS = [_PATIENT_NUMBERS, _NAMES_AND_BIRTHS, _ROW_NUMBERS]
_DATE_OR_MAIL = re.compile(r"\d{1,4}([-/.])\w{1,3}\1\d{2,4}\b.*|\S+@\S+\.\w+")


def _matches(column: str, patterns: list[str]) -> bool:
    """Whatever its case, accents and punctuation, and a last digit as in `address2`."""
    spaced = re.sub("(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", " ", column)
    plain = unicodedata.normalize("NFKD", spaced.casefold()).encode("ascii", "ignore").decode()
    words = re.sub(r"(?<=[a-z]) ?\d$", "", " ".join(re.findall("[a-z0-9]+", plain.replace("'", ""))))
    return bool(re.search(rf"\b({'|'.join(patterns)})\b", words))


def is_named_as_identifier(column: str) -> bool:
    return _matches(column, [*chain(*_KEYS), *_OTHERS])


def patient_key(identifiers: Collection[str]) -> list[str]:
    """Those of these columns that together tell best whose a row is."""
    return next(filter(None, ([name for name in identifiers if _matches(name, each)] for each in _KEYS)), [])


def patient_numbers(columns: Collection[str]) -> list[str]:
    """Those that are named like a patient's number or, failing that, a record's."""
    kinds = _PATIENT_NUMBERS, [*_ROW_NUMBERS, *_RECORD_NUMBERS]
    return next(filter(None, ([name for name in columns if _matches(name, each)] for each in kinds)), [])


def may_be_row_number(column: str) -> bool:
    return _matches(column, _ROW_NUMBERS)


def patients_by_value(values: Array, records: Array) -> dict[float, int]:
    """Gaps do not count."""
    known = ~np.isnan(values)
    values, records = values[known], records[known]
    if count_patients(records) < len(records):
        order = np.lexsort((records, values))
        values, records = values[order], records[order]
        values = values[np.r_[True, (values[1:] != values[:-1]) | (records[1:] != records[:-1])]]
    distinct, counts = np.unique(values, return_counts=True)
    return dict(zip(distinct.tolist(), counts.tolist(), strict=True))


def _category_counts(public: Examples) -> dict[str, dict[float, int]]:
    rows, schema = public.inputs[:] if public.schema.categories else np.empty(0), public.schema
    places = {name: place for place, name in enumerate(schema.columns)}
    return {name: patients_by_value(rows[:, places[name]], public.records) for name in schema.categories}


def common_words(public: Examples) -> dict[str, dict[str, float]]:
    """Each column's categories, without those that only a few patients have."""
    counts = {name_key(name): each for name, each in _category_counts(public).items()}
    return {
        name: {word: code for word, code in words.items() if counts[name_key(name)].get(code, 0) >= FEWEST_PATIENTS}
        for name, words in public.words.items()
        if name_key(name) in counts
    }


def found_identifiers(public: Examples, included: Collection[str] = ()) -> list[str]:
    """The columns of text that tell patients apart, as names, addresses and dates of birth do."""
    wanted, words = set(map(name_key, included)), {name_key(name): each for name, each in public.words.items()}

    def tells(name: str, counts: dict[float, int]) -> bool:
        dates = [word for word in words.get(name_key(name), ()) if _DATE_OR_MAIL.fullmatch(word)]
        return 2 * len(dates) > len(counts) or ENOUGH_TO_TELL <= sum(counts.values()) < 2 * len(counts)

    return [
        name for name, each in _category_counts(public).items() if name_key(name) not in wanted and tells(name, each)
    ]
