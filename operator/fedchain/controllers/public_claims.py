"""Which claims a task may read. What it reads goes to the hub for good, and its author is not trusted."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import PurePosixPath

from fedchain.api.hospital import HospitalClient
from fedchain.controllers import children, names
from fedchain.controllers.pods import Object

# By name, because these claims outlive the resources that they were made for.
_OWN_PREFIXES = (
    *(names.child(component, "") for component in ("state", "records", "orderer", "peer")),
    f"{children.OWN_VOLUME}-{names.child('ipfs', '')}",
)
_ROOT = PurePosixPath("/")
_OWN = "holds FedChain's own keys or records"
_HOSPITAL_CHART = ("app.kubernetes.io/name", "fedchain-hospital")
# The fields that identify a disk, for each kind of PersistentVolume that is not a folder.
_DISK_FIELDS = {
    "csi": ("driver", "volumeHandle"),
    "iscsi": ("iqn", "lun"),
    "fc": ("targetWWNs", "lun", "wwids"),
    "awsElasticBlockStore": ("volumeID",),
    "azureDisk": ("diskURI",),
    "azureFile": ("secretName", "shareName"),
    "cinder": ("volumeID",),
    "gcePersistentDisk": ("pdName",),
    "portworxVolume": ("volumeID",),
    "vsphereVolume": ("volumePath",),
}


def is_marked(claim: Object) -> bool:
    return bool(claim["metadata"].get("labels", {}).get(names.PUBLIC) == "true")


def unmarked_advice(claim: str, namespace: str) -> str:
    return (
        f"the claim {claim} is not marked public. If all that it holds may be sent to the hub and kept there, an "
        f"administrator can run: kubectl label pvc {claim} {names.PUBLIC}=true --overwrite -n {namespace}"
    )


@dataclass(frozen=True)
class _Location:
    """Where a volume's files are. Several PersistentVolumes can name the same place."""

    device: str
    folder: PurePosixPath = _ROOT
    nodes: frozenset[str] = frozenset()

    def overlaps(self, other: _Location) -> bool:
        return (
            self.device == other.device
            and (self.folder.is_relative_to(other.folder) or other.folder.is_relative_to(self.folder))
            and not (self.nodes and other.nodes and self.nodes.isdisjoint(other.nodes))
        )


def _nodes(spec: Object) -> frozenset[str]:
    """The nodes that a volume is pinned to by name, if any."""
    terms = spec.get("nodeAffinity", {}).get("required", {}).get("nodeSelectorTerms", ())
    rules = (rule for term in terms for rule in term.get("matchExpressions", ()))
    return frozenset(
        node for rule in rules if (rule["key"], rule["operator"]) == (names.NODE, "In") for node in rule["values"]
    )


def _locations(spec: Object) -> list[_Location]:
    found = [
        _Location(repr([kind, *map(spec[kind].get, fields)])) for kind, fields in _DISK_FIELDS.items() if kind in spec
    ]
    if folder := spec.get("local") or spec.get("hostPath"):
        found.append(_Location("node", PurePosixPath(_ROOT, folder["path"]), _nodes(spec)))
    if export := spec.get("nfs"):
        found.append(_Location(f"nfs {export['server']}", PurePosixPath(_ROOT, export["path"])))
    # The NFS driver's volumeHandle is any text, and its attributes say where the files are.
    attributes = {name.lower(): text for name, text in spec.get("csi", {}).get("volumeAttributes", {}).items()}
    if attributes.keys() >= {"server", "share"}:
        shared = PurePosixPath(_ROOT, attributes["share"], attributes.get("subdir", "").lstrip("/"))
        found.append(_Location(f"nfs {attributes['server']}", shared))
    return found


class PrivateClaims:
    """The claims of one namespace that no label can make public."""

    def __init__(self, hospitals: Iterable[HospitalClient], objects: Mapping[tuple[str, str], Object]) -> None:
        self._claims = {name: each for (kind, name), each in objects.items() if kind == "PersistentVolumeClaim"}
        self._objects = objects
        self._holders = {
            name: _OWN
            for name, claim in self._claims.items()
            if _HOSPITAL_CHART in claim["metadata"].get("labels", {}).items()
        }
        for hospital in hospitals:
            named = (names.dataset_claim(hospital.name, dataset) for dataset in hospital.spec.datasets)
            for name in (names.default_dataset_claim(hospital.name), *named):
                self._holders[name] = f"is for the data of the hospital {hospital.name}"

    def _holder(self, name: str) -> str | None:
        return _OWN if name.startswith(_OWN_PREFIXES) else self._holders.get(name)

    def _places(self, claim: Object) -> list[_Location]:
        if not (name := claim.get("spec", {}).get("volumeName")):
            return []
        volume = self._objects.get(("PersistentVolume", name))
        return [_Location(f"volume {name}"), *(_locations(volume["spec"]) if volume else ())]

    def objection(self, name: str) -> str | None:
        """Why no task may read the claim, if that is so."""
        cause = self._cause(name)
        return cause and f"the claim {name} {cause}, so no task may read it: give public data a claim of its own"

    def _cause(self, name: str) -> str | None:
        if holder := self._holder(name):
            return holder
        claim = self._claims.get(name, {})
        origin = claim.get("spec", {}).get("dataSource") or {}
        if origin.get("kind") == "PersistentVolumeClaim" and (holder := self._holder(origin["name"])):
            return f"is a clone of {origin['name']}, which {holder}"
        places = self._places(claim)
        for other_name, other in self._claims.items() if places else ():
            if (holder := self._holder(other_name)) and any(
                ours.overlaps(theirs) for theirs in self._places(other) for ours in places
            ):
                return f"shares its volume with {other_name}, which {holder}"
        return None
