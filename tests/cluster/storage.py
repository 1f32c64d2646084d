"""Two storage classes, and a provisioner that backs each claim with a folder (sizes are not enforced)."""

import shutil
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from threading import Thread

from tests.cluster.api_server import ApiServer
from tests.cluster.components import Components
from tests.cluster.network import NODE_NAME

PROVISIONER = "test.fedchain.io/folder"
RECLAIM_POLICIES = {"standard": "Delete", "retained": "Retain"}
DEFAULT_CLASS = "standard"


def start(components: Components, api: ApiServer) -> None:
    for name, policy in RECLAIM_POLICIES.items():
        default = {"storageclass.kubernetes.io/is-default-class": str(name == DEFAULT_CLASS).lower()}
        storage_class = {
            "metadata": {"name": name, "annotations": default},
            "provisioner": PROVISIONER,
            "reclaimPolicy": policy,
            "volumeBindingMode": "WaitForFirstConsumer",
        }
        api.create("/apis/storage.k8s.io/v1/storageclasses", storage_class)
    volumes = components.folder / "volumes"
    for handler, path in ((_provision, "/api/v1/persistentvolumeclaims"), (_reclaim, "/api/v1/persistentvolumes")):
        Thread(target=_follow, args=(api, path, partial(handler, api, volumes)), daemon=True).start()


def _follow(api: ApiServer, path: str, handle: Callable[[dict], None]) -> None:
    while True:
        try:
            for item in api.watch(path):
                handle(item)
        except Exception as error:  # A new watch starts with every object, so this is also the retry.
            print(f"cluster: storage provisioner: {error}", file=sys.stderr)
            time.sleep(1)


def _provision(api: ApiServer, volumes: Path, claim: dict) -> None:
    metadata, spec = claim["metadata"], claim["spec"]
    folder = volumes / f"pvc-{metadata['uid']}"
    policy = RECLAIM_POLICIES.get(spec.get("storageClassName"))
    has_consumer = "volume.kubernetes.io/selected-node" in metadata.get("annotations", {})
    if not policy or not has_consumer or spec.get("volumeName") or folder.exists():
        return
    on_node = {"key": "kubernetes.io/hostname", "operator": "In", "values": [NODE_NAME]}
    volume = {
        "metadata": {"name": folder.name, "annotations": {"pv.kubernetes.io/provisioned-by": PROVISIONER}},
        "spec": {
            "storageClassName": spec["storageClassName"],
            "persistentVolumeReclaimPolicy": policy,
            "accessModes": spec["accessModes"],
            "capacity": {"storage": spec["resources"]["requests"]["storage"]},
            "claimRef": {key: metadata[key] for key in ("namespace", "name", "uid")},
            "local": {"path": str(folder)},  # Unlike hostPath, it honours fsGroup.
            "nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": [on_node]}]}},
        },
    }
    api.create("/api/v1/persistentvolumes", volume)
    folder.mkdir(mode=0o755, parents=True)  # Root's, like a new disk: a Pod that forgets fsGroup cannot write.


def _reclaim(api: ApiServer, volumes: Path, volume: dict) -> None:
    folder = volumes / volume["metadata"]["name"]
    released = volume.get("status", {}).get("phase") == "Released"
    if released and volume["spec"]["persistentVolumeReclaimPolicy"] == "Delete" and folder.exists():
        api.delete(f"/api/v1/persistentvolumes/{folder.name}")
        shutil.rmtree(folder)
