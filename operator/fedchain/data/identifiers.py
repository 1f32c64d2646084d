"""Columns that identify people, and values that only a few patients have. Neither may enter a model.

A hospital's records never decide either: only a column's name does, and public evaluation data.
"""

import re
import unicodedata
from collections.abc import Collection

import numpy as np

from fedchain.data.examples import Examples
from fedchain.data.naming import count_patients
from fedchain.data.schema import name_key
from fedchain.tensors import Array

# A value is stored only if at least so many patients have it.
FEWEST_PATIENTS = 5
# Fewer patients than this can all differ in an ordinary column too.
_ENOUGH_TO_TELL = 20

_PERSON = (
    "patient|pat|pt|pts|person|subject|subj|participant|member|client|user|donor|mother|father|parent|spouse|kin|"
    "guardian|contact|doctor|physician|clinician|surgeon|nurse|gp|provider|insured|paciente|paziente|patienten"
)
_NAME = "name|names|nom|nombre|nome|naam|namn|navn|initials"
_NUMBER = "id|ids|no|nr|num|number|nummer|code|key|identifier|ref|uid"
_ID = "id|identifier|uid|uuid|guid"
# A column's whole name is one of these, perhaps after whose it is.
_WHOLE = re.compile(f"(({_PERSON})s? ?)?({_NAME}|{_ID}|born|birth|contact|mobile|cell|tel|fax|mail|zip|ip)( ?\\d)?")
# Or it holds one of these, as whole words.
_PHRASES = [
    f"(first|last|given|family|middle|maiden|full|fore|sur|nick|christian|legal|preferred|birth|[fl]) ?({_NAME})",
    f"({_PERSON})s? ?({_NAME})",
    f"({_NAME}) (first|last|given|family|middle|full|of (the )?({_PERSON}))",
    "vorname|nachname|familienname|prenom|apellidos?|cognome|sobrenome|voornaam|achternaam|initials",
    "dob|d o b|birth ?(date|day|dt|datetime)|(date|day|dt) ?(of ?)?birth|brthdt[ac]?",
    "geburts(datum|tag)|geb ?datum|geboortedatum",
    "(date|fecha|data) ?(de|di)? ?(naissance|nacimiento|nascita|nascimento)",
    "address|addr|adresse|anschrift|street|strasse|post ?code|postal ?code|zip ?code|plz",
    "e ?mail|(tele|cell|mobile|home)?phone|telefon|mobile ?(no|num|number)",
    "ssn|mrn|social ?security|passport|bsn|u?subjid|pid",
    "(nhs|chi|(medical ?)?record|chart|case|study|accession|insurance|policy|account|licen[cs]e) ?(id|no|nr|number)",
    f"(national|encounter|admission|hadm|stay|visit|sample|specimen) ?({_ID})",
    f"(patient|pat|pt|person|subject|subj|participant|member|client|user|donor|patienten) ?({_NUMBER})",
    f"({_ID}) (of )?({_PERSON})",
]
_PART = re.compile(rf"\b({'|'.join(_PHRASES)}) ?\d?\b")


def is_named_as_identifier(column: str) -> bool:
    """Whatever its case, accents and punctuation."""
    spaced = re.sub("(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", " ", column)
    plain = unicodedata.normalize("NFKD", spaced.casefold()).encode("ascii", "ignore").decode()
    words = " ".join(re.findall("[a-z0-9]+", plain.replace("'", "")))
    return bool(_WHOLE.fullmatch(words) or _PART.search(words))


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
    wanted = set(map(name_key, included))
    return [
        name
        for name, counts in _category_counts(public).items()
        if name_key(name) not in wanted and _ENOUGH_TO_TELL <= sum(counts.values()) < 2 * len(counts)
    ]
