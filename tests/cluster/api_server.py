"""etcd and the API server: enough to test CRDs, CEL rules and RBAC, and the first part of the whole cluster."""

import json
import ssl
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from http.client import HTTPResponse, HTTPSConnection
from pathlib import Path

from tests.cluster.certificates import Authority
from tests.cluster.components import Components
from tests.cluster.network import API_SERVICE_ADDRESS, LOOPBACK, SERVICE_RANGE
from tests.cluster.ports import accepts_connections, free_ports
from tests.cluster.programs import ClusterError, require, run

PROGRAMS = ("etcd", "etcdctl", "kube-apiserver")
_ETCD_URL = "etcd.url"


@contextmanager
def control_plane() -> Iterator[Path]:
    """Yields an administrator's kubeconfig for a new API server on loopback.

    No controller runs: Pods never start, nothing is garbage-collected and a deleted namespace stays Terminating.
    """
    require(PROGRAMS)
    with tempfile.TemporaryDirectory(prefix="fedchain-api-") as folder:
        components = Components(Path(folder))
        try:
            server = ApiServer(components, LOOPBACK)
            # Both of these wait on things that only a whole cluster has.
            server.start("--endpoint-reconciler-type=none", "--disable-admission-plugins=ServiceAccount")
            yield server.kubeconfig
        except ClusterError as error:
            error.add_note(components.log_tails())
            raise
        finally:
            components.stop()


def expire_watches(kubeconfig: Path) -> None:
    """Drops etcd's history, as a restart drops the API server's cache, so that no watch can resume where it was."""
    etcdctl = ["etcdctl", f"--endpoints={(kubeconfig.parent / _ETCD_URL).read_text()}"]
    run(*etcdctl, "compact", json.loads(run(*etcdctl, "get", "any", "--write-out=json"))["header"]["revision"])


class ApiServer:
    def __init__(self, components: Components, address: str):
        self._components = components
        self._address = address
        self._port, self._etcd_port, self._peer_port = free_ports(3)
        authority = Authority(components.folder / "pki")
        self.ca = authority.certificate
        self.serving = authority.server([address, API_SERVICE_ADDRESS])
        self._admin = authority.administrator()
        self._tls = ssl.create_default_context(cafile=self.ca)
        self._tls.load_cert_chain(self._admin.certificate, self._admin.key)
        self.kubeconfig = self._write_kubeconfig()

    def start(self, *flags: str) -> None:
        etcd, peer = f"http://{LOOPBACK}:{self._etcd_port}", f"http://{LOOPBACK}:{self._peer_port}"
        self._components.write(_ETCD_URL, etcd)
        self._components.start(
            "etcd",
            "etcd",
            f"--data-dir={self._components.folder / 'etcd'}",
            f"--listen-client-urls={etcd}",
            f"--advertise-client-urls={etcd}",
            f"--listen-peer-urls={peer}",
            f"--initial-advertise-peer-urls={peer}",
            f"--initial-cluster=default={peer}",
            "--heartbeat-interval=20",  # A lone member waits out an election before it serves.
            "--election-timeout=100",
            "--unsafe-no-fsync",
        )
        self._components.wait_until("etcd", lambda: accepts_connections(self._etcd_port))
        self._components.start(
            "kube-apiserver",
            "kube-apiserver",
            f"--etcd-servers={etcd}",
            f"--bind-address={self._address}",
            f"--advertise-address={self._address}",
            f"--secure-port={self._port}",
            f"--tls-cert-file={self.serving.certificate}",
            f"--tls-private-key-file={self.serving.key}",
            f"--client-ca-file={self.ca}",
            "--authorization-mode=RBAC",
            "--watch-cache=false",  # It needs progress reports that older etcd releases do not send.
            f"--service-cluster-ip-range={SERVICE_RANGE}",
            "--service-account-issuer=https://kubernetes.default.svc.cluster.local",
            f"--service-account-key-file={self.serving.key}",
            f"--service-account-signing-key-file={self.serving.key}",
            f"--kubelet-client-certificate={self._admin.certificate}",
            f"--kubelet-client-key={self._admin.key}",
            "--kubelet-preferred-address-types=InternalIP",
            *flags,
        )
        self._components.wait_until("the API server", lambda: self._call("GET", "/readyz"))
        self._components.wait_until("the default namespace", lambda: self.get("/api/v1/namespaces/default"))

    def get(self, path: str) -> dict:
        return json.loads(self._call("GET", path))

    def create(self, path: str, body: dict) -> None:
        self._call("POST", path, json.dumps(body))

    def delete(self, path: str) -> None:
        self._call("DELETE", path)

    def watch(self, path: str) -> Iterator[dict]:
        """Yields every object of a collection, and then each one that is added or changed."""
        with self._request("GET", f"{path}?watch=true", timeout=None) as response:
            for event in map(json.loads, response):
                if event["type"] in ("ADDED", "MODIFIED"):
                    yield event["object"]

    def _call(self, method: str, path: str, body: str | None = None) -> bytes:
        with self._request(method, path, body) as response:
            return response.read()

    @contextmanager
    def _request(
        self, method: str, path: str, body: str | None = None, timeout: float | None = 60
    ) -> Iterator[HTTPResponse]:
        with closing(HTTPSConnection(self._address, self._port, context=self._tls, timeout=timeout)) as connection:
            connection.request(method, path, body, {"Content-Type": "application/json"})
            with connection.getresponse() as response:
                if response.status >= 300:
                    raise ClusterError(f"{method} {path}: {response.status} {response.read().decode()}")
                yield response

    def _write_kubeconfig(self) -> Path:
        cluster = {"server": f"https://{self._address}:{self._port}", "certificate-authority": str(self.ca)}
        user = {"client-certificate": str(self._admin.certificate), "client-key": str(self._admin.key)}
        path = self._components.write(
            "kubeconfig",
            {
                "apiVersion": "v1",
                "kind": "Config",
                "clusters": [{"name": "test", "cluster": cluster}],
                "users": [{"name": "admin", "user": user}],
                "contexts": [{"name": "test", "context": {"cluster": "test", "user": "admin"}}],
                "current-context": "test",
            },
        )
        path.chmod(0o600)
        return path
