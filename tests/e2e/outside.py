"""A machine outside the cluster, whose firewall lets no connection in."""

import subprocess
from contextlib import contextmanager
from dataclasses import dataclass

from tests.cluster.network import NODE_ADDRESS
from tests.e2e.shell import run

ADDRESS, _ROUTER = "10.201.0.2", "10.201.0.1"


@dataclass
class Outside:
    pid: int

    def command(self, *words):
        return ["nsenter", f"--net=/proc/{self.pid}/ns/net", *map(str, words)]

    def run(self, *words):
        return run(*self.command(*words))


@contextmanager
def outside():
    """It can reach the node's address, and nothing else."""
    with subprocess.Popen(["unshare", "--net", "sh", "-c", "echo; exec sleep 3600"], stdout=subprocess.PIPE) as holder:
        try:
            holder.stdout.readline()
            machine, link = Outside(holder.pid), f"ward{holder.pid}"
            run("ip", "link", "add", link, "type", "veth", "peer", "name", "eth0", "netns", holder.pid)
            run("ip", "address", "add", f"{_ROUTER}/30", "dev", link)
            run("ip", "link", "set", link, "up")
            for line in (
                f"ip address add {ADDRESS}/30 dev eth0",
                "ip link set eth0 up",
                f"ip route add {NODE_ADDRESS} via {_ROUTER}",
                "iptables -A INPUT -m conntrack --ctstate ESTABLISHED -j ACCEPT",
                "iptables -P INPUT DROP",
            ):
                machine.run(*line.split())
            yield machine
        finally:
            holder.kill()
