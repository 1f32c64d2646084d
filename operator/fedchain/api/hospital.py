"""The HospitalClient resource."""

from pydantic import Field

from fedchain.api.base import Name, Rule
from fedchain.api.privacy import Budget
from fedchain.api.resource import Resource
from fedchain.api.source import Source
from fedchain.api.status import READY_COLUMNS, Column
from fedchain.api.workload import Storage, Workload


class Dataset(Source):
    name: Name
    """What tasks call it."""
    budget: Budget | None = None
    """The most that all tasks together may spend on this hospital's patients."""
    trial: bool = False
    """Public data: no budget, and any privacy setting."""
    one_record_per_patient: bool = False
    """States that no patient has two rows, or two WFDB records."""

    rules = (
        *Source.rules,
        Rule("has(self.budget) != self.trial", "a dataset needs either a budget or, for public data, trial: true"),
        Rule("!(self.oneRecordPerPatient && has(self.patient))", "set either patient or oneRecordPerPatient"),
    )


class HospitalSpec(Workload):
    """The Pod settings apply to the hospital's training Jobs."""

    zone: Name
    datasets: list[Dataset] = Field(min_length=1, max_length=64)
    storage: Storage = Storage()
    """The state volume, with the hospital's key and privacy spend. It outlives the HospitalClient."""

    rules = (
        Rule(
            "self.datasets.all(a, self.datasets.exists_one(b, a.name == b.name))",
            "two datasets have the same name",
        ),
    )


class HospitalClient(Resource):
    """One hospital: its zone, the data it offers, and its privacy budget."""

    plural = "hospitalclients"
    short_name = "hospital"
    columns = (Column("Zone", ".spec.zone"), *READY_COLUMNS)

    spec: HospitalSpec

    @property
    def budgets(self) -> list[Budget]:
        return [dataset.budget for dataset in self.spec.datasets if dataset.budget]

    def dataset(self, name: str) -> Dataset | None:
        return next((dataset for dataset in self.spec.datasets if dataset.name == name), None)
