"""What `kubectl fedchain` has the coordinator's Pod do, through `kubectl exec`: both ends."""

import io
import json
import zipfile
from datetime import timedelta
from typing import TYPE_CHECKING, Any

from fedchain.cli.kubectl import Kubectl
from fedchain.controllers import names
from fedchain.errors import FedChainError, listing
from fedchain.federation.parts import AUTHORITY, CREDENTIALS

if TYPE_CHECKING:
    from fedchain.identity.credentials import Credentials, Role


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
        return found["spec"]["consortium"], found["status"].get("resultOf", found["metadata"]["uid"])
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
        with zipfile.ZipFile(io.BytesIO(reply)) as archive:
            return {name: archive.read(name) for name in archive.namelist()}
    except zipfile.BadZipFile:
        raise FedChainError("the coordinator's answer was cut short; try again") from None


def issue(
    kubectl: Kubectl, consortium: str, role: Role, name: str, seconds: float, membership: str = ""
) -> Credentials:
    """The key is made here, so the API server never sees it."""
    from fedchain.identity.credentials import Credentials, load_key, new_key
    from fedchain_chaincode.signatures import public_key_text

    key = new_key()
    asked = {
        "role": role,
        "name": name,
        "public_key": public_key_text(load_key(key).public_key()),
        "membership": membership,
    }
    issued = send(kubectl, consortium, certify=asked, seconds=seconds)
    return Credentials(issued["authority"], issued["certificate"], key)


def packed(files: dict[str, bytes]) -> bytes:
    """In a form whose length is checked."""
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        for name, each in files.items():
            archive.writestr(name, each)
    return content.getvalue()


async def answer(errand: dict[str, Any], settings: str) -> dict[str, bytes]:
    from pydantic import ValidationError

    from fedchain.audit import bundle, history, tables
    from fedchain.federation.records import open_records
    from fedchain.federation.settings import CoordinatorSettings
    from fedchain.identity.authority import Authority
    from fedchain.identity.credentials import Credentials, Role
    from fedchain_chaincode.world import Refused

    if asked := errand.get("certify"):
        authority = Authority(Credentials.read(AUTHORITY), timedelta(seconds=errand["seconds"]))
        certificate = authority.certify(**asked | {"role": Role(asked["role"])})
        return {"authority": authority.root.certificate, "certificate": certificate}
    parsed = CoordinatorSettings.model_validate_json(settings)
    try:
        async with open_records(parsed.ledger, parsed.store) as records:
            if "table" in errand:
                table = tables.TABLES[errand["table"]]
                rows = [row.model_dump(mode="json") for row in await table.whole(records.ledger, errand["filters"])]
                header = [field.alias for field in table.row.model_fields.values()]
                return {"table": json.dumps([header, rows]).encode()}
            task = await history.find_task(records.ledger, errand["download"])
            return await bundle.gather(task, records.ledger, records.store, Credentials.read(CREDENTIALS))
    except ValidationError as error:
        raise FedChainError(f"{error.errors()[0]['input']!r} is not a valid {error.errors()[0]['loc'][0]}") from None
    except Refused as error:
        raise FedChainError(str(error)) from None
