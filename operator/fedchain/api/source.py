"""Where data is, and how to read it."""

from typing import Annotated, ClassVar

from pydantic import Field

from fedchain.api.base import Model, ObjectName, PlugInName, Rule, Text, built_in_or_own

FORMATS = ["WFDB", "Heartbeats", "Table", "Images", "DICOM"]
_TABLES, _PICTURES = ["Table", "Heartbeats"], ["Images", "DICOM"]
_APPLIES_TO = {
    **{field: ["Table"] for field in ("columns", "categories", "missing")},
    "ignore": _TABLES,
    **dict.fromkeys(["label", "patient", "relabel"], _TABLES + _PICTURES),
    **dict.fromkeys(["labels", "file"], _PICTURES),
    "patientPattern": ["WFDB", *_PICTURES],
    "leads": ["WFDB"],
}
Names = Annotated[list[Text], Field(max_length=1024)]
Pairs = Annotated[dict[str, Text], Field(max_length=1024)]


class Place(Model):
    path: Text
    """On a cluster, inside the claim. Under `fedchain run`, relative to the manifest."""
    claim_name: ObjectName | None = None
    """The PersistentVolumeClaim that holds it. Default: `data-HOSPITAL`, or `evaluation-CONSORTIUM`."""


class Reading(Model):
    """The part that a model keeps, to read new data in the same way."""

    format: PlugInName
    """WFDB, Heartbeats, Table, Images or DICOM, or an installed reader, whose name has a dot."""
    columns: Names | None = None
    """The names of all the columns of a Table that has no header."""
    categories: Names | None = None
    """A Table's columns whose values are categories, even if they are numbers."""
    missing: Pairs | None = None
    """For a column, or `*` for all, one more value that means missing, such as `"-9"`."""
    leads: Names | None = None
    """The WFDB leads that may be read, best first. Default: lead II, or the nearest to it."""


class Source(Place, Reading):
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
    """Columns that the model may see, although they seem to identify people."""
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
