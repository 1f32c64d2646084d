"""The cluster's addresses, and the network namespace in which they exist."""

from pathlib import Path

from tests.cluster.programs import run

LOOPBACK = "127.0.0.1"
NODE_NAME = "node"
NODE_ADDRESS = "10.200.0.1"
POD_RANGE = "10.244.0.0/16"
SERVICE_RANGE = "10.96.0.0/16"
API_SERVICE_ADDRESS = "10.96.0.1"
REGISTRY_PORT = 5000
REGISTRY = f"{LOOPBACK}:{REGISTRY_PORT}"


def configure() -> None:
    """Sets up a new network namespace. Needs a private /etc."""
    run("ip", "link", "set", "lo", "up")
    # Packets to Services need a route before iptables can redirect them. A bridge with no ports leads nowhere.
    run("ip", "link", "add", "node0", "type", "bridge")
    run("ip", "address", "add", f"{NODE_ADDRESS}/24", "dev", "node0")
    run("ip", "link", "set", "node0", "up")
    run("ip", "route", "add", "default", "dev", "node0")
    for setting in ("ipv4/ip_forward", "bridge/bridge-nf-call-iptables"):  # Each namespace has its own.
        Path("/proc/sys/net", setting).write_text("1")

    _replace("/etc/hosts", f"{LOOPBACK} localhost\n{NODE_ADDRESS} {NODE_NAME}\n")
    # The command under test can then reach Services by name, as a Pod does.
    _replace("/etc/resolv.conf", f"nameserver {NODE_ADDRESS}\nsearch svc.cluster.local cluster.local\n")


def _replace(name: str, text: str) -> None:
    path = Path(name)
    path.unlink(missing_ok=True)  # It may be a link out of /etc.
    path.write_text(text)
