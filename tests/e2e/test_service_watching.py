"""What a service shows those who watch it: its metrics, its targets and its log."""

import json
import os
import re
import signal
import socket
import urllib.parse
from datetime import UTC, datetime

import pytest
from harness import fetch, millrace, scrape, wait_for
from serving import ENDLESS


def pages_of(service):
    return (
        "http://"
        + re.search(r"serving jobs on \S+ and metrics on ([^,]+)", service.log_path.read_text())[1]
    )


def test_a_short_jobs_totals_outlast_it_and_then_go_while_the_sums_stay(serve):
    service = serve("--metrics-linger", 3)
    url, name = pages_of(service) + "/metrics", 'a "quoted"\\name} é'
    job = service.api.finish(service.submit(display_name=name))
    shown = scrape(url)
    assert shown[f"millrace_coordinator_job_info{{dataset=graph,name={name}}}"] == 1
    for series, value in {
        "state{state=succeeded}": 1,
        "state{state=running}": 0,
        "edges_total": job.progress.trainers.edges,
        "steps_total": 16,
        "final_step": 16,
        "checkpoint_step": 16,
        "accuracy_ratio{split=test}": job.model.test_accuracy,
        "stage_seconds_total{stage=sample}": job.progress.samplers.stage_seconds["sample"],
    }.items():
        assert shown["millrace_coordinator_job_" + series] == pytest.approx(value, rel=1e-12)
    wait_for(lambda: job.id not in fetch(url))
    after = scrape(url)
    assert after["millrace_coordinator_edges_total"] == job.progress.trainers.edges
    assert after["millrace_coordinator_ended_jobs_total{state=succeeded}"] == 1


def test_a_lost_node_shows_a_stopped_one_does_not_and_a_jobs_counters_never_fall(serve):
    service = serve()
    url, up = pages_of(service) + "/metrics", "millrace_coordinator_node_up{node=%s}"
    lost, stopped = service.add_node("lost"), service.add_node("stopped")
    lost.kill()
    stopped.terminate()
    wait_for(lambda: scrape(url)[up % "lost"] == 0 and up % "stopped" not in scrape(url))
    back = service.add_node("lost", "--memory-limit", "1M")
    assert scrape(url)[up % "lost"] == 1
    service.add_node("lost", "--memory-limit", "1M")
    back.kill()
    wait_for(lambda: up % "lost" not in scrape(url))

    job = service.submit(**ENDLESS)
    service.wait_until_training(job)
    seen = [scrape(url)]
    os.kill(service.worker(job, "node"), signal.SIGKILL)

    def trains_again():
        seen.append(scrape(url))
        again = seen[-1]["millrace_coordinator_job_restarts_total"] == 1
        return again and service.api.job(job).progress.timed_steps > 0

    wait_for(trains_again)
    seen.append(scrape(url))
    for name in ("millrace_coordinator_job_batches_total", "millrace_coordinator_batches_total"):
        values = [each[name] for each in seen]
        assert values == sorted(values)
        assert 0 < values[0] < values[-1]
    assert seen[-1]["millrace_coordinator_restarts_total"] == 1


def test_the_targets_are_the_live_services_as_the_asker_can_reach_them(serve):
    service = serve("--memory-limit", "1G")
    url = pages_of(service) + "/targets"

    def targets(**headers):
        groups = json.loads(fetch(url, **headers))
        return {group["labels"]["component"]: group["targets"][0] for group in groups}

    job = service.submit(**ENDLESS)
    service.wait_until_training(job)
    assert set(targets()) == {"coordinator", "node", "sampler", "trainer"}
    for component, address in targets().items():
        assert f"millrace_{component}_batches_total" in scrape(f"http://{address}/metrics")
        assert fetch(f"http://{address}/healthz") == "ok\n"
    assert targets(Host="head") == {"coordinator": "head:80"}
    node = scrape(f"http://{targets()['node']}/metrics")
    assert node["millrace_node_memory_planned_bytes"] == service.api.job(job).plan.needed_bytes
    assert node["millrace_node_memory_allowed_bytes"] == 10**9
    service.run("cancel", job)
    assert set(targets()) == {"coordinator", "node"}

    node = scrape(f"http://{targets()['node']}/metrics")
    assert 0 < node["millrace_node_memory_used_bytes"] < node["millrace_node_memory_limit_bytes"]
    assert (node["millrace_node_cores"], node["millrace_node_workers{device=cpu}"]) == (2, 0)


def test_clients_that_send_nothing_hold_up_no_probe(serve):
    pages = urllib.parse.urlsplit(pages_of(serve()))
    idle = [socket.create_connection((pages.hostname, pages.port)) for _ in range(8)]
    assert fetch(pages.geturl() + "/readyz") == "ok\n"
    for connection in idle:
        connection.close()


def test_every_line_of_a_json_log_is_an_object_down_to_a_fatal_error(serve):
    service = serve("--log-format", "json")
    job = service.submit()
    service.api.finish(job)
    lines = [json.loads(line) for line in service.log_path.read_text().splitlines()]
    assert {line["program"] for line in lines} == {
        "millrace",
        "millrace-coordinator",
        "millrace-node",
    }
    (last,) = [line for line in lines if line["message"] == f"job {job} is queued"]
    assert abs(datetime.now(UTC) - datetime.fromisoformat(last["time"])).total_seconds() < 60
    assert last["level"] == "info"

    for flags, cause in [
        (["--data-root", 'no "such"\\folder'], 'no "such"\\folder is not a folder'),
        (["--listen", service.address], service.address),
    ]:
        log = ["--log-format", "json", "--log-level", "warning", "--state", "other"]
        done = millrace("serve", "--listen", "127.0.0.1:0", *log, *flags, status=2)
        lines = [json.loads(line) for line in done.stderr.splitlines()]
        assert any(cause in line["message"] for line in lines if line["level"] == "critical")
