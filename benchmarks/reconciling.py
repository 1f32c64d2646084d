"""The operator against a real API server, with 1,000 HospitalClients and a task that asks them all."""

import asyncio
import json
import multiprocessing
import subprocess
import time
from typing import Any

import psutil

from benchmarks.common import say
from fedchain.api.workload import Storage
from fedchain.controllers import children
from tests import samples
from tests.cluster import control_plane, search_path
from tests.cluster.operator import operate

HOSPITALS, ZONES = 1000, 10
# Long enough for several of the operator's routine passes.
_IDLE_SECONDS = 35
_WRITES = ("POST", "PUT", "PATCH", "APPLY", "DELETE")
_OURS = ("consortia", "meczones", "hospitalclients", "trainingtasks")
_CHILDREN = ("secrets", "persistentvolumeclaims", "jobs", "deployments", "services")


async def measure() -> dict[str, Any]:
    def kubectl(*arguments: object, text: str | None = None) -> str:
        command = ["kubectl", f"--kubeconfig={kubeconfig}", f"--cache-dir={kubeconfig.parent}/cache", *arguments]
        return subprocess.check_output(list(map(str, command)), input=text, text=True, env={"PATH": search_path()})

    def create(*documents: dict) -> None:
        kubectl("create", "-f", "-", text=json.dumps({"apiVersion": "v1", "kind": "List", "items": documents}))

    def writes() -> int:
        """By the API server's own count."""
        lines = kubectl("get", "--raw=/metrics").splitlines()
        return sum(
            int(float(line.split()[-1]))
            for line in lines
            if line.startswith("apiserver_request_total")
            and any(f'verb="{verb}"' in line for verb in _WRITES)
            and any(f'resource="{plural}"' in line for plural in (*_OURS, *_CHILDREN, "events"))
        )

    def settled(quiet: float) -> dict[str, float]:
        began = last = time.perf_counter()
        first = seen = writes()
        while time.perf_counter() - last < quiet:
            time.sleep(2)
            assert process.is_alive()
            if (now := writes()) != seen:
                seen, last = now, time.perf_counter()
        return {"seconds": round(last - began), "writes": seen - first}

    with control_plane() as kubeconfig:
        kubectl("create", "-f", samples.ROOT / "crds")
        kubectl("wait", "crds", "--all", "--for=condition=Established")
        create(
            samples.resource("Consortium", "cardio", **samples.EMBEDDED),
            *(samples.resource("MECZone", f"zone-{each}", consortium="cardio") for each in range(ZONES)),
            *(samples.hospital(f"hospital-{each}", f"zone-{each % ZONES}") for each in range(HOSPITALS)),
            *(children.claim(f"data-hospital-{each}", Storage()) for each in range(HOSPITALS)),
            samples.task(),
        )
        process = multiprocessing.get_context("spawn").Process(target=operate, args=[kubeconfig], daemon=True)
        process.start()
        try:
            say("reconciling")
            figures: dict[str, Any] = {"from nothing": settled(25)}
            operator = psutil.Process(process.pid)
            before, used = writes(), sum(operator.cpu_times()[:2])
            await asyncio.sleep(_IDLE_SECONDS)
            figures["idle"] = {
                "writes": writes() - before,
                "cores": round((sum(operator.cpu_times()[:2]) - used) / _IDLE_SECONDS, 2),
                "megabytes": round(operator.memory_info().rss / 1e6),
            }
            create(samples.hospital("latecomer", "zone-0"))
            began = time.perf_counter()
            kubectl("wait", "hospital/latecomer", "--for=jsonpath={.status.observedGeneration}=1", "--timeout=2m")
            figures["seconds for one more hospital"] = round(time.perf_counter() - began, 1)
            found = json.loads(kubectl("get", ",".join((*_OURS, "jobs")), "-o", "json"))["items"]
            figures["jobs"] = sum(each["kind"] == "Job" for each in found)
            figures["bytes of the largest status"] = max(len(json.dumps(each["status"])) for each in found)
            return {"cases": [], "figures": figures}
        finally:
            process.kill()
            process.join()
