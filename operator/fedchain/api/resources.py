"""A set of resources that refer to each other: one namespace, or the manifests of one run."""

from dataclasses import dataclass, field

from fedchain.api.consortium import Consortium
from fedchain.api.hospital import HospitalClient
from fedchain.api.resource import Resource
from fedchain.api.task import TrainingTask
from fedchain.api.zone import MECZone

KINDS: dict[str, type[Resource]] = {kind.__name__: kind for kind in (Consortium, MECZone, HospitalClient, TrainingTask)}


@dataclass
class Resources:
    consortia: dict[str, Consortium] = field(default_factory=dict)
    meczones: dict[str, MECZone] = field(default_factory=dict)
    hospitalclients: dict[str, HospitalClient] = field(default_factory=dict)
    trainingtasks: dict[str, TrainingTask] = field(default_factory=dict)

    def add(self, resource: Resource) -> None:
        getattr(self, resource.plural)[resource.name] = resource

    def consortium_of(self, hospital: HospitalClient) -> str | None:
        zone = self.meczones.get(hospital.spec.zone)
        return zone.spec.consortium if zone else None

    def selected(self, task: TrainingTask) -> list[HospitalClient]:
        """The hospitals that a task asks. One whose zone is missing may yet prove a member, so it is waited for."""
        asked = task.asks(self.hospitalclients.values())
        return [each for each in asked if self.consortium_of(each) in (task.spec.consortium, None)]
