"""Copies a consortium from its cluster into a backup, and back."""

import time
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import UTC, datetime

import click

from fedchain.api.hospital import MEMBERSHIP
from fedchain.api.resources import KINDS, Resources
from fedchain.api.workload import StoringWorkload
from fedchain.cli.backup_folder import Backup, BackupReader, BackupWriter
from fedchain.cli.kubectl import Kubectl
from fedchain.cli.visit import operator_settings, visiting
from fedchain.controllers import children, consortium, fabric, names, pods
from fedchain.controllers.plan import timestamp
from fedchain.controllers.pods import Object
from fedchain.controllers.snapshot import Snapshot, key_of
from fedchain.errors import FedChainError, listing

_STOP_SECONDS = 180
# On what a restore has made until it is done, so that it can be run again.
_UNFINISHED = "fedchain.io/restoring"
# A hospital's cache holds its patients' pictures.
_PACK = 'cd "$0" && ls -A | tar -cz --anchored --exclude=lost+found --exclude="hospitals/*/cache" -T -'
_UNPACK = 'cd "$0" && tar -xpz && sync'


def _parsed(objects: list[Object]) -> Resources:
    resources = Resources()
    for each in objects:
        resources.add(KINDS[each["kind"]].model_validate(each, extra="ignore"))
    return resources


def _volumes(resources: Resources) -> dict[str, StoringWorkload]:
    (only,) = resources.consortia.values()
    here = (each for each in resources.hospitalclients.values() if not each.spec.remote)
    return consortium.claims(only) | {names.child("state", each.name): each.spec for each in here}


def _secret_names(resources: Resources) -> set[str]:
    """The operator makes all the others anew."""
    (only,) = resources.consortia.values()
    ledger, store = only.spec.ledger.external, only.spec.store.external
    own = [ledger.identity_secret if ledger else None, store.token_secret if store else None]
    own += [each.spec.ledger_identity_secret for each in resources.meczones.values()]
    return {names.child("authority", only.name), *fabric.key_secrets(only), *filter(None, own)}


def _portable(found: Object, **annotations: str) -> Object:
    metadata = found["metadata"]
    kept = {name: text for name, text in metadata.get("annotations", {}).items() if not name.startswith("kubectl.")}
    return {part: found[part] for part in ("apiVersion", "kind", "spec", "type", "data") if part in found} | {
        "metadata": {"name": metadata["name"], "labels": metadata.get("labels", {}), "annotations": kept | annotations}
    }


def _members(kubectl: Kubectl, name: str) -> list[Object]:
    if not (root := kubectl.get("consortia.fedchain.io", name)):
        raise FedChainError(f"there is no Consortium {name}")
    zones = [each for each in kubectl.items("meczones.fedchain.io") if each["spec"]["consortium"] == name]
    homes = {each["metadata"]["name"] for each in zones}
    hospitals = [each for each in kubectl.items("hospitalclients.fedchain.io") if each["spec"]["zone"] in homes]
    clients = _parsed(hospitals).hospitalclients
    return [
        *(_portable(each, **{MEMBERSHIP: clients[each["metadata"]["name"]].membership}) for each in hospitals),
        *map(_portable, zones),
        _portable(root | {"spec": root["spec"] | {"suspend": False}}),
    ]


@contextmanager
def _paused(kubectl: Kubectl, name: str, claims: Collection[str]) -> Iterator[None]:
    """Volumes that are copied while they change would not fit together."""
    was_paused = kubectl.get("consortia.fedchain.io", name)["spec"].get("suspend")

    def suspend(value: str) -> None:
        kubectl.run("patch", "consortia.fedchain.io", name, "--type=merge", f'--patch={{"spec":{{"suspend":{value}}}}}')

    def users() -> list[str]:
        return [
            pod["metadata"]["name"]
            for pod in kubectl.items("pods")
            if pod["status"]["phase"] not in ("Succeeded", "Failed")
            and any(each in claims for each in pods.claims_in(pod))
        ]

    try:
        suspend("true")
        click.echo(f"Pausing {name}. If this command is killed, set its spec.suspend to false.", err=True)
        deadline = time.monotonic() + _STOP_SECONDS
        while running := users():
            if time.monotonic() > deadline:
                raise FedChainError(f"the Pods {listing(running)} do not stop; kubectl fedchain doctor may say why")
            time.sleep(0.5)
        yield
    finally:
        if not was_paused:
            suspend("false")


def _on_each(
    kubectl: Kubectl, volumes: dict[str, StoringWorkload], image: str | None, work: Callable[[str, str], None]
) -> None:
    """`work` gets a claim, and a Pod that mounts it."""
    settings = operator_settings(kubectl, image)

    def visit(claim: str) -> None:
        mount = pods.claim_mount(claim, names.STATE, read_only=False)
        with visiting(kubectl, mount, volumes[claim], {}, settings, settings.operator_image) as pod:
            work(claim, pod)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(visit, volumes))


def _require_usable_keys(kubectl: Kubectl, name: str, objects: list[Object], image: str | None) -> None:
    """By the operator's own checks, which a restored consortium must pass. `objects` are the Secrets and the claims."""
    resources = _parsed([kubectl.get("consortia.fedchain.io", name)])
    settings, held = operator_settings(kubectl, image), {key_of(each): each for each in objects}
    snapshot = Snapshot(objects[0]["metadata"]["namespace"], settings, datetime.now(UTC), resources, held)
    unusable = [] if snapshot.authority(name) else [names.child("authority", name)]
    if unusable := unusable + fabric.unusable_key_secrets(resources.consortia[name], snapshot):
        raise FedChainError(
            f"the Secret {listing(unusable)} is damaged or holds other keys, so this backup could not be restored. "
            "Keep your earlier backups; kubectl fedchain doctor says how to bring the keys back"
        )


def save(kubectl: Kubectl, name: str, writer: BackupWriter, image: str | None) -> Backup:
    writer.require_empty()
    resources = _parsed(members := _members(kubectl, name))
    secrets = {each: kubectl.get("secret", each) for each in sorted(_secret_names(resources))}
    if lacking := [each for each, found in secrets.items() if not found]:
        raise FedChainError(f"there is no Secret {listing(lacking)}: wait until the Consortium is Ready")
    claims = kubectl.items("persistentvolumeclaims")
    _require_usable_keys(kubectl, name, [*secrets.values(), *claims], image)
    used = {each["metadata"]["name"] for each in claims if each["spec"].get("volumeName")}
    volumes = {claim: owner for claim, owner in _volumes(resources).items() if claim in used}
    digests: dict[str, str] = {}

    def copy(claim: str, pod: str) -> None:
        with kubectl.reading("exec", pod, "--", "sh", "-c", _PACK, str(names.STATE)) as archive:
            digests[claim] = writer.add_archive(claim, archive.read)

    with _paused(kubectl, name, volumes):
        made_at = timestamp(datetime.now(UTC))
        _on_each(kubectl, volumes, image, copy)
    kept = list(map(_portable, secrets.values()))
    writer.finish(backup := Backup(version=2, made_at=made_at, resources=members, secrets=kept, volumes=digests))
    return backup


def _require_spend_known(backup: Backup) -> None:
    if private := [name for name, each in _parsed(backup.resources).hospitalclients.items() if each.private_datasets]:
        raise FedChainError(
            f"the backup cannot know what privacy {listing(private)} spent after {backup.made_at}. Add "
            "--forget-later-spend, and lower their budgets by that much before the next task"
        )


def _title(found: Object) -> str:
    return f"{found['kind']}/{found['metadata']['name']}"


def restore_keys(kubectl: Kubectl, backup: Backup) -> list[str]:
    """Returns the names of the Secrets that were missing."""
    (name,) = _parsed(backup.resources).consortia
    if not kubectl.get("consortia.fedchain.io", name):
        raise FedChainError(f"there is no Consortium {name} to restore the keys of: check --namespace")
    if not (lost := [each for each in backup.secrets if not kubectl.get("secret", each["metadata"]["name"])]):
        raise FedChainError(
            "none of the backup's Secrets is missing; a restore overwrites nothing, so delete a damaged one"
        )
    for each in lost:
        kubectl.create(each)
    return [each["metadata"]["name"] for each in lost]


def restore(kubectl: Kubectl, reader: BackupReader, image: str | None, forget_later_spend: bool) -> None:
    backup = reader.backup
    if not forget_later_spend:
        _require_spend_known(backup)
    reader.verify()
    volumes = {claim: owner for claim, owner in _volumes(_parsed(backup.resources)).items() if claim in backup.volumes}
    claims = [children.claim(claim, owner.storage) for claim, owner in volumes.items()]
    held, resources = (
        [_portable(each, **{_UNFINISHED: backup.digest()}) for each in group]
        for group in ([*backup.secrets, *claims], backup.resources)
    )
    present = {
        _title(each): each["metadata"].get("annotations", {})
        for each in kubectl.items("fedchain,secrets,persistentvolumeclaims")
    }
    titles = list(map(_title, (*held, *resources)))
    if taken := [each for each in titles if each in present and present[each].get(_UNFINISHED) != backup.digest()]:
        raise FedChainError(f"the namespace already has {listing(taken)}; a restore overwrites nothing")

    def create(objects: list[Object]) -> None:
        for each in objects:
            if _title(each) not in present:
                kubectl.create(each)

    def fill(claim: str, pod: str) -> None:
        command = ["exec", "--stdin", pod, "--", "sh", "-c", _UNPACK, str(names.STATE)]
        kubectl.run(*command, feed=lambda stream: reader.copy_archive(claim, stream.write))

    create(held)
    # Resources come only after the volumes are whole, and their Pods may have written there since.
    if not present.keys() & set(map(_title, resources)):
        _on_each(kubectl, volumes, image, fill)
    create(resources)
    kubectl.run("annotate", *titles, f"{_UNFINISHED}-")
