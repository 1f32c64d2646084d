"""The HospitalClient resource."""

import re
from typing import Annotated

from pydantic import Field

from fedchain.api.base import Model, Name, Rule
from fedchain.api.privacy import Allowances, Budget, Unit
from fedchain.api.resource import Resource
from fedchain.api.source import Source
from fedchain.api.status import READY_COLUMNS, Column, Status
from fedchain.api.workload import Storage, StoringWorkload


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

    held_out: Annotated[float, Field(ge=0, le=0.5)] | None = None
    """The share of the patients that no task trains on, so that they can score its model. Default: 0.1."""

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


DISTINCT_DATASETS = Rule(
    "self.datasets.all(a, self.datasets.exists_one(b, a.name == b.name))", "two datasets have the same name"
)
# A restore sets it, so that certificates from before stay good.
MEMBERSHIP = "fedchain.io/membership"


class Remote(Model):
    datasets: list[Name] = Field(min_length=1, max_length=64)
    """The names that its own policy file offers."""


class HospitalSpec(StoringWorkload):
    """The Pod settings apply to the hospital's training Jobs."""

    zone: Name
    datasets: list[Dataset] = Field(default=[], max_length=64)
    """Of a hospital in this cluster."""
    remote: Remote | None = None
    """In place of `datasets`, for a hospital on its own premises, which joins by `kubectl fedchain invite`."""
    storage: Storage = Storage()
    """The state volume, with the hospital's key and privacy spend. It outlives the HospitalClient."""

    rules = (
        DISTINCT_DATASETS,
        Rule("(self.datasets.size() > 0) != has(self.remote)", "set either datasets or remote"),
        Rule("has(self.remote) == has(oldSelf.remote)", "remote cannot be added or removed"),
    )


class Balance(Model):
    """One lifetime budget. Tasks cost less together than their ε add up to, so the parts can exceed the whole."""

    dataset: Name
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
    certified_until: str | None = None
    """When a remote hospital's certificate expires, unless it is renewed."""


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

    @property
    def membership(self) -> str:
        """Its certificates carry this, so they do not serve a later HospitalClient of the same name."""
        kept = self.metadata.annotations.get(MEMBERSHIP, "")
        return kept if re.fullmatch("[-0-9a-f]{36}", kept) else self.metadata.uid

    def offers(self, name: str) -> bool:
        return name in self.spec.remote.datasets if self.spec.remote else bool(self.dataset(name))

    def dataset(self, name: str) -> Dataset | None:
        return next((dataset for dataset in self.spec.datasets if dataset.name == name), None)
