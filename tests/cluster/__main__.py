"""Runs a command beside a throw-away one-node Kubernetes cluster, and exits with the command's status.

Needs root. The cluster and the command share namespaces that have no route to the outside. The command finds
KUBECONFIG, PATH, and for `make images` REGISTRY, BASE_IMAGE and WHEELHOUSE, already set. CLUSTER_STATE names the
folder with the components' logs (logs/) and the volumes (volumes/).
"""

import argparse
import os
import shlex
import signal
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from tests.cluster import api_server, cache, cgroups, node, registry
from tests.cluster.inside import INTERRUPTED, SETUP_FAILED
from tests.cluster.programs import ClusterError, require, search_path

PROGRAMS = (
    *api_server.PROGRAMS,
    *("kube-controller-manager", "kube-scheduler", "kubelet", "kube-proxy", "kubectl", "helm", "coredns"),
    *("containerd", "ctr", "runc", "catatonit", str(node.CNI_PLUGINS / "bridge"), "ip", "iptables", "conntrack"),
    *("buildah", "docker-registry", "mmdebstrap", "micromamba", "unshare", "nsenter", "setpriv"),
)
NAMESPACES = ("--mount", "--net", "--uts", "--ipc")
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
INTERRUPT_GRACE_SECONDS = 10


def main() -> int:
    parser = argparse.ArgumentParser(
        prog="python -m tests.cluster", usage="%(prog)s -- COMMAND...", description=__doc__
    )
    parser.add_argument("command", nargs="+", metavar="COMMAND")
    command = parser.parse_args().command
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda received, _: sys.exit(128 + received))
    try:
        return _run(command)
    except KeyboardInterrupt:
        return INTERRUPTED
    except ClusterError as error:
        print(f"cluster: {error}", file=sys.stderr)
        return SETUP_FAILED


def _run(command: list[str]) -> int:
    if os.geteuid() != 0:
        raise ClusterError("only root can make the cluster's namespaces")
    # As if this interpreter's environment were activated, so that the command finds pytest and kubectl-fedchain.
    os.environ["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()])
    require(PROGRAMS)
    with ThreadPoolExecutor() as pool:
        current, earlier = (job.result() for job in [pool.submit(cache.current), pool.submit(cache.of_0_1)])

    # Not /tmp, which is often in memory: the images take gigabytes.
    with (
        tempfile.TemporaryDirectory(prefix="fedchain-cluster-", dir="/var/tmp") as folder,
        cgroups.created(Path(folder).name),
    ):
        state = Path(folder)
        settings = registry.environment(state) | {
            "PATH": search_path(),
            "KUBECONFIG": str(state / "kubeconfig"),
            "KUBECACHEDIR": str(state / "kubectl-cache"),
            "BASE_IMAGE": registry.base_image(current.base_filesystem),
            "WHEELHOUSE": str(current.wheelhouse),
            "BASE_IMAGE_0_1": registry.base_image(earlier.base_filesystem),
            "WHEELHOUSE_0_1": str(earlier.wheelhouse),
            "CLUSTER_STATE": str(state),
        }
        bases = f"{current.base_filesystem}{os.pathsep}{earlier.base_filesystem}"
        inherited = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
        process = subprocess.Popen(
            [
                *("setpriv", "--pdeathsig=KILL"),  # The cluster dies with this process, however that ends.
                *("unshare", *NAMESPACES, "--pid", "--mount-proc", "--kill-child"),
                *(sys.executable, "-m", "tests.cluster.inside", state, bases, *command),
            ],
            env=inherited | settings,
        )
        try:
            _write_enter_script(state / "enter", process.pid, settings)
            return process.wait()
        except KeyboardInterrupt:
            with suppress(subprocess.TimeoutExpired):
                process.wait(INTERRUPT_GRACE_SECONDS)  # pytest, for one, still has its report to print.
            raise
        finally:
            for number in STOP_SIGNALS:  # Nothing may cut the clean-up short.
                signal.signal(number, signal.SIG_IGN)
            process.kill()
            process.wait()


def _write_enter_script(path: Path, pid: int, settings: dict[str, str]) -> None:
    """`enter [COMMAND...]` runs one more command, or a shell, in the cluster while it lives."""
    nsenter = shlex.join(["nsenter", f"--target={pid}", *NAMESPACES, f"--pid=/proc/{pid}/ns/pid_for_children"])
    variables = shlex.join(f"{name}={value}" for name, value in settings.items())
    path.write_text(f'#!/bin/bash\nexec {nsenter} env --chdir="$PWD" {variables} "${{@:-bash}}"\n')
    path.chmod(0o700)


if __name__ == "__main__":
    sys.exit(main())
