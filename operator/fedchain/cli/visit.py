"""A short-lived Pod, through which a command reaches a volume."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from fedchain.api.workload import Workload
from fedchain.cli.kubectl import Kubectl
from fedchain.controllers import names, pods
from fedchain.controllers.settings import OperatorSettings
from fedchain.errors import FedChainError

_START_SECONDS = 180
_POD_SECONDS = 6 * 3600


def operator_settings(kubectl: Kubectl, image: str | None) -> OperatorSettings:
    if image:
        return OperatorSettings(operator_image=image, trainer_image=image)
    selector = f"--selector=app.kubernetes.io/name=fedchain,{names.COMPONENT}=operator"
    try:
        deployment, *_ = kubectl.items("deployments", "--all-namespaces", selector)
    except (FedChainError, ValueError) as error:
        cause = error if isinstance(error, FedChainError) else "it is not installed"
        raise FedChainError(f"cannot find the operator's image, so install the chart or add --image: {cause}") from None
    return OperatorSettings.model_validate_json(deployment["spec"]["template"]["spec"]["containers"][0]["args"][-1])


@contextmanager
def visiting(
    kubectl: Kubectl,
    mount: pods.Mount,
    owner: Workload,
    labels: dict[str, str],
    settings: OperatorSettings,
    image: str,
) -> Iterator[str]:
    """It runs where the owner's Pods do, so that a new volume is made in the right place."""
    placement = owner.model_copy(update={"image": None, "resources": None})
    command = ["sleep", str(_POD_SECONDS)]
    pod = pods.Pod(
        "fedchain-visit", "visit", image, command, [mount], placement, settings, labels=labels, grace_seconds=1
    ).template()
    pod["spec"]["restartPolicy"] = "Never"
    pod["metadata"]["generateName"] = "fedchain-visit-"
    name = kubectl.create({"apiVersion": "v1", "kind": "Pod", **pod})["metadata"]["name"]
    try:
        deadline = time.monotonic() + _START_SECONDS
        while (status := kubectl.get("pod", name)["status"])["phase"] != "Running":
            waits = [each["state"].get("waiting", {}) for each in status.get("containerStatuses", ())]
            if time.monotonic() > deadline or any("Image" in each.get("reason", "") for each in waits):
                causes = (each["message"] for each in (*waits, *status.get("conditions", ())) if each.get("message"))
                raise FedChainError(f"the Pod for {mount.path} did not start: {next(causes, status['phase'])}")
            time.sleep(0.3)
        yield name
    finally:
        kubectl.run("delete", "pod", name, "--wait=false", "--ignore-not-found")
