"""Everything that the controllers decide from, for one namespace at one moment."""

import base64
from collections import defaultdict
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import cached_property

from fedchain.api.hospital import Balance, HospitalClient
from fedchain.api.resource import Resource
from fedchain.api.resources import Resources
from fedchain.controllers import children, names
from fedchain.controllers.authority import may_replace, recorded_fingerprint, sound_fingerprint
from fedchain.controllers.plan import Finding
from fedchain.controllers.pods import Object
from fedchain.controllers.public_claims import PrivateClaims
from fedchain.controllers.settings import OperatorSettings
from fedchain.federation.messages import Contact, TaskProgress
from fedchain.identity.authority import Authority
from fedchain.identity.credentials import Credentials, Identity, Role

Key = tuple[str, str]


def key_of(found: Object) -> Key:
    return found["kind"], found["metadata"]["name"]


@dataclass
class Snapshot:
    namespace: str
    settings: OperatorSettings
    now: datetime
    resources: Resources
    objects: dict[Key, Object]
    """The namespace's, and the cluster's volumes and storage classes."""
    progress: dict[str, TaskProgress] = field(default_factory=dict)
    """By task UID."""
    budgets: dict[str, list[Balance]] = field(default_factory=dict)
    """By hospital."""
    contacts: dict[str, Contact | None] = field(default_factory=dict)
    """By remote hospital, where its coordinator has said. None for one that has not joined."""
    silence: dict[str, str] = field(default_factory=dict)
    """Why a consortium's coordinator has not been heard for some time."""
    channels: dict[str, Finding] = field(default_factory=dict)
    """How the set-up of each consortium's Fabric channel stands, once it has been looked at."""
    refusals: dict[Key, str] = field(default_factory=dict)
    """What the API server said of a child that it would not take."""

    def get(self, kind: str, name: str) -> Object | None:
        return self.objects.get((kind, name))

    def _by_label(self, kind: str, label: str) -> dict[str, list[Object]]:
        grouped = defaultdict(list)
        for (found_kind, _), found in self.objects.items():
            if found_kind == kind and not found["metadata"].get("deletionTimestamp"):
                grouped[found["metadata"].get("labels", {}).get(label)].append(found)
        return grouped

    @cached_property
    def pods_by_workload(self) -> dict[str, list[Object]]:
        return self._by_label("Pod", names.WORKLOAD)

    @cached_property
    def jobs_by_task(self) -> dict[str, list[Object]]:
        return self._by_label("Job", names.TASK)

    @cached_property
    def _claims_by_consortium(self) -> dict[str, list[Object]]:
        return self._by_label("PersistentVolumeClaim", names.CONSORTIUM)

    @cached_property
    def private_claims(self) -> PrivateClaims:
        # `resources` leaves out a hospital that is being deleted, whose data is as private as before.
        leaving = (
            HospitalClient.model_validate(found, extra="ignore")
            for (kind, _), found in self.objects.items()
            if kind == "HospitalClient" and found["metadata"].get("deletionTimestamp")
        )
        return PrivateClaims([*self.resources.hospitalclients.values(), *leaving], self.objects)

    def files(self, secret: str) -> dict[str, bytes]:
        return {
            name: base64.b64decode(text)
            for name, text in ((self.get("Secret", secret) or {}).get("data") or {}).items()
        }

    def credentials(self, secret: str) -> Credentials | None:
        files = self.files(secret)
        return (
            Credentials(*(files[name] for name in Credentials.FILES))
            if all(map(files.get, Credentials.FILES))
            else None
        )

    def lifetime(self, consortium: str) -> timedelta:
        return timedelta(seconds=self.resources.consortia[consortium].spec.certificate_seconds)

    def recorded_authority(self, consortium: str) -> str | None:
        """The fingerprint of the authority that the consortium was last seen to have."""
        return recorded_fingerprint(self.resources.consortia[consortium], self._claims_by_consortium[consortium])

    def authority(self, consortium: str) -> Authority | None:
        """None while it is missing, damaged, or not the consortium's own."""
        resource, root = (
            self.resources.consortia.get(consortium),
            self.credentials(names.child("authority", consortium)),
        )
        if not (resource and root and (found := sound_fingerprint(root))):
            return None
        recorded = self.recorded_authority(consortium)
        is_own = found == recorded or may_replace(resource, recorded)
        return Authority(root, self.lifetime(consortium)) if is_own else None

    def is_suspended(self, consortium: str | None) -> bool:
        return bool((found := self.resources.consortia.get(consortium or "")) and found.spec.suspend)

    def issue(self, name: str, owner: Resource, authority: Authority, role: Role, *hosts: str) -> Object:
        """A Secret of credentials, which are renewed when they are missing, old or not what they should be."""
        credentials, membership = self.credentials(name), owner.membership if isinstance(owner, HospitalClient) else ""
        if not (
            credentials
            and authority.stands_behind(credentials, *hosts)
            and Identity.of(credentials.certificate).membership == membership
        ):
            credentials = authority.issue(role, owner.name, *hosts, membership=membership)
        return children.secret(name, owner, credentials.files())
