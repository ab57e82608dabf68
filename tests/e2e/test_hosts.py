"""One job on several hosts."""

import json
import re
import shutil
import time
from pathlib import Path

import network
import numpy as np
import pytest
from harness import (
    SMALL,
    assert_equal_to_rounding,
    checkpoints,
    history,
    millrace,
    model_bytes,
    train,
    wait_for,
)
from serving import ENDLESS, QUICK, refusal

SPANS = ["--collective-interface", "lo"]
LONG = [*SMALL, "--batch-size", 4, "--epochs", 12, "--lr", 0.0003, "--checkpoint-steps", 50]


@pytest.fixture
def hosts(graph, tmp_path):
    if not network.is_possible():
        pytest.skip("it needs iproute2, and the right to make network namespaces")
    site = network.Network(tmp_path, graph)

    def start(names, *flags):
        site.start_coordinator(*flags)
        for name in names:
            site.add_node(name)
        return site

    yield start
    site.close()


def start_long_job(site, *flags):
    job = site.run("submit", "graph", *LONG, *flags).stdout.strip()
    wait_for(lambda: site.json("status", job)["checkpoint_step"])
    return job


def test_two_hosts_give_one_hosts_weights_with_types_times_and_embeddings(hosts, market, bank):
    site = hosts("ab")
    flags = [*SMALL, "--target", "fraud", "--max-steps", 10, "--batches-per-step", 2, "--refit"]
    flags += ["--node-embeddings", 4]
    for dataset in (market, bank):
        for name in "ab":
            shutil.copytree(dataset, site.folder / name / "data" / dataset.name)
        result = site.json("submit", dataset.name, *flags, "--hosts", 2, "--wait")
        assert len(result["nodes"]) == 2
        assert_equal_to_rounding(model_bytes(result), model_bytes(train(dataset, *flags)))


def test_two_and_three_hosts_give_one_hosts_weights_and_the_sums_cross_the_links(hosts, graph):
    site = hosts("abc")
    for count, trainers, step in [(2, 1, 2), (3, 1, 3), (2, 2, 5), (3, 1, 2)]:
        flags = [*SMALL, "--epochs", 5, "--batches-per-step", step]
        before = sum(map(site.bytes_sent, "abc"))
        result = site.json(
            "submit", "graph", *flags, "--hosts", count, "--trainers", trainers, "--wait"
        )
        alone = train(graph, *flags)
        assert_equal_to_rounding(model_bytes(result), model_bytes(alone))
        assert (len(result["nodes"]), result["restarts"]) == (count, 0)
        assert result["test_accuracy"] == pytest.approx(alone["test_accuracy"], abs=0.005)
        folder = Path(result["model"]).parent
        stored = json.loads((folder / "result.json").read_text())
        assert stored["trainers"]["seeds"] == alone["trainers"]["seeds"]
        for ours, theirs in zip(history(folder), history(alone["options"]["out"]), strict=True):
            measures = pytest.approx(theirs.pop("valid_measures"), abs=0.005)
            assert ours.pop("valid_measures") == measures
            assert ours == pytest.approx(theirs, abs=0.005)
        assert sum(map(site.bytes_sent, "abc")) - before > result["steps"] * len(model_bytes(alone))


def test_a_link_cut_in_mid_epoch_and_restored_ends_in_the_same_model(hosts):
    site = hosts("ab", "--node-timeout", 2)
    flags = ["--hosts", 2, "--min-hosts", 2]
    unbroken = site.json("submit", "graph", *LONG, *flags, "--wait")
    for links, stall, sign in [
        (["sums"], 300, None),
        (["sums"], 1, "every worker has waited for another"),
        (["sums", "control"], 300, "its node, b, was lost"),
    ]:
        job = start_long_job(site, *flags, "--stall-seconds", stall)
        site.set_links("b", links, "down")
        time.sleep(1)
        wait_for(lambda: (sign or "") in site.run("logs", job).stdout)  # noqa: B023
        assert site.json("status", job)["steps"] < unbroken["steps"]
        site.set_links("b", links, "up")
        result = site.json("watch", job)
        assert model_bytes(result) == model_bytes(unbroken)
        assert (result["restarts"] > 0) == bool(sign)


@pytest.mark.parametrize("lost", ["a", "c"])
def test_a_lost_hosts_work_moves_to_the_others_with_the_same_step(hosts, graph, tmp_path, lost):
    site = hosts("abc", "--node-timeout", 1)
    job = start_long_job(site, "--hosts", 3)
    for name in "abc":
        wait_for(lambda name=name: list((tmp_path / name).rglob("*.ckpt")))
    site.kill(lost)
    result = site.json("watch", job)
    assert sorted(result["nodes"]) == sorted(set("abc") - {lost})
    assert (result["options"]["batches_per_step"], result["restarts"]) == (3, 1)
    assert "trainers 3 (now 2)" in result["warnings"][0]
    assert re.findall(r"on each of (\d) hosts", site.run("logs", job).stdout) == ["3", "2"]
    alone = train(graph, *LONG, "--batches-per-step", 3)
    assert_equal_to_rounding(model_bytes(result), model_bytes(alone))
    assert len(checkpoints(Path(result["model"]).parent)) == 3


def test_with_min_hosts_a_job_waits_for_a_node_and_lets_others_pass(serve):
    service = serve(*SPANS, "--node-timeout", 1)
    second = service.add_node("second", *SPANS)
    job = service.submit(**ENDLESS, hosts=2, min_hosts=2)
    service.wait_until_training(job)
    second.terminate()
    service.wait_until_waiting(job, "^2 nodes that can run it, and has 1")
    assert service.ending(service.submit()) == "succeeded"
    service.add_node("third", *SPANS)
    running = service.wait_until_training(job)
    assert (list(running.nodes), running.restarts, running.faults) == (["first", "third"], 1, 0)
    assert re.search("its node, second, was stopped[\\s\\S]*resumed", service.log_of(job))
    assert service.json("cancel", job)["jobs"][0]["state"] == "cancelled"


def test_a_drain_of_any_node_is_no_fault(serve):
    service = serve(*SPANS)
    wide = {"fanout": [2, 2, 2], "hidden": 1000, "trainers": 2, "threads": 1, "batch_size": 8}
    second = service.add_node("second", *SPANS)
    job = service.submit(**ENDLESS, **wide, hosts=2, min_hosts=2, max_restarts=0)
    for _ in range(3):
        service.wait_until_training(job)
        second.terminate()
        service.wait_until_waiting(job, "^2 nodes")
        second.wait(30)
        second = service.add_node("second", *SPANS)
    assert service.log_of(job).count("its node, second, was stopped") == 3


def test_the_time_that_a_service_is_down_does_not_count_as_waiting_for_a_host(serve):
    flags = [*SPANS, "--node-timeout", 3]
    service = serve(*flags)
    service.add_node("second", *SPANS)
    job = service.submit(**ENDLESS, hosts=2)
    service.wait_until_training(job)
    service.process.terminate()
    service.process.wait(30)
    service.close()
    time.sleep(3)
    service = serve(*flags)
    service.add_node("second", *SPANS)
    assert list(service.wait_until_training(job).nodes) == ["first", "second"]


def test_a_job_of_several_hosts_is_not_starved_by_later_ones(serve):
    service = serve(*SPANS)
    service.add_node("second", *SPANS)
    running = service.submit(**ENDLESS)
    service.wait_until_training(running)
    wide, later = service.submit(hosts=2), service.submit()
    service.wait_until_waiting(wide, "^2 cores")
    service.api.CancelJob(job_id=running)
    ended = service.api.finish(wide)
    assert service.api.finish(later).start_time.ToDatetime() >= ended.end_time.ToDatetime()


def test_hosts_whose_datasets_differ_are_refused(serve, own_graph, tmp_path):
    features = np.fromfile(own_graph / "feat.bin", np.float32)
    features[12345] += 1
    features.tofile(own_graph / "feat.bin")
    service = serve(*SPANS)
    service.add_node("second", *SPANS, "--data-root", tmp_path)
    result = service.json("submit", "graph", *SMALL, "--hosts", 2, "--wait", status=2, cwd="/")
    assert "graph on first and on second differ in their feat.bin" in result["error"]
    assert (result["steps"], result["restarts"]) == (0, 0)


def test_hosts_that_cannot_be_had_are_refused_with_the_cause(serve, graph):
    service = serve(*SPANS)
    submit = service.api.SubmitJob
    assert "1 node can run" in refusal("INVALID_ARGUMENT", submit, spec=QUICK | {"hosts": 2})
    service.add_node("second")
    message = refusal("INVALID_ARGUMENT", submit, spec=QUICK | {"hosts": 2})
    assert re.search("On second: .*--collective-interface", message)
    assert "--min-hosts is 3" in refusal("INVALID_ARGUMENT", submit, spec=QUICK | {"min_hosts": 3})
    assert "by itself" in refusal("INVALID_ARGUMENT", submit, spec=QUICK | {"resume": True})
    assert "millrace submit" in train(graph, "--hosts", 2, status=2)["error"]
    flags = ["--listen", "127.0.0.1:0", "--collective-interface", "eht0"]
    assert re.search('"eht0".*: .*lo', millrace("serve", *flags, status=2).stderr)
