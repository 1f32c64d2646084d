"""Where data is, and how to read it."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field, WithJsonSchema

from fedchain.api.base import Model, ObjectName, PlugInName, Rule, Text, built_in_or_own

FORMATS = ["WFDB", "Heartbeats", "Table", "Images", "DICOM"]
_TABLES, _PICTURES = ["Table", "Heartbeats"], ["Images", "DICOM"]
_APPLIES_TO = {
    **{field: ["Table"] for field in ("columns", "categories")},
    **dict.fromkeys(["ignore", "decimal"], _TABLES),
    **dict.fromkeys(["label", "patient", "relabel", "encoding"], _TABLES + _PICTURES),
    **dict.fromkeys(["labels", "file"], _PICTURES),
    "patientPattern": ["WFDB", *_PICTURES],
    "leads": ["WFDB"],
}
MOST_NAMES = 1024
Names = Annotated[list[Text], Field(max_length=MOST_NAMES)]
Pairs = Annotated[dict[str, Text], Field(max_length=1024)]


# A CRD cannot give a field two types. Bounds that nothing meets keep out numbers and maps, and bind no other type.
_TEXT_OR_LIST = {
    "x-kubernetes-preserve-unknown-fields": True,
    **{
        "minLength": 1,
        "maxLength": 1024,
        "maxItems": 64,
        "items": {"type": "string", "minLength": 1, "maxLength": 1024},
    },
    **{"minimum": 1, "maximum": 0, "minProperties": 1, "maxProperties": 0, "not": {"enum": [True, False]}},
}
Codes = Annotated[Text | Annotated[list[Text], Field(max_length=64)], WithJsonSchema(_TEXT_OR_LIST)]


def _if_set() -> Any:
    """Left out of the JSON while unset, as digests in the ledger cover the models and tasks that came before it."""
    return Field(default=None, exclude_if=lambda value: value is None)


class Place(Model):
    path: Text
    """On a cluster, inside the claim. Under `fedchain run`, relative to the manifest."""
    claim_name: ObjectName | None = None
    """The PersistentVolumeClaim that holds it. Default: `data-HOSPITAL`, or `evaluation-CONSORTIUM`."""


class _Spelling(Model):
    format: PlugInName
    """WFDB, Heartbeats, Table, Images or DICOM, or an installed reader, whose name has a dot."""
    columns: Names | None = None
    """The names of all the columns of a Table that has no header."""
    categories: Names | None = None
    """A Table's columns whose values are categories, even if they are numbers."""
    missing: Annotated[dict[str, Codes], Field(max_length=1024)] | None = None
    """For a Table's column, or `*` for all its inputs, a value or a list that means missing, such as `"-9"`."""
    leads: Names | None = None
    """The WFDB leads that may be read, best first. Default: lead II, or the nearest to it."""
    encoding: Annotated[str, Field(pattern="^[A-Za-z0-9][-A-Za-z0-9_]*$", max_length=32)] | None = _if_set()
    """Of a table's text, such as `cp1252` or `utf-16`. Default: UTF-8."""
    decimal: Literal[".", ","] | None = _if_set()
    """The decimal mark of a column whose own numbers leave it in doubt, as `1,234` does."""


class Reading(_Spelling):
    """The part of a source that a model keeps, to read new data in the same way."""

    patient: Text | None = _if_set()
    include: Names | None = _if_set()

    def missing_codes(self) -> list[tuple[str, str]]:
        """Each with its column."""
        listed = {name: [codes] if isinstance(codes, str) else codes for name, codes in (self.missing or {}).items()}
        return [(name, code) for name, codes in listed.items() for code in codes]

    def _with_codes(self, more: Iterable[tuple[str, str]]) -> Reading:
        codes: dict[str, list[str]] = {}
        for name, code in dict.fromkeys([*self.missing_codes(), *more]):
            codes.setdefault(name, []).append(code)
        return self.model_copy(update={"missing": codes or None})

    def with_codes_common_to(self, others: Sequence[Reading]) -> Reading:
        counts = Counter(code for each in others for code in dict.fromkeys(each.missing_codes()))
        return self._with_codes(code for code, count in counts.items() if count == len(others))

    def overridden(self, other: Reading) -> Reading:
        """Its missing codes and categories are added, so that naming one more never loses the rest."""
        categories = [*(self.categories or ()), *(other.categories or ())] or None
        changes = other.plain() | {"missing": self.missing, "categories": categories}
        return self.model_copy(update=changes)._with_codes(other.missing_codes())


class Source(Place, _Spelling):
    label: Text | None = None
    """The column of classes, in a Table or in `labels`."""
    relabel: Pairs | None = None
    """The class that a label stands for, where that is not the label itself."""
    patient: Text | None = None
    """The column that says whose row it is."""
    patient_pattern: Text | None = None
    """A regular expression that finds the patient in a file's path below `path`: its first group, or all of it."""
    ignore: Names | None = None
    """Columns that the model must not see, such as row numbers."""
    include: Names | None = None
    """Columns that the model may see, although they seem to identify people. Dates then count as days."""
    labels: Text | None = None
    """A table of the pictures' classes, relative to `path`. Default: the classes are the folders in `path`."""
    file: Text | None = None
    """The column of `labels` that says which picture a row is about. Default: the first."""

    rules: ClassVar[tuple[Rule, ...]] = (
        built_in_or_own("format", FORMATS),
        Rule("self.format != 'Table' || has(self.label)", "a Table needs label, the name of its column of classes"),
        *(
            Rule(f"self.format in {formats} || !has(self.{field})", f"{field} applies only to {', '.join(formats)}")
            for field, formats in _APPLIES_TO.items()
        ),
        Rule(
            f"!(self.format in {_PICTURES}) || (has(self.labels) ? has(self.label)"
            " : !(has(self.label) || has(self.patient) || has(self.file)))",
            "for pictures, labels and label go together, and patient and file need both",
        ),
        Rule(
            "self.format == 'Table' || self.format.contains('.') || !has(self.include)",
            "include applies only to tables",
        ),
        Rule("!(has(self.patient) && has(self.patientPattern))", "set either patient or patientPattern"),
    )

    @property
    def reading(self) -> Reading:
        return Reading(**{name: getattr(self, name) for name in Reading.model_fields})
