"""The commands that a user types."""

import json
import os
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

from tests.samples import ROOT

# kubectl finds its plugin on PATH.
ENVIRONMENT = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
ENDLESS = {"rounds": 100_000, "privacy": {"enabled": False}, "training": {"localSteps": 1}}


def attempt(*command, text=None):
    return subprocess.run(
        list(map(str, command)), input=text, cwd=ROOT, env=ENVIRONMENT, capture_output=True, text=True
    )


def run(*command, text=None):
    completed = attempt(*command, text=text)
    assert completed.returncode == 0, f"{command}\n{completed.stdout[-3000:]}{completed.stderr[-3000:]}"
    return completed.stdout


def eventually(probe, seconds=120):
    """Repeats until the probe's assertions hold."""
    deadline = time.monotonic() + seconds
    while True:
        try:
            return probe()
        except AssertionError, KeyError:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.5)


@dataclass
class Namespace:
    name: str

    def kubectl(self, *arguments, text=None):
        return run("kubectl", *arguments, f"--namespace={self.name}", text=text)

    def apply(self, *documents):
        self.kubectl("apply", "-f", "-", text=json.dumps({"apiVersion": "v1", "kind": "List", "items": documents}))

    def get(self, *what):
        found = json.loads(self.kubectl("get", *what, "-o", "json"))
        return found.get("items", found)

    def patch(self, what, **spec):
        self.kubectl("patch", what, "--type=merge", "-p", json.dumps({"spec": spec}))

    def status(self, what="task/study"):
        return self.get(what)["status"]

    def expect(self, what, condition, reason, words=""):
        def probe():
            found = {each["type"]: each for each in self.status(what)["conditions"]}[condition]
            assert found["reason"] == reason, found
            assert words in found["message"], found
            return found["message"]

        return eventually(probe)

    def expect_training(self, rounds=40, task="study"):
        """Waits for rounds that began after this call."""
        reached = eventually(lambda: self.status(f"task/{task}")).get("round", 0)

        def probe():
            status = self.status(f"task/{task}")
            assert status["round"] > reached + rounds, status

        eventually(probe)

    def expect_no_writes_from_a_new_operator(self, release):
        def versions():
            kinds = "fedchain,deployments,statefulsets,services,secrets,jobs,pvc"
            return {
                (each["kind"], each["metadata"]["name"]): each["metadata"]["resourceVersion"]
                for each in self.get(kinds)
            }

        def settled():
            first = versions()
            time.sleep(3)
            assert versions() == first
            return first

        before = eventually(settled)
        release.namespace.kubectl("rollout", "restart", "deployment/fedchain-operator")
        release.namespace.kubectl("rollout", "status", "deployment/fedchain-operator", "--timeout=2m")
        assert settled() == before
