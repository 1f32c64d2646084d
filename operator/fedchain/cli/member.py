"""Commands that act for a hospital in the cluster, on its state volume: both ends."""

import json
from typing import Any

from fedchain.aggregation.task_key import TaskKey
from fedchain.api.hospital import HospitalSpec
from fedchain.audit import unsealing
from fedchain.audit.history import History
from fedchain.cli.kubectl import Kubectl
from fedchain.cli.visit import operator_settings, visiting
from fedchain.controllers import names, pods
from fedchain.errors import FedChainError, listing
from fedchain.federation.parts import hospital_folder
from fedchain.identity.envelope import HOSPITAL_FILE, Opener


def on_state_volume(kubectl: Kubectl, hospital: str, image: str | None, *command: str) -> bytes:
    if not (found := kubectl.get("hospitalclients.fedchain.io", hospital)):
        raise FedChainError(f"there is no HospitalClient {hospital}")
    if "remote" in found["spec"]:
        raise FedChainError(f"{hospital} is on its own premises, and so are its key and its budget")
    mount = pods.claim_mount(names.child("state", hospital), names.STATE, read_only=False)
    spec, labels = HospitalSpec.model_validate(found["spec"]), {names.HOSPITAL: hospital}
    settings = operator_settings(kubectl, image)
    with visiting(kubectl, mount, spec, labels, settings, settings.trainer_image) as pod:
        return kubectl.run("exec", pod, "--", "fedchain", *command)


def borrow_key(kubectl: Kubectl, hospital: str, image: str | None, history: History) -> TaskKey | None:
    """The hospital wraps it for a key that is made here, so the API server sees only an envelope."""
    if not (envelopes := unsealing.envelopes(history, hospital)):
        raise FedChainError(
            f"{hospital} is not among the task's members: {listing(each.hospital for each in history.members)}"
        )
    uid, fingerprint, reader = history.task.uid, history.handovers[0].handover.key, Opener.new()
    asked = {"hospital": hospital, "task": uid, "key": fingerprint, "envelopes": envelopes, "reader": reader.public_key}
    envelope = on_state_volume(kubectl, hospital, image, "serve", "rewrap", json.dumps(asked))
    return TaskKey.unwrap(uid, fingerprint, envelope.decode().split(), reader)


def rewrap(asked: dict[str, Any]) -> str:
    key = TaskKey.unwrap(
        asked["task"],
        asked["key"],
        asked["envelopes"],
        Opener.read(hospital_folder(names.STATE, asked["hospital"]) / HOSPITAL_FILE),
    )
    if not key or not (envelope := key.wrap(asked["reader"])):
        raise FedChainError("the key on the hospital's state volume does not open its envelope")
    return envelope
