"""A real Prometheus scrapes what the chart's ServiceMonitors select, and answers the dashboards' queries."""

import json
import os
import re
import subprocess
import time
from contextlib import contextmanager
from string import Template

import pytest
import requests
import yaml

from tests import samples
from tests.cluster.ports import free_ports
from tests.e2e.shell import attempt, eventually, run
from tests.visit import budget

_META = "__meta_kubernetes_"


def job_for(monitor):
    """As the Prometheus operator would write it."""
    (endpoint,), labels = monitor["spec"]["endpoints"], monitor["spec"]["selector"]["matchLabels"]
    kept = {f"service_label_{re.sub('[./-]', '_', name)}": value for name, value in labels.items()}
    kept["endpoint_port_name"] = endpoint["port"]
    copied = {f"{_META}namespace": "namespace", f"{_META}service_name": "service"}
    copied |= {each["sourceLabels"][0]: each["targetLabel"] for each in endpoint["relabelings"]}
    return {
        "job_name": monitor["metadata"]["name"],
        "metrics_path": endpoint["path"],
        "honor_labels": endpoint["honorLabels"],
        "kubernetes_sd_configs": [{"role": "endpoints", "kubeconfig_file": os.environ["KUBECONFIG"]}],
        "relabel_configs": [
            *({"action": "keep", "source_labels": [_META + name], "regex": value} for name, value in kept.items()),
            *({"source_labels": [source], "target_label": target} for source, target in copied.items()),
        ],
    }


@contextmanager
def prometheus(folder):
    chart = run(
        "helm",
        "template",
        "fedchain",
        "charts/fedchain",
        "--set=image.registry=r",
        "--api-versions=monitoring.coreos.com/v1",
    )
    jobs = [job_for(each) for each in yaml.safe_load_all(chart) if each and each["kind"] == "ServiceMonitor"]
    (folder / "prometheus.yml").write_text(json.dumps({"global": {"scrape_interval": "2s"}, "scrape_configs": jobs}))
    address = f"127.0.0.1:{free_ports(1)[0]}"

    def ask(query):
        window = {"query": query, "start": began, "end": time.time(), "step": 1}
        return requests.get(f"http://{address}/api/v1/query_range", window, timeout=30).json()["data"]["result"]

    began = time.time()
    with subprocess.Popen(["prometheus", f"--web.listen-address={address}", "--log.level=error"], cwd=folder) as server:
        try:
            yield ask
        finally:
            server.kill()


def test_every_panel_has_data_and_the_doctor_names_what_is_wrong(uploaded, release, tmp_path):
    if "CLUSTER_STATE" not in os.environ:
        pytest.skip("NOT TESTED: only in our own cluster can Prometheus reach the Pods from here")
    release.require("peer", "orderer", "ipfs")
    *consortium, task = samples.consortium(budget(), records={}, rounds=150, rewards={"pool": 1000})
    variables = {
        "namespace": uploaded.name,
        "task": "study",
        "hospital": "a",
        "__rate_interval": "10s",
        "__range": "1h",
    }
    queries = {
        Template(target["expr"]).substitute(variables)
        for each in release.namespace.get("configmaps", "--selector=grafana_dashboard")
        for content in each["data"].values()
        for panel in json.loads(content)["panels"]
        for target in panel["targets"]
    }
    assert len(queries) > 30
    try:
        release.install("--set=monitoring.fabric=true")
        with prometheus(tmp_path) as ask:
            uploaded.apply(task)
            uploaded.expect("task/study", "Progressing", "ConsortiumMissing")
            unwell = attempt("kubectl", "fedchain", "doctor", "-n", uploaded.name)
            assert (unwell.returncode, unwell.stdout.count(": ok")) == (1, 4), unwell.stdout
            assert "TrainingTask study: there is no Consortium cardio" in unwell.stdout

            uploaded.apply(*consortium)
            uploaded.kubectl("fedchain", "status", "--watch")
            assert uploaded.kubectl("fedchain", "doctor").count(": ok") == 5

            def all_answered():
                answers = {each: ask(each) for each in queries}
                assert not [
                    query
                    for query, found in answers.items()
                    if all(value == "NaN" for each in found for _, value in each["values"])
                ]

            eventually(all_answered, 45)
            answering = {each["metric"]["fedchain_component"] for each in ask("up == 1")}
            assert answering == {"operator", "coordinator", "edge", "peer", "orderer", "ipfs"}
    finally:
        release.install("--reset-values")
