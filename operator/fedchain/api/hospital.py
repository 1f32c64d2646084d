"""The HospitalClient resource."""

from pydantic import Field

from fedchain.api.base import Model, Name, Rule
from fedchain.api.privacy import Allowances, Budget, Unit
from fedchain.api.resource import Resource
from fedchain.api.source import Source
from fedchain.api.status import READY_COLUMNS, Column, Status
from fedchain.api.workload import Storage, Workload


class Dataset(Source):
    name: Name
    """What tasks call it."""
    budget: Budget | None = None
    """The most that all tasks together may spend on this hospital's patients."""
    allowances: Allowances = Allowances()
    cohort: Name | None = None
    """Declares that datasets of other cohorts have none of these patients, so that their spend does not add up."""
    trial: bool = False
    """Public data: no budget, and any privacy setting."""
    one_record_per_patient: bool = False
    """States that no patient has two rows, two pictures or two WFDB records."""

    rules = (
        *Source.rules,
        Rule("has(self.budget) != self.trial", "a dataset needs either a budget or, for public data, trial: true"),
        Rule(
            "!(self.oneRecordPerPatient && (has(self.patient) || has(self.patientPattern)))",
            "set either patient or oneRecordPerPatient",
        ),
        Rule(
            "!has(self.allowances.perExample) || (has(self.budget) && self.budget.unit == 'Patient')",
            "allowances.perExample applies only to a budget per patient",
        ),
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


class Balance(Model):
    """One lifetime budget. Tasks cost less together than their ε add up to, so the parts can exceed the whole."""

    dataset: str
    allowance: bool
    """Whether this is `allowances.perExample`."""
    unit: Unit
    epsilon: float
    delta: float
    spent: float
    reserved: float
    left: float
    """The largest ε that a new task in the same unit can ask."""
    left_once_released: float
    """The same, if the running tasks were to stop now."""


class HospitalStatus(Status):
    budgets: list[Balance] | None = None
    """As the hospital last reported them, which it does during each task."""


class HospitalClient(Resource):
    """One hospital: its zone, the data it offers, and its privacy budget."""

    plural = "hospitalclients"
    short_name = "hospital"
    columns = (
        Column("Zone", ".spec.zone"),
        Column("Spent", ".status.budgets[0].spent", "number"),
        Column("Left", ".status.budgets[0].left", "number"),
        *READY_COLUMNS,
    )

    spec: HospitalSpec
    status: HospitalStatus | None = None

    @property
    def private_datasets(self) -> list[Dataset]:
        return [dataset for dataset in self.spec.datasets if dataset.budget]

    def dataset(self, name: str) -> Dataset | None:
        return next((dataset for dataset in self.spec.datasets if dataset.name == name), None)
