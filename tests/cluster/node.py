"""Everything that turns an API server into a cluster that runs Pods."""

import socket
from pathlib import Path

from tests.cluster import cuda
from tests.cluster.api_server import ApiServer
from tests.cluster.components import Components
from tests.cluster.network import NODE_ADDRESS, NODE_NAME, POD_RANGE
from tests.cluster.registry import PAUSE_IMAGE

CNI_PLUGINS = Path("/usr/lib/cni")
RUNTIME_SOCKET = Path("/run/containerd/containerd.sock")


def start_runtime(components: Components) -> None:
    bridge = {
        "type": "bridge",
        "bridge": "pods0",
        "isDefaultGateway": True,
        "hairpinMode": True,  # So that a Pod can reach itself through its Service.
        "ipam": {"type": "host-local", "subnet": POD_RANGE},
    }
    network = components.write("cni/pods.conflist", {"cniVersion": "0.4.0", "name": "pods", "plugins": [bridge]})
    settings = f"""
        version = 2
        root = "{components.folder / "containerd"}"
        disabled_plugins = ["io.containerd.internal.v1.opt"]  # It would write to the host's /opt.
        [plugins."io.containerd.grpc.v1.cri"]
        sandbox_image = "{PAUSE_IMAGE}"
        restrict_oom_score_adj = true  # Lowering the score takes a capability that a sandboxed root may lack.
        disable_apparmor = true  # Profiles are machine-wide.
        cni = {{ bin_dir = "{CNI_PLUGINS}", conf_dir = "{network.parent}" }}
        [plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
        runtime_type = "io.containerd.runc.v2"
        base_runtime_spec = "{components.write("runtime.json", cuda.runtime_spec())}"
    """
    components.start("containerd", "containerd", "--config", components.write("containerd.toml", settings))


def start(components: Components, api: ApiServer) -> None:
    components.wait_until("containerd", RUNTIME_SOCKET.exists)
    _start_kubelet(components, api)
    # Every component uses the administrator's kubeconfig: RBAC is under test for workloads only.
    kubeconfig = f"--kubeconfig={api.kubeconfig}"
    alone = [kubeconfig, "--leader-elect=false", "--secure-port=0", "--kube-api-qps=200", "--kube-api-burst=400"]
    components.start(
        "kube-controller-manager",
        "kube-controller-manager",
        *alone,
        f"--root-ca-file={api.ca}",
        f"--flex-volume-plugin-dir={components.folder / 'volume-plugins'}",
    )
    components.start("kube-scheduler", "kube-scheduler", *alone)
    components.start(
        "kube-proxy",
        "kube-proxy",
        kubeconfig,
        f"--cluster-cidr={POD_RANGE}",
        "--conntrack-max-per-core=0",  # The limit is machine-wide.
        "--iptables-min-sync-period=0",
    )
    _start_dns(components, api)


def wait_until_ready(components: Components, api: ApiServer) -> None:
    def schedulable() -> bool:
        node = api.get(f"/api/v1/nodes/{NODE_NAME}")
        conditions = {condition["type"]: condition["status"] for condition in node["status"]["conditions"]}
        return conditions["Ready"] == "True" and not node["spec"].get("taints")

    components.wait_until("the node", schedulable)
    components.wait_until("the controllers", lambda: api.get("/api/v1/namespaces/default/serviceaccounts/default"))
    components.wait_until("DNS", lambda: socket.gethostbyname("kubernetes.default.svc.cluster.local"))


def _start_kubelet(components: Components, api: ApiServer) -> None:
    settings = {
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "syncFrequency": "10s",  # So that certificates which last a minute or two are delivered in time.
        "kind": "KubeletConfiguration",
        "address": NODE_ADDRESS,
        "tlsCertFile": str(api.serving.certificate),
        "tlsPrivateKeyFile": str(api.serving.key),
        "authentication": {"x509": {"clientCAFile": str(api.ca)}},
        "containerRuntimeEndpoint": f"unix://{RUNTIME_SOCKET}",
        "cgroupDriver": "cgroupfs",
        "failCgroupV1": False,
        "failSwapOn": False,
        "protectKernelDefaults": True,  # Check the stand-ins in mounts.py; never write the host's settings.
        "clusterDNS": [NODE_ADDRESS],
        "clusterDomain": "cluster.local",
        "resolvConf": "",
        "volumePluginDir": str(components.folder / "volume-plugins"),
        # How full the host's disk is says nothing about the cluster.
        "evictionHard": {"memory.available": "100Mi"},
        "imageGCHighThresholdPercent": 100,
        "nodeStatusUpdateFrequency": "1s",
        "registryPullQPS": 0,
    }
    components.start(
        "kubelet",
        "kubelet",
        f"--config={components.write('kubelet.yaml', settings)}",
        f"--kubeconfig={api.kubeconfig}",
        f"--root-dir={components.folder / 'kubelet'}",
        f"--node-ip={NODE_ADDRESS}",
    )


def _start_dns(components: Components, api: ApiServer) -> None:
    # No cache, so a new Service resolves at once, and no upstream, so other names fail at once.
    settings = f"""
        cluster.local {{
            bind {NODE_ADDRESS}
            errors
            kubernetes {{
                kubeconfig {api.kubeconfig} test
            }}
        }}
        . {{
            bind {NODE_ADDRESS}
            template ANY ANY {{
                rcode NXDOMAIN
            }}
        }}
    """
    components.start("coredns", "coredns", "-conf", components.write("Corefile", settings))
