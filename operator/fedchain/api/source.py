"""Where data is, and how to read it."""

from typing import Annotated, ClassVar, Literal

from pydantic import Field

from fedchain.api.base import Model, ObjectName, Rule, Text

Format = Literal["WFDB", "Heartbeats", "Table"]


class Source(Model):
    format: Format
    """Images and DICOM are not available yet."""
    path: Text
    """On a cluster, inside the claim. Under `fedchain run`, relative to the manifest."""
    claim_name: ObjectName | None = None
    """The PersistentVolumeClaim that holds the data. Default: `data-HOSPITAL`, or `evaluation-CONSORTIUM`."""
    label: Text | None = None
    """A Table's column of classes."""
    patient: Text | None = None
    """A Table's column that says whose row it is."""
    ignore: Annotated[list[Text], Field(max_length=256)] | None = None
    """A Table's columns that the model must not see, such as row numbers."""

    rules: ClassVar[tuple[Rule, ...]] = (
        Rule("self.format != 'Table' || has(self.label)", "a Table needs label, the name of its column of classes"),
        Rule(
            "self.format == 'Table' || !(has(self.label) || has(self.patient) || has(self.ignore))",
            "label, patient and ignore apply only to a Table",
        ),
    )
