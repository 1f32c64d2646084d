"""Write the chart's Grafana dashboards: `python -m charts.dashboards`."""

from pathlib import Path

from grafana_foundation_sdk.builders import common, dashboard, prometheus, stat, table, timeseries
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models.dashboard import DataSourceRef, DataTransformerConfig, VariableRefresh

_SOURCE = DataSourceRef(type_val="prometheus", uid="${source}")
# In a query, `{}` stands for the dashboard's own selector.
_Panel = tuple[type, str, str, dict[str, str]]


def _slowest(histogram: str, by: str) -> str:
    return f"histogram_quantile(0.95, sum by (le, {by}) (rate({histogram}_bucket{{}}[$__rate_interval])))"


_CONSORTIUM: list[_Panel] = [
    (stat.Panel, "Tasks", "none", {"{{phase}}": "sum by (phase) (fedchain_task_phase{})"}),
    (stat.Panel, "Ready", "percentunit", {"{{kind}}": "avg by (kind) (fedchain_resource_ready{})"}),
    (stat.Panel, "Parts that answer", "percentunit", {"{{fedchain_component}}": "avg by (fedchain_component) (up{})"}),
    (
        stat.Panel,
        "Until a certificate ends",
        "s",
        {"": "min(fedchain_certificate_expiry_timestamp_seconds{}) - time()"},
    ),
    (
        timeseries.Panel,
        "Rounds done",
        "percentunit",
        {"{{task}}": "fedchain_task_rounds_closed{} / fedchain_task_rounds_planned{}"},
    ),
    (timeseries.Panel, "Accuracy", "percentunit", {"{{task}}": "fedchain_task_accuracy_ratio{}"}),
    (
        timeseries.Panel,
        "Least trusted",
        "percentunit",
        {"{{hospital}}": "bottomk(10, fedchain_hospital_trust_ratio{})"},
    ),
    (
        timeseries.Panel,
        "Least ε left",
        "none",
        {"{{hospital}} {{dataset}}": "bottomk(10, fedchain_hospital_budget_left_epsilon{})"},
    ),
    (timeseries.Panel, "Steps, 95th percentile", "s", {"{{step}}": _slowest("fedchain_step_duration_seconds", "step")}),
    (
        timeseries.Panel,
        "Traffic",
        "Bps",
        {
            "{{fedchain_component}} {{direction}}": "sum by (fedchain_component, direction) "
            "(rate(fedchain_transferred_bytes_total{}[$__rate_interval]))"
        },
    ),
    (
        timeseries.Panel,
        "Ledger, 95th percentile",
        "s",
        {"{{function}}": _slowest("fedchain_ledger_call_duration_seconds", "function")},
    ),
    (
        timeseries.Panel,
        "Store, 95th percentile",
        "s",
        {"{{operation}}": _slowest("fedchain_store_call_duration_seconds", "operation")},
    ),
    (
        timeseries.Panel,
        "Fabric's blocks, with monitoring.fabric",
        "none",
        {"{{service}}": "ledger_blockchain_height{}"},
    ),
    (
        timeseries.Panel,
        "Memory",
        "bytes",
        {"{{fedchain_component}}": "sum by (fedchain_component) (process_resident_memory_bytes{})"},
    ),
]
_TASK: list[_Panel] = [
    (
        stat.Panel,
        "Rounds",
        "none",
        {"closed": "fedchain_task_rounds_closed{}", "planned": "fedchain_task_rounds_planned{}"},
    ),
    (stat.Panel, "Accuracy", "percentunit", {"": "fedchain_task_accuracy_ratio{}"}),
    (stat.Panel, "Most ε spent", "none", {"": "max(fedchain_hospital_spent_epsilon{})"}),
    (stat.Panel, "Updates rejected", "none", {"": "sum(fedchain_hospital_updates_rejected{})"}),
    (
        timeseries.Panel,
        "Learning",
        "percentunit",
        {"accuracy": "fedchain_task_accuracy_ratio{}", "macro-F1": "fedchain_task_macro_f1_ratio{}"},
    ),
    (timeseries.Panel, "Recall", "percentunit", {"{{class}}": "fedchain_task_recall_ratio{}"}),
    (timeseries.Panel, "Steps of a round", "s", {"{{step}}": "fedchain_task_step_seconds{}"}),
    (
        timeseries.Panel,
        "Hospitals",
        "none",
        {"present": "sum(fedchain_hospital_present{})", "asked": "count(fedchain_hospital_present{})"},
    ),
    (timeseries.Panel, "Slowest to answer", "s", {"{{hospital}}": "topk(10, fedchain_hospital_answer_seconds{})"}),
    (table.Panel, "Rewards", "none", {"": "max by (hospital) (last_over_time(fedchain_hospital_reward{}[$__range]))"}),
]
_HOSPITAL: list[_Panel] = [
    (stat.Panel, "Trust", "percentunit", {"": "fedchain_hospital_trust_ratio{}"}),
    (stat.Panel, "ε left", "none", {"{{dataset}}": "fedchain_hospital_budget_left_epsilon{}"}),
    (stat.Panel, "Updates counted", "none", {"": "sum(fedchain_hospital_updates_counted{})"}),
    (stat.Panel, "Updates rejected", "none", {"": "sum(fedchain_hospital_updates_rejected{})"}),
    (timeseries.Panel, "ε spent", "none", {"{{task}}": "fedchain_hospital_spent_epsilon{}"}),
    (timeseries.Panel, "Present", "none", {"{{task}}": "fedchain_hospital_present{}"}),
    (timeseries.Panel, "Time to answer", "s", {"{{task}}": "fedchain_hospital_answer_seconds{}"}),
    (timeseries.Panel, "Size of an update", "bytes", {"{{task}}": "fedchain_hospital_update_bytes{}"}),
    (table.Panel, "Rewards", "none", {"": "max by (task) (last_over_time(fedchain_hospital_reward{}[$__range]))"}),
]


def _variable(label: str, series: str) -> dashboard.QueryVariable:
    query = f"label_values({series}, {label})"
    return (
        dashboard.QueryVariable(label).datasource(_SOURCE).query(query).refresh(VariableRefresh.ON_TIME_RANGE_CHANGED)
    )


def _dashboard(name: str, panels: list[_Panel], series: str | None) -> str:
    built = dashboard.Dashboard(f"FedChain: {name}").uid(f"fedchain-{name}").tags(["fedchain"]).refresh("30s")
    built.time("now-6h", "now").with_variable(dashboard.DatasourceVariable("source").type("prometheus"))
    built.with_variable(_variable("namespace", "fedchain_resource_ready"))
    selector = 'namespace="$namespace",fedchain_component!=""'
    if series:
        built.with_variable(_variable(name, f"{series}{{{selector}}}"))
        selector += f',{name}="${name}"'
    for kind, title, unit, queries in panels:
        width, height = (6, 4) if kind is stat.Panel else (12, 8)
        panel = kind().title(title).unit(unit).datasource(_SOURCE).span(width).height(height)
        for reference, (legend, query) in zip("ABCD", queries.items(), strict=False):
            target = prometheus.Dataquery().ref_id(reference).expr(query.replace("{}", f"{{{selector}}}"))
            panel.with_target(target.instant().format("table") if kind is table.Panel else target.legend_format(legend))
        if kind is stat.Panel:
            panel.reduce_options(common.ReduceDataOptions().calcs(["lastNotNull"]))
        if kind is table.Panel:
            layout = {"excludeByName": {"Time": True}, "renameByName": {"Value": title}}
            panel.with_transformation(DataTransformerConfig(id_val="organize", options=layout))
        built.with_panel(panel)
    return JSONEncoder(sort_keys=True, indent=1, ensure_ascii=False).encode(built.build()) + "\n"


def generated_files() -> dict[Path, str]:
    dashboards = {
        "consortium": (_CONSORTIUM, None),
        "task": (_TASK, "fedchain_task_phase"),
        "hospital": (_HOSPITAL, "fedchain_hospital_updates_counted"),
    }
    return {
        Path(f"charts/fedchain/dashboards/{name}.json"): _dashboard(name, *each) for name, each in dashboards.items()
    }


if __name__ == "__main__":
    for target, content in generated_files().items():
        target.write_text(content, encoding="utf-8")
