"""What `kubectl fedchain` has the coordinator's Pod do, through `kubectl exec`: both ends."""

import json
from datetime import timedelta
from typing import Any

import numpy as np
import safetensors.numpy
from pydantic import ValidationError
from safetensors import SafetensorError

from fedchain.cli.kubectl import Kubectl
from fedchain.controllers import names
from fedchain.errors import FedChainError, listing
from fedchain.federation.parts import AUTHORITY, CREDENTIALS
from fedchain.identity.credentials import Credentials, Role, load_key, new_key
from fedchain_chaincode.signatures import public_key_text


def locate(kubectl: Kubectl, task: str | None, consortium: str | None) -> tuple[str, str | None]:
    """The consortium to ask, and what its ledger calls the task. A task that has been deleted is still there."""
    task = task and task.rsplit("/", 1)[-1]
    if (
        task
        and (found := kubectl.get("trainingtasks.fedchain.io", task))
        and consortium in (None, found["spec"]["consortium"])
    ):
        if not found.get("status", {}).get("startedAt"):
            raise FedChainError(f"the task {task} has not started")
        return found["spec"]["consortium"], found["metadata"]["uid"]
    if consortium:
        return consortium, task
    consortia = [each["metadata"]["name"] for each in kubectl.items("consortia.fedchain.io")]
    if len(consortia) != 1:
        raise FedChainError(
            f"choose one of {listing(consortia)} with --consortium" if consortia else "this namespace has no Consortium"
        )
    return consortia[0], task


def send(kubectl: Kubectl, consortium: str, **errand: Any) -> dict[str, bytes]:
    coordinator = f"deployment/{names.child('coordinator', consortium)}"
    reply = kubectl.run("exec", coordinator, "--", "fedchain", "serve", "errand", json.dumps(errand))
    try:
        return {name: content.tobytes() for name, content in safetensors.numpy.load(reply).items()}
    except SafetensorError:
        raise FedChainError("the coordinator's answer was cut short; try again") from None


def issue(
    kubectl: Kubectl, consortium: str, role: Role, name: str, seconds: float, membership: str = ""
) -> Credentials:
    """The key is made here, so the API server never sees it."""
    key = new_key()
    asked = {
        "role": role,
        "name": name,
        "public_key": public_key_text(load_key(key).public_key()),
        "membership": membership,
    }
    issued = send(kubectl, consortium, certify=asked, seconds=seconds)
    return Credentials(issued["authority"], issued["certificate"], key)


async def answer(errand: str, settings: str) -> bytes:
    """Files by name, in a form whose length is checked."""
    files = await _files(json.loads(errand), settings)
    return safetensors.numpy.save({name: np.frombuffer(content, np.uint8) for name, content in files.items()})


async def _files(errand: dict[str, Any], settings: str) -> dict[str, bytes]:
    from fedchain.audit import bundle, history, tables
    from fedchain.federation.records import open_records
    from fedchain.federation.settings import CoordinatorSettings
    from fedchain.identity.authority import Authority
    from fedchain_chaincode.world import Refused

    if asked := errand.get("certify"):
        authority = Authority(Credentials.read(AUTHORITY), timedelta(seconds=errand["seconds"]))
        certificate = authority.certify(**asked | {"role": Role(asked["role"])})
        return {"authority": authority.root.certificate, "certificate": certificate}
    parsed = CoordinatorSettings.model_validate_json(settings)
    try:
        async with open_records(parsed.ledger, parsed.store) as records:
            if "table" in errand:
                rows = await tables.TABLES[errand["table"]].whole(records.ledger, errand["filters"])
                return {"rows": json.dumps([row.model_dump(mode="json") for row in rows]).encode()}
            task = await history.find_task(records.ledger, errand["download"])
            return await bundle.gather(task, records.ledger, records.store, Credentials.read(CREDENTIALS))
    except ValidationError as error:
        raise FedChainError(f"{error.errors()[0]['input']!r} is not a valid {error.errors()[0]['loc'][0]}") from None
    except Refused as error:
        raise FedChainError(str(error)) from None
