"""Process 1 of the cluster's namespaces. When it exits, the kernel kills the rest and drops their mounts."""

import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

from tests.cluster import cgroups, mounts, network, node, registry, storage
from tests.cluster.api_server import ApiServer
from tests.cluster.components import Components
from tests.cluster.programs import ClusterError

SETUP_FAILED = 125
NOT_RUNNABLE = 127
INTERRUPTED = 128 + signal.SIGINT


def main(state: Path, base_filesystems: list[Path], command: list[str]) -> int:
    if os.getpid() != 1:
        sys.exit("This rewrites /etc and the network of wherever it runs. Use `python -m tests.cluster`.")
    components = Components(state)
    started = time.monotonic()
    try:
        _start(components, base_filesystems)
    except KeyboardInterrupt:
        return INTERRUPTED
    except (ClusterError, OSError) as error:
        print(f"{components.log_tails()}\ncluster: {error}", file=sys.stderr)
        return SETUP_FAILED
    print(f"cluster: ready in {time.monotonic() - started:.0f} s; join it with {state}/enter", file=sys.stderr)

    signal.signal(signal.SIGINT, lambda *_: None)  # The command gets Ctrl-C too, and decides.
    try:
        process = subprocess.Popen(command)
    except OSError as error:
        print(f"cluster: cannot run {command[0]}: {error.strerror}", file=sys.stderr)
        return NOT_RUNNABLE
    status = _reap_until(process.pid)
    if status not in (0, INTERRUPTED):
        print(f"{components.log_tails()}\ncluster: {command[0]} exited with {status}", file=sys.stderr)
    return status


def _start(components: Components, base_filesystems: list[Path]) -> None:
    cgroups.enter(components.folder.name)
    mounts.isolate(components.folder)
    socket.sethostname(network.NODE_NAME)
    network.configure()
    node.start_runtime(components)
    registry.start(components, base_filesystems)
    api = ApiServer(components, network.NODE_ADDRESS)
    api.start()
    node.start(components, api)
    storage.start(components, api)
    node.wait_until_ready(components, api)


def _reap_until(pid: int) -> int:
    """Collects orphans, as process 1 must, until `pid` exits. Returns its status as a shell would."""
    while True:
        exited, status = os.wait()
        if exited == pid:
            code = os.waitstatus_to_exitcode(status)
            return code if code >= 0 else 128 - code


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), list(map(Path, sys.argv[2].split(os.pathsep))), sys.argv[3:]))
