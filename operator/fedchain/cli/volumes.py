"""Fill claims from this machine, each through a short-lived Pod."""

import math
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache, partial
from pathlib import Path

import click

from fedchain.api.base import GROUP
from fedchain.api.consortium import ConsortiumSpec
from fedchain.api.hospital import HospitalClient, HospitalSpec
from fedchain.api.manifests import Manifests
from fedchain.api.resource import Resource
from fedchain.api.source import Place
from fedchain.api.workload import Storage
from fedchain.cli.kubectl import Kubectl
from fedchain.cli.visit import operator_settings, visiting
from fedchain.controllers import children, names, pods
from fedchain.controllers.public_claims import PrivateClaims, is_marked, unmarked_advice
from fedchain.controllers.settings import OperatorSettings
from fedchain.controllers.snapshot import key_of
from fedchain.data import parcel
from fedchain.errors import FedChainError, listing


@dataclass
class _Claim:
    name: str
    kubectl: Kubectl
    placement: HospitalSpec | ConsortiumSpec
    labels: dict[str, str]
    is_public: bool
    """Whether tasks read it, and not a hospital."""
    copies: dict[Path, Path] = field(default_factory=dict)
    """From where on this machine each path in the Pod is filled."""


def _private_claims(manifests: Manifests, kubectl: Kubectl) -> PrivateClaims:
    """By the hospitals in the manifests, and those in the cluster."""
    has_definitions = b"hospitalclients" in kubectl.run("api-resources", f"--api-group={GROUP}", "--output=name")
    applied = kubectl.items("hospitalclients.fedchain.io") if has_definitions else []
    storage = kubectl.items("persistentvolumeclaims")
    # Few users may list volumes. The operator can, and makes the same check.
    with suppress(FedChainError):
        storage += kubectl.items("persistentvolumes")
    hospitals = [
        *manifests.hospitalclients.values(),
        *(HospitalClient.model_validate(each, extra="ignore") for each in applied),
    ]
    return PrivateClaims(hospitals, {key_of(each): each for each in storage})


def _claims(kubectl: Kubectl, manifests: Manifests, only: Collection[str]) -> list[_Claim]:
    claims: dict[str, _Claim] = {}
    private_in = cache(partial(_private_claims, manifests))

    def add(name: str, owner: Resource, source: Place, placement: HospitalSpec | ConsortiumSpec) -> None:
        is_public = isinstance(placement, ConsortiumSpec)
        labels = {} if is_public else {names.HOSPITAL: owner.name}
        here, there = manifests.locate(owner, source), names.data_path(name, source)
        if not here.exists():
            raise FedChainError(f"{owner.name}: there is no file or folder {here}")
        if there == names.data_mount(name):
            raise FedChainError(f"{owner.name}: to be uploaded, the data needs a path of its own inside the claim")
        target = replace(kubectl, namespace=owner.metadata.namespace or kubectl.namespace)
        if is_public and (objection := private_in(target).objection(name)):
            raise FedChainError(f"{owner.name}: {objection}")
        claim = claims.setdefault(name, _Claim(name, target, placement, labels, is_public))
        if claim.copies.setdefault(there, here) != here:
            raise FedChainError(f"two different datasets are both {source.path} in the claim {name}")

    if unknown := sorted(set(only) - manifests.hospitalclients.keys()):
        raise FedChainError(f"the manifests hold no HospitalClient {listing(unknown)}")
    for name in only or manifests.hospitalclients:
        hospital = manifests.hospitalclients[name]
        for dataset in hospital.spec.datasets:
            if dataset.trial:
                add(names.dataset_claim(name, dataset), hospital, dataset, hospital.spec)
            else:
                click.echo(f"{name}: {dataset.name} is private, and is not uploaded", err=True)
    for task in () if only else manifests.trainingtasks.values():
        consortium = manifests.consortia.get(task.spec.consortium)
        for source in task.spec.publications().values():
            name = names.evaluation_claim(task.spec.consortium, source)
            add(name, task, source, consortium.spec if consortium else ConsortiumSpec())
    if not claims:
        raise FedChainError("the manifests name no trial or evaluation data; private data stays with its hospital")
    return list(claims.values())


def _fill(settings: OperatorSettings, overwrite: bool, claim: _Claim) -> None:
    if not (existing := claim.kubectl.get("persistentvolumeclaim", claim.name)):
        size = sum(file.stat().st_size for path in claim.copies.values() for file in (path, *path.rglob("*")))
        # Room for a replacement beside the data.
        storage = Storage(
            size=f"{math.ceil(2.5 * size / 2**30)}Gi", storage_class_name=claim.placement.storage.storage_class_name
        )
        made = children.claim(claim.name, storage)
        made["metadata"]["annotations"] = {names.FILLING: ""}
        # Only a new claim is known to hold nothing but what is uploaded now.
        made["metadata"]["labels"] |= {names.PUBLIC: "true"} if claim.is_public else {}
        claim.kubectl.create(made)
    mount = pods.claim_mount(claim.name, names.data_mount(claim.name), read_only=False)
    with visiting(claim.kubectl, mount, claim.placement, claim.labels, settings, settings.operator_image) as pod:
        for there, here in claim.copies.items():
            command = ["fedchain", "serve", "receive", str(there), *(["--replace"] if overwrite else [])]
            claim.kubectl.run("exec", "--stdin", pod, "--", *command, feed=partial(parcel.pack, here))
            click.echo(f"{here} -> claim {claim.name}, {there.relative_to(names.data_mount(claim.name))}")
    claim.kubectl.run("annotate", "persistentvolumeclaim", claim.name, f"{names.FILLING}-")
    if claim.is_public and existing and not is_marked(existing):
        click.echo(unmarked_advice(claim.name, existing["metadata"]["namespace"]), err=True)


def fill_claims(
    kubectl: Kubectl, manifests: Manifests, only: Collection[str], overwrite: bool, image: str | None
) -> None:
    claims = _claims(kubectl, manifests, only)
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(partial(_fill, operator_settings(kubectl, image), overwrite), claims))
