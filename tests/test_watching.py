"""Metrics, alerts and the chart. A real Prometheus runs the dashboards' queries in e2e."""

import asyncio
import json
import shutil
import subprocess
import urllib.request

import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families

from charts import dashboards
from fedchain.federation.coordinator import watching
from tests import samples
from tests.cluster import search_path
from tests.cluster.ports import free_ports
from tests.federation import Federation, in_a_loop, running
from tests.visit import budget


def tool(program, *arguments, text=None):
    if not (path := shutil.which(program, path=search_path())):
        pytest.skip(f"NOT TESTED: {program} is not on PATH")
    return subprocess.run([path, *arguments], input=text, cwd=samples.ROOT, capture_output=True, text=True)


def rendered(*flags):
    return tool("helm", "template", "fedchain", "charts/fedchain", "--set=image.registry=r", *flags)


class Watched(Federation):
    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options)
        self.metrics = {
            name: f"127.0.0.1:{port}" for name, port in zip(("coordinator", "north"), free_ports(2), strict=True)
        }

    async def scraped(self):
        def read():
            with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
                f"http://{self.metrics['north']}"
            ) as reply:
                return reply.read().decode()

        return await asyncio.to_thread(read)


@in_a_loop
async def test_the_metrics_agree_with_the_result_keep_the_conventions_and_go_with_their_task(folder, monkeypatch):
    monkeypatch.setattr(watching, "_READ_SECONDS", 0.05)
    async with running(folder, kind=Watched, dataset=budget(), rewards={"pool": 900}) as federation:
        result, _ = await federation.finished()
        await asyncio.gather(*(federation.parts[name] for name in "abc"), asyncio.sleep(0.5))
        text = await federation.scraped()
        federation.director.declare(federation.declaration().model_copy(update={"tasks": {}}))
        await asyncio.sleep(0.5)
        assert "study" not in await federation.scraped()
    found = {
        (each.name.removeprefix("fedchain_"), *each.labels.values()): each.value
        for family in text_string_to_metric_families(text)
        for each in family.samples
    }
    own = result.hospitals["a"]
    assert found["task_accuracy_ratio", "study"] == result.test.accuracy
    assert [found[name, "a", "study"] for name in ("hospital_reward", "hospital_spent_epsilon")] == [
        own.reward,
        own.epsilon,
    ]
    assert found["hospital_updates_counted", "a", "study"] == own.counted
    assert 2 < found["hospital_budget_left_epsilon", "vitals", "a", "Patient"] < 3
    assert found["hospital_update_bytes", "a", "study"] > 65_000
    assert {key[1] for key in found if key[0] == "task_step_seconds"} == {"open", "collect", "fix", "close", "commit"}
    checked = tool("promtool", "check", "metrics", text=text)
    assert checked.returncode == 0, checked.stderr


def test_each_alert_fires_when_it_should_and_says_what_to_do():
    checked = tool("promtool", "test", "rules", "tests/alerts.yaml")
    assert checked.returncode == 0, checked.stdout + checked.stderr
    (group,) = yaml.safe_load((samples.ROOT / "charts/fedchain/alerts.yaml").read_text())["groups"]
    tested = (samples.ROOT / "tests/alerts.yaml").read_text()
    assert all(each["alert"] in tested and each["annotations"]["action"] for each in group["rules"])


def test_the_dashboards_are_up_to_date():
    for path, content in dashboards.generated_files().items():
        assert (samples.ROOT / path).read_text() == content, "run make generate"


@pytest.mark.parametrize(("flags", "monitors"), [([], 0), (["--api-versions=monitoring.coreos.com/v1"], 3)])
def test_the_chart_fits_a_cluster_with_or_without_the_prometheus_operator(flags, monitors):
    objects = list(filter(None, yaml.safe_load_all(rendered(*flags).stdout)))
    kinds = [each["kind"] for each in objects]
    assert (kinds.count("ServiceMonitor"), kinds.count("PrometheusRule")) == (monitors, bool(monitors))
    maps = [each["data"] for each in objects if "grafana_dashboard" in (each["metadata"].get("labels") or ())]
    uids = {json.loads(content)["uid"] for each in maps for content in each.values()}
    assert uids == {"fedchain-consortium", "fedchain-task", "fedchain-hospital"}


@pytest.mark.parametrize("value", ["watchNamespace=x", "image.pullPolicy=Sometimes", "monitoring.fabric=yes"])
def test_a_misspelt_value_is_refused(value):
    assert value.split("=")[0].split(".")[-1] in rendered(f"--set={value}").stderr
