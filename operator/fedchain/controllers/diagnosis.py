"""Why a claim, Pod, Deployment or Job is not working, in words that say what to fix."""

from collections.abc import Iterable
from datetime import datetime, timedelta

from fedchain.controllers import names
from fedchain.controllers.plan import Finding, good, pending, problem, worst
from fedchain.controllers.pods import Object, claims_in
from fedchain.controllers.public_claims import is_marked, unmarked_advice
from fedchain.controllers.snapshot import Key, Snapshot
from fedchain.errors import listing

_PULL_REASONS = ("ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull")
# How long a step that needs no help usually takes, at most.
_PATIENCE = timedelta(seconds=15)


def is_old(snapshot: Snapshot, found: Object) -> bool:
    return snapshot.now - datetime.fromisoformat(found["metadata"]["creationTimestamp"]) > _PATIENCE


def _is_bound(claim: Object | None) -> bool:
    return bool(claim and claim.get("status", {}).get("phase") == "Bound")


def condition_of(found: Object, kind: str, status: str = "True") -> Object | None:
    conditions = found.get("status", {}).get("conditions") or ()
    return next((each for each in conditions if (each["type"], each["status"]) == (kind, status)), None)


def refusal(snapshot: Snapshot, *keys: Key) -> Finding | None:
    for kind, name in keys:
        if said := snapshot.refusals.get((kind, name)):
            return problem("ChildRefused", f"the API server refuses the {kind} {name}: {said}")
    return None


def own_claim_cause(snapshot: Snapshot, name: str) -> Finding | None:
    if refused := refusal(snapshot, ("PersistentVolumeClaim", name)):
        return refused
    if not snapshot.get("PersistentVolumeClaim", name):
        return pending("Starting", f"the claim {name} is being made")
    return data_claim_cause(snapshot, name)


def is_filled(snapshot: Snapshot, name: str) -> bool:
    """Some volumes are made writable only by their first Pod, so that must not be one that only reads."""
    claim = snapshot.get("PersistentVolumeClaim", name)
    return bool(claim and names.FILLING not in claim["metadata"].get("annotations", ()))


def data_claim_cause(snapshot: Snapshot, name: str) -> Finding | None:
    """Nothing for a claim that is bound, or that will bind when a Pod uses it."""
    claim = snapshot.get("PersistentVolumeClaim", name)
    if not claim:
        return problem("ClaimMissing", f"there is no claim {name}: set claimName, or use kubectl fedchain data upload")
    if claim["metadata"].get("deletionTimestamp"):
        return problem("ClaimDeleted", f"the claim {name} is being deleted, and goes when its Pods do")
    if not is_filled(snapshot, name):
        return pending("Uploading", f"the claim {name} waits for kubectl fedchain data upload to finish")
    if _is_bound(claim):
        return None
    wanted = claim["spec"].get("storageClassName")
    storage_class = snapshot.get("StorageClass", wanted or "")
    if storage_class and storage_class.get("volumeBindingMode") == "WaitForFirstConsumer":
        return None
    if storage_class:
        return (problem if is_old(snapshot, claim) else pending)("ClaimUnbound", f"the claim {name} is not bound yet")
    cause = f"there is no StorageClass {wanted}" if wanted else "it has no StorageClass, and no volume matches it"
    return problem("ClaimUnbound", f"the claim {name} is not bound: {cause}")


def public_claim_cause(snapshot: Snapshot, name: str) -> Finding | None:
    """Nothing for a claim that a task may read."""
    if objection := snapshot.private_claims.objection(name):
        return problem("ClaimPrivate", objection)
    if not (claim := snapshot.get("PersistentVolumeClaim", name)):
        return data_claim_cause(snapshot, name)
    return None if is_marked(claim) else problem("ClaimNotPublic", unmarked_advice(name, snapshot.namespace))


def retention(snapshot: Snapshot, claims: Iterable[str], contents: str) -> Finding:
    doomed = []
    for name in claims:
        claim = snapshot.get("PersistentVolumeClaim", name) or {"spec": {}}
        volume = snapshot.get("PersistentVolume", claim["spec"].get("volumeName", ""))
        if not volume:
            return Finding("Unknown", "ClaimUnbound", f"the claim {name} has no volume yet")
        if volume["spec"].get("persistentVolumeReclaimPolicy") != "Retain":
            doomed.append(volume["metadata"]["name"])
    if not doomed:
        return good("Retained", f"no volume with {contents} goes when the namespace does")
    advice = f"set persistentVolumeReclaimPolicy: Retain on {listing(doomed)}"
    return problem("NotRetained", f"deleting the namespace would destroy {contents}: {advice}")


def _pod_cause(snapshot: Snapshot, pod: Object) -> Finding | None:
    name, status = pod["metadata"]["name"], pod.get("status", {})
    claims = claims_in(pod)
    if unscheduled := condition_of(pod, "PodScheduled", "False"):
        stuck = problem("Unschedulable", f"the Pod {name} cannot be placed: {unscheduled.get('message')}")
        return worst(*(data_claim_cause(snapshot, claim) for claim in claims), stuck)
    for container in status.get("containerStatuses") or ():
        waiting = container["state"].get("waiting", {})
        ended = container["state"].get("terminated") or (
            container.get("lastState", {}).get("terminated") if waiting else None
        )
        if waiting.get("reason") in _PULL_REASONS:
            return problem("ImagePullFailed", f"the Pod {name} cannot pull the image {container['image']}")
        if ended and ended["exitCode"]:
            last_words = ended.get("message", "").strip().rsplit("\n", 1)[-1]
            return problem("PodCrashing", f"the Pod {name} ended with {ended.get('reason')}: {last_words}")
        if waiting.get("message"):
            return problem(waiting["reason"], f"the Pod {name} cannot start: {waiting['message']}")
    if status.get("phase") == "Succeeded" or condition_of(pod, "Ready"):
        return None
    unbound = [claim for claim in claims if not _is_bound(snapshot.get("PersistentVolumeClaim", claim))]
    if unbound and is_old(snapshot, pod):
        return problem("ClaimUnbound", f"the claim {unbound[0]} is not bound yet; its events say why")
    advice = f"; kubectl describe pod {name} says why that takes long" if is_old(snapshot, pod) else ""
    return pending("Starting", f"the Pod {name} is starting{advice}")


def workload_cause(snapshot: Snapshot, kind: str, name: str) -> Finding | None:
    """Nothing once a workload's Pods are running."""
    if refused := refusal(snapshot, ("Secret", name), ("Service", name), (kind, name)):
        return refused
    pods = [pod for pod in snapshot.pods_by_workload[name] if pod.get("status", {}).get("phase") != "Failed"]
    if pods:
        return worst(*(_pod_cause(snapshot, pod) for pod in pods))
    found = snapshot.get(kind, name)
    if found and (failure := condition_of(found, "ReplicaFailure")):
        return problem("PodRefused", f"the {kind} {name} cannot make its Pod: {failure['message']}")
    if (
        found
        and kind == "Job"
        and not found.get("status", {}).get("failed")
        and not condition_of(found, "Suspended", "False")
        and is_old(snapshot, found)
    ):
        return problem("PodRefused", f"the Job {name} has no Pod; kubectl describe job {name} says why")
    return pending("Starting", f"the {kind} {name} has no Pod yet")
