import socket

from harness import FOREVER, SMALL, free_ports, millrace, scrape, wait_for

THROUGHPUT = ["batches_total", "seeds_total", "edges_total"]
ABOVE_ZERO = {
    "coordinator": [
        "feature_bytes_total",
        "job_loss",
        "jobs{state=running}",
        "wait_seconds_total{role=sampler}",
    ],
    "node": [
        "feature_bytes_total",
        "queue_slots",
        "segment_bytes{segment=features}",
        "wait_seconds_total{role=trainer}",
    ],
    "sampler 0": ["wait_seconds_total", "stage_seconds_total{stage=sample}"],
    "trainer 0": [
        "feature_bytes_total",
        "loss",
        "steps_total",
        "wait_seconds_total",
        "stage_seconds_total{stage=backward}",
    ],
}


def test_each_service_serves_its_memory_and_a_rising_throughput(graph, start):
    job = start(graph, *SMALL, *FOREVER)
    job.wait_until_training()
    wait_for(lambda: "millrace_coordinator_job_loss" in scrape(job.url("coordinator")))
    for process, names in ABOVE_ZERO.items():
        url, prefix = job.url(process), f"millrace_{process.split()[0]}_"
        first = scrape(url)
        for name in THROUGHPUT + names:
            assert first[prefix + name] > 0, prefix + name
        parts = [first[f"millrace_process_{kind}_memory_bytes"] for kind in ("private", "shared")]
        assert 0 < sum(parts) <= first["process_resident_memory_bytes"]
        assert (parts[1] > 0) == (process != "coordinator")
        edges = prefix + "edges_total"
        wait_for(lambda url=url, edges=edges, first=first: scrape(url)[edges] > first[edges])
    for service, name in (("node", "queue_depth"), ("coordinator", "job_queue_depth")):
        depth = f"millrace_{service}_{name}"
        wait_for(lambda service=service, depth=depth: 0 < scrape(job.url(service))[depth] <= 4)
    assert scrape(job.url("node"))["millrace_node_segment_bytes{segment=features}"] == 5000 * 20 * 4


def test_each_service_takes_the_port_that_it_is_given(graph, start):
    ports = free_ports(4)
    job = start(
        graph,
        *SMALL,
        *FOREVER,
        "--metrics-listen",
        f"127.0.0.1:{ports[0]}",
        "--node-metrics-listen",
        f"127.0.0.1:{ports[1]}",
        "--worker-metrics-ports",
        f"{ports[2]}-{ports[3]}",
    )
    for port, process in zip(ports, ("coordinator", "node", "trainer 0", "sampler 0"), strict=True):
        assert job.url(process) == f"http://127.0.0.1:{port}/metrics"
        assert f"millrace_{process.split()[0]}_batches_total" in scrape(job.url(process))


def test_a_port_that_is_taken_is_named(graph):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        for flag in ("--metrics-listen", "--node-metrics-listen"):
            message = millrace("train", graph, flag, address, status=2).stderr
            assert f"cannot serve metrics on {address}" in message
