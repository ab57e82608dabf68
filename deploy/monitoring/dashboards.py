"""Writes Grafana's dashboards. Run `./dev dashboards` after a change here, and commit the JSON."""

import argparse
from pathlib import Path

from grafana_foundation_sdk.builders import common, dashboard, prometheus, stat, table, timeseries
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models import common as options
from grafana_foundation_sdk.models import dashboard as model
from grafana_foundation_sdk.models.prometheus import PromQueryFormat

SOURCE = options.DataSourceRef(type_val="prometheus", uid="${datasource}")
ONE_JOB = 'job_id="$job_id"'
WORKER = "{{node}} {{component}} {{rank}}"
NAME_ONLY = options.BigValueTextMode.NAME
JOB_LINK = "/d/millrace-job?var-job_id=${__data.fields.job_id}&${__url_time_range}"


def rate(series: str) -> str:
    return f"rate({series}[$__rate_interval])"


def of_job(name: str, *matchers: str) -> str:
    return f"millrace_coordinator_job_{name}{{{', '.join([ONE_JOB, *matchers])}}}"


def query(expression: str, legend: str, number: int = 0) -> prometheus.Dataquery:
    return prometheus.Dataquery().expr(expression).legend_format(legend).ref_id(chr(65 + number))


def figure(title: str, expression: str, unit: str = "none") -> stat.Panel:
    """The value now, or for a job, whose series end with it, its last."""
    last = common.ReduceDataOptions().calcs(["lastNotNull"])
    target = query(expression, title)
    plain = dashboard.FieldColor().mode(model.FieldColorModeId.FIXED).fixed_color("text")
    return (
        stat.Panel()
        .title(title)
        .datasource(SOURCE)
        .with_target(target.range() if ONE_JOB in expression else target.instant())
        .unit(unit)
        .reduce_options(last)
        .graph_mode(options.BigValueGraphMode.NONE)
        .color_scheme(plain)
        .span(6)
        .height(4)
    )


def chart(title: str, unit: str, lines: dict[str, str], note: str = "") -> timeseries.Panel:
    """`lines` has each query by its legend. A legend that ends in "limit" gets a dashed line."""
    legend = common.VizLegendOptions().show_legend(True).placement(options.LegendPlacement.BOTTOM)
    dashed = model.DynamicConfigValue("custom.lineStyle", {"fill": "dash", "dash": [10, 10]})
    panel = timeseries.Panel().title(title).description(note).datasource(SOURCE).unit(unit).min(0)
    for number, (name, expression) in enumerate(lines.items()):
        panel.with_target(query(expression, name, number).range())
    if any(name.endswith("limit") for name in lines):
        panel.override_by_regexp("/.*limit$/", [dashed])
    return panel.legend(legend).span(12).height(8)


def stacked(panel: timeseries.Panel) -> timeseries.Panel:
    stacking = common.StackingConfig().mode(options.StackingMode.NORMAL)
    return panel.stacking(stacking).fill_opacity(40)


def jobs_table() -> table.Panel:
    jobs = (
        "sum by (job_id, name, dataset, state) ((millrace_coordinator_job_state == 1)"
        " * on (instance, job_id) group_left (name, dataset) millrace_coordinator_job_info)"
    )
    columns = model.DataTransformerConfig(
        id_val="organize", options={"excludeByName": {"Time": True, "Value": True}}
    )
    link = model.DynamicConfigValue("links", [{"title": "This job", "url": JOB_LINK}])
    return (
        table.Panel()
        .title("Jobs that are on nodes, or just were")
        .datasource(SOURCE)
        .with_target(query(jobs, "").instant().format(PromQueryFormat.TABLE))
        .with_transformation(columns)
        .override_by_name("job_id", [link])
        .span(12)
        .height(8)
    )


def board(name: str) -> dashboard.Dashboard:
    others = dashboard.DashboardLink("Millrace").type(model.DashboardLinkType.DASHBOARDS)
    return (
        dashboard.Dashboard(f"Millrace {name}")
        .uid(f"millrace-{name}")
        .tags(["millrace"])
        .link(others.tags(["millrace"]).keep_time(True))
        .refresh("10s")
        .time("now-30m", "now")
        .tooltip(model.DashboardCursorSync.CROSSHAIR)
        .with_variable(
            dashboard.DatasourceVariable("datasource").label("Source").type("prometheus")
        )
    )


def add_row(to: dashboard.Dashboard, title: str, *panels: timeseries.Panel | table.Panel) -> None:
    to.with_row(dashboard.Row(title))
    for panel in panels:
        to.with_panel(panel)


def cluster() -> dashboard.Dashboard:
    page = board("cluster")
    for title, expression in {
        "Running": 'sum(millrace_coordinator_jobs{state=~"loading|running"})',
        "Queued": 'sum(millrace_coordinator_jobs{state="queued"})',
        "Nodes": "sum(millrace_coordinator_node_up) or vector(0)",
        "Nodes lost": "sum(1 - millrace_coordinator_node_up) or vector(0)",
    }.items():
        page.with_panel(figure(title, expression))
    waiting_or_busy = 'millrace_coordinator_jobs{state=~"queued|loading|running"}'
    add_row(
        page,
        "Jobs",
        jobs_table(),
        stacked(chart("Jobs that have not ended", "none", {"{{state}}": waiting_or_busy})),
        chart("Sampled edges", "cps", {"all jobs": rate("millrace_coordinator_edges_total")}),
        chart(
            "Endings and restarts in the hour before",
            "none",
            {
                "{{state}}": "round(increase(millrace_coordinator_ended_jobs_total[1h]))",
                "restarts": "round(increase(millrace_coordinator_restarts_total[1h]))",
            },
        ),
    )
    on_nodes = 'process_cpu_seconds_total{component=~"node|sampler|trainer"}'
    add_row(
        page,
        "Devices",
        stacked(chart("Workers", "none", {"{{node}} {{device}}": "millrace_node_workers"})),
        chart(
            "Busy cores",
            "none",
            {
                "{{node}}": f"sum by (node) ({rate(on_nodes)})",
                "{{node}} limit": "millrace_node_cores",
            },
        ),
    )
    gpu_total = "millrace_node_gpu_memory_total_bytes"
    add_row(
        page,
        "Memory",
        chart(
            "Host memory",
            "bytes",
            {
                "{{node}}": "millrace_node_memory_used_bytes",
                "{{node}} planned": "millrace_node_memory_planned_bytes",
                "{{node}} jobs' limit": "millrace_node_memory_allowed_bytes",
                "{{node}} limit": "millrace_node_memory_limit_bytes",
            },
            "Without the page cache. In a container, the container's.",
        ),
        chart(
            "GPU memory",
            "bytes",
            {
                "{{node}} {{device}}": f"{gpu_total} - millrace_node_gpu_memory_free_bytes",
                "{{node}} {{device}} limit": gpu_total,
            },
        ),
        stacked(
            chart(
                "Shared segments",
                "bytes",
                {"{{segment}}": "sum by (segment) (millrace_node_segment_bytes) > 0"},
            )
        ),
        stacked(
            chart(
                "Private memory",
                "bytes",
                {"{{component}}": "sum by (component) (millrace_process_private_memory_bytes)"},
            )
        ),
    )
    return page


def job() -> dashboard.Dashboard:
    page = board("job").with_variable(
        dashboard.QueryVariable("job_id")
        .label("Job")
        .datasource(SOURCE)
        .query("label_values(millrace_coordinator_job_info, job_id)")
        .refresh(model.VariableRefresh.ON_TIME_RANGE_CHANGED)
    )
    step, batches = of_job("step"), rate(of_job("batches_total"))
    about = query(of_job("info"), "{{name}} {{dataset}}").range()
    page.with_panel(
        figure("Job", of_job("info")).targets([about]).text_mode(NAME_ONLY).span(24).height(3)
    )
    page.with_panel(figure("Done", f"{step} / ({of_job('final_step')} > 0)", "percentunit"))
    page.with_panel(figure("Steps", step, "locale"))
    page.with_panel(figure("Newest checkpoint's step", of_job("checkpoint_step"), "locale"))
    page.with_panel(figure("Restarts", of_job("restarts_total")))
    add_row(
        page,
        "Learning",
        chart("Loss", "none", {"batch": of_job("loss"), "{{split}}": of_job("epoch_loss")}),
        chart("Accuracy", "percentunit", {"{{split}}": of_job("accuracy_ratio")}),
    )
    stages = (
        f"{rate(of_job('stage_seconds_total'))} / ignoring (stage) group_left () ({batches} > 0)"
    )
    hits, misses = (rate(of_job(f"cache_{kind}_total")) for kind in ("hits", "misses"))
    waits = {
        f"{role}s, for {what}": f"avg({rate(f'millrace_{role}_wait_seconds_total{{{ONE_JOB}}}')})"
        for role, what in (("trainer", "batches"), ("sampler", "free slots"))
    }
    for role, match in (("trainer", "!="), ("sampler", "=")):
        waited = "sum(" + of_job("wait_seconds_total", f'role="{role}"') + ")"
        worked = "sum(" + of_job("stage_seconds_total", f'stage{match}"sample"') + ")"
        waits[f"{role}s, since the start"] = f"{waited} / ({waited} + {worked})"
    add_row(
        page,
        "Speed",
        chart(
            "Throughput",
            "cps",
            {kind: rate(of_job(f"{kind}_total")) for kind in ("edges", "seeds", "steps")},
        ),
        stacked(chart("Time for a batch, by stage", "s", {"{{stage}}": stages})),
        chart(
            "Queue depth",
            "none",
            {"ready": of_job("queue_depth"), "limit": of_job("queue_slots")},
            "Full means that the trainers set the pace, and empty the samplers.",
        ),
        chart("Which side waits", "percentunit", waits, "If the trainers wait, add samplers."),
        chart(
            "Cache hit rate",
            "percentunit",
            {"hits": f"{hits} / ({hits} + {misses} > 0)"},
            "Empty for a job without a feature cache.",
        ),
        chart(
            "Restarts and state",
            "none",
            {"restarts": of_job("restarts_total"), "{{state}}": f"{of_job('state')} == 1"},
        ),
    )
    add_row(
        page,
        "Memory",
        chart(
            "Private memory, by process",
            "bytes",
            {WORKER: f"millrace_process_private_memory_bytes{{{ONE_JOB}}}"},
            "The graph and the features are shared, and are on the cluster's dashboard.",
        ),
        chart(
            "GPU memory, by process",
            "bytes",
            {
                WORKER.replace("{{component}}", role): (
                    f"millrace_{role}_gpu_memory_bytes{{{ONE_JOB}}}"
                )
                for role in ("sampler", "trainer")
            },
        ),
    )
    return page


def scorer() -> dashboard.Dashboard:
    page = board("scorer")
    requests = rate("millrace_scorer_requests_total")
    buckets = f"sum by (le) ({rate('millrace_scorer_request_seconds_bucket')})"
    for title, expression, unit in [
        ("Replicas that serve", "sum(millrace_scorer_model_info)", "none"),
        ("Requests", f"sum({requests})", "reqps"),
        (
            "Since the oldest load",
            "time() - min(millrace_scorer_model_loaded_timestamp_seconds)",
            "s",
        ),
        ("Replicas that refused a reload", "sum(millrace_scorer_last_reload_failed)", "none"),
    ]:
        page.with_panel(figure(title, expression, unit))
    examples = f"sum by (kind) ({rate('millrace_scorer_examples_total')})"
    quantiles = {"median": 0.5, "99th percentile": 0.99}
    add_row(
        page,
        "Requests",
        stacked(chart("Requests", "reqps", {"{{outcome}}": f"sum by (outcome) ({requests})"})),
        chart(
            "Time to answer",
            "s",
            {name: f"histogram_quantile({q}, {buckets})" for name, q in quantiles.items()},
        ),
        stacked(chart("Nodes and pairs", "cps", {"{{kind}}": examples})),
        chart("Waiting for a worker", "none", {"{{instance}}": "millrace_scorer_waiting_requests"}),
    )
    by_column = "topk(10, avg by (type, column) (millrace_scorer_column_{}))".format
    add_row(
        page,
        "Drift from training",
        chart(
            "Population stability index",
            "none",
            {"{{type}} {{column}}": by_column("drift")},
            "Under 0.1 is stable, and over 0.25 is a large shift.",
        ),
        chart("Unseen values", "percentunit", {"{{type}} {{column}}": by_column("unseen_ratio")}),
    )
    add_row(
        page,
        "Resources",
        chart(
            "Memory",
            "bytes",
            {
                "{{instance}}": 'process_resident_memory_bytes{component="scorer"}',
                "{{instance}} limit": "millrace_scorer_memory_limit_bytes",
            },
            "A reload holds two models for a moment.",
        ),
        chart(
            "Cores", "none", {"{{instance}}": rate('process_cpu_seconds_total{component="scorer"}')}
        ),
    )
    return page


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path(__file__).with_name("dashboards"))
    out = parser.parse_args().out
    out.mkdir(exist_ok=True)
    for make in (cluster, job, scorer):
        page = make().build()
        for number, panel in enumerate(page.panels or [], start=1):
            panel.id_val = number
        # The SDK puts links into a menu, in which some releases of Grafana do not show these.
        for link in page.links or []:
            link.placement = None  # type: ignore[assignment]
        text = JSONEncoder(sort_keys=True, indent=2).encode(page)
        (out / f"{make.__name__}.json").write_text(text + "\n")


if __name__ == "__main__":
    main()
