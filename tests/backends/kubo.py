"""The private swarm that the operator makes, from the same files and the same start-up script."""

import time

from fedchain.store import swarm
from fedchain.store.settings import IpfsSettings
from tests.backends.processes import Processes, require, write_files
from tests.cluster.network import LOOPBACK
from tests.cluster.ports import accepts_connections, free_ports


def require_kubo():
    require(["ipfs"], "Kubo's releases")


class Kubo(Processes):
    def __init__(self, folder, replicas=2):
        require_kubo()
        super().__init__(folder)
        ports = free_ports(2 * replicas)
        self.replicas = [swarm.Replica("localhost", *pair) for pair in zip(ports[::2], ports[1::2], strict=True)]
        write_files(folder / "config", swarm.files(swarm.new_secret(), self.replicas, LOOPBACK))
        self.settings = IpfsSettings(
            urls=[f"http://{LOOPBACK}:{each.api_port}" for each in self.replicas], token=folder / "config/token"
        )
        for number in range(replicas):
            own = {"NODE": f"ipfs-{number}", "IPFS_PATH": str(folder / f"repo-{number}")}
            self.add(f"ipfs-{number}", ["sh", "-c", swarm.START, folder / "config"], swarm.ENVIRONMENT | own)

    def wait(self):
        deadline = time.monotonic() + 60
        for replica in self.replicas:
            while not accepts_connections(replica.api_port):
                assert time.monotonic() < deadline and all(each.poll() is None for each in self.running.values()), (
                    self.logs()
                )
                time.sleep(0.1)
        return self
