import json
import math
import re
from pathlib import Path

import yaml
from descriptions import ROOT, compose_services, from_compose, output
from harness import FOREVER, SMALL, wait_for

MONITORING = ROOT / "deploy/monitoring"
CACHED = ["--feature-store", "mapped", "--cache-percentage", 0.2]
GPU_SOURCES = {
    "node": "services/node/node_gauges.cpp",
    "sampler": "services/program/worker_main.cpp",
    "trainer": "services/program/worker_main.cpp",
}


def dashboard_queries():
    pages = [json.loads(path.read_text()) for path in (MONITORING / "dashboards").glob("*.json")]
    panels = [panel for page in pages for panel in page["panels"]]
    return [target["expr"] for panel in panels for target in panel.get("targets", [])]


def test_compose_accepts_the_files_and_publishes_only_on_loopback(deploy):
    plain, gpu = compose_services(deploy), compose_services(deploy, "compose.gpu.yaml")
    ports = [port for service in gpu.values() for port in service.get("ports", [])]
    assert {port["host_ip"] for port in ports} == {"127.0.0.1"}
    assert "ports" not in gpu["prometheus"]
    assert "devices" in gpu["node"]["deploy"]["resources"]["reservations"]
    assert gpu["secrets"]["build"]["args"]["VARIANT"] == "cuda"
    for services in (plain, gpu):
        assert (
            len({services[name]["image"] for name in ("secrets", "coordinator", "node", "scorer")})
            == 1
        )
        assert int(services["node"]["shm_size"]) >= 2**30


def test_grafana_is_given_the_dashboards_prometheus_and_the_password(deploy):
    services = compose_services(deploy)
    grafana = services["grafana"]
    mounts = {volume["target"]: Path(volume["source"]) for volume in grafana["volumes"]}

    def provisioned(kind):
        (path,) = (mounts["/etc/grafana/provisioning"] / kind).iterdir()
        return yaml.safe_load(path.read_text())

    folder = mounts[provisioned("dashboards")["providers"][0]["options"]["path"]]
    assert sorted(path.name for path in folder.iterdir()) == [
        "cluster.json",
        "job.json",
        "scorer.json",
    ]
    port = services["prometheus"]["expose"][0]
    assert provisioned("datasources")["datasources"][0]["url"] == f"http://prometheus:{port}"
    password = grafana["environment"]["GF_SECURITY_ADMIN_PASSWORD__FILE"]
    assert password in services["secrets"]["command"][-1]
    assert str(Path(password).parent) in mounts


def bring_up(site, services, volumes):
    """Returns the containers, once those that have a health check pass it."""
    made = {
        name: from_compose(name, services[name], volumes)
        for name in ("secrets", "coordinator", "node", "scorer", "prometheus")
    }
    secrets = []
    for _ in range(2):
        assert site.start(made["secrets"]).wait(10) == 0, site.log(made["secrets"])
        paths = [volumes / "token/token", volumes / "grafana-password/password"]
        secrets.append([path.read_text() for path in paths])
    assert secrets[0] == secrets[1]
    assert len({text for text in secrets[0] if re.fullmatch("[0-9a-f]{48}", text)}) == 2
    site.name(*services["scorer"]["networks"]["default"]["aliases"], "scorer")
    for name in ("coordinator", "node", "scorer"):
        site.start(made[name])
        check = services[name]["healthcheck"]["test"][1:]
        wait_for(lambda name=name, check=check: site.passes(made[name], check))
    site.start(made["prometheus"])
    return made


def check_queries(site, job, token):
    def has_data(query):
        query = query.replace("$job_id", job).replace("$__rate_interval", "20s")
        answer = site.ask_prometheus("query", query=query)
        assert answer, f"Prometheus refuses {query}"
        values = [float(series["value"][1]) for series in answer["result"]]
        return values and all(map(math.isfinite, values))

    alerts = (MONITORING / "prometheus/alerts.yml").read_text()
    waiting = [*dashboard_queries(), *re.findall(r"millrace_\w+", alerts)]
    for query in [query for query in waiting if "gpu" in query]:
        waiting.remove(query)
        has_data(query)
        for service, name in re.findall(r"millrace_([a-z]+)_(\w+)", query):
            assert f'gauge("{name}"' in (ROOT / GPU_SOURCES[service]).read_text()
    assert len(waiting) > 30

    def answered():
        assert len(site.score(f"http://{site.address('scorer')}:7481", token)) == 200
        waiting[:] = [query for query in waiting if not has_data(query)]
        return not waiting

    try:
        wait_for(answered)
    finally:
        assert not waiting
    assert job in site.ask_prometheus("label/job_id/values")


def test_the_services_run_a_job_and_every_dashboard_query_has_data(site, deploy, data, tmp_path):
    made = bring_up(site, compose_services(deploy, data=data), tmp_path / "volumes")
    coordinator, node = made["coordinator"], made["node"]
    job = site.millrace(coordinator, "submit", "graph", *SMALL, *FOREVER, *CACHED)["job_id"]
    wait_for(lambda: set(site.scraped()) == {"coordinator", "node", "sampler", "trainer", "scorer"})
    check_queries(site, job, (tmp_path / "volumes/token/token").read_text())
    for urls in site.scraped().values():
        output("promtool", "check", "metrics", input=site.get(urls[0]))

    before = site.millrace(coordinator, "status", job)["steps"]
    assert site.stop(node) == 0
    stopped = site.millrace(coordinator, "status", job)
    assert (stopped["state"], stopped["checkpoint_step"] >= before) == ("queued", True)
    site.millrace(coordinator, "cancel", job)
    site.start(node)
    result = site.millrace(coordinator, "submit", "graph", *SMALL, "--epochs", 5, "--wait")
    assert result["test_accuracy"] > 0.8
    wait_for(lambda: set(site.scraped()) == {"coordinator", "node", "scorer"})
    assert [site.stop(made[name]) for name in ("node", "coordinator", "scorer")] == [0, 0, 0]
