"""The design's guarantees, on the whole system. docs/architecture.md states them."""

import json
import os
import re
import resource
import signal
import time
from pathlib import Path

import numpy as np
import pytest
from harness import (
    FOREVER,
    SMALL,
    files_but_curves,
    living_in_session,
    millrace,
    model_bytes,
    scrape,
    train,
    wait_for,
)
from safetensors.numpy import load_file

WORKERS = ["--samplers", 2, "--trainers", 2]
NO_RESTARTS = ["--max-restarts", 0]


def test_1_and_3_the_plumbing_never_changes_the_model(graph):
    flags = [
        graph,
        *SMALL,
        "--epochs",
        3,
        "--trainers",
        2,
        "--threads",
        2,
        "--feature-dtype",
        "f16",
    ]
    expected = train(*flags)
    for plumbing in (
        ["--samplers", 2],
        ["--samplers", 3, "--queue-slots", 1],
        ["--queue-slots", 50, "--slot-bytes", "1M"],
        ["--feature-store", "mapped"],
    ):
        result = train(*flags, *plumbing)
        assert result["edges_per_batch"] == expected["edges_per_batch"]
        assert model_bytes(result) == model_bytes(expected), plumbing
    assert model_bytes(train(*flags, "--seed", 1)) != model_bytes(expected)


def test_2_four_trainers_use_each_of_4097_seeds_once():
    millrace("dataset", "generate", "g", "--nodes", 4097, "--split", "1,0,0")
    result = train("g", "--fanout", 3, "--batch-size", 1024, "--trainers", 4, "--epochs", 3)
    assert result["steps"] == 3 * 2
    assert result["trainers"]["seeds"] == result["samplers"]["seeds"] == 3 * 4097


def test_2_a_step_weighs_its_batches_by_their_seeds(graph):
    # With nothing random left, batches of 900 and 100 seeds must give the step of one of 1,000.
    flags = [graph, "--fanout", -1, -1, "--dropout", 0, "--hidden", 8, "--epochs", 5, "--no-eval"]
    whole = load_file(train(*flags, "--batch-size", 1000)["model"])
    parts = load_file(train(*flags, "--batch-size", 900, "--trainers", 3)["model"])
    for name, weights in whole.items():
        np.testing.assert_allclose(parts[name], weights, atol=2e-5)


@pytest.fixture
def terabyte_table(own_graph):
    """Four terabytes of features, as a hole in a file."""
    nodes, dim = 1_000_000, 1_000_000
    offsets = np.fromfile(own_graph / "indptr.bin", np.uint32)
    np.pad(offsets, (0, nodes - 5000), "edge").tofile(own_graph / "indptr.bin")
    os.truncate(own_graph / "label.bin", nodes * 8)
    os.truncate(own_graph / "feat.bin", nodes * dim * 4)
    meta = (own_graph / "meta.txt").read_text()
    meta = meta.replace("NUM_NODE\t5000", f"NUM_NODE {nodes}").replace("DIM\t20", f"DIM {dim}")
    (own_graph / "meta.txt").write_text(meta)
    yield own_graph
    (own_graph / "feat.bin").unlink()


def test_4_a_table_larger_than_memory_is_mapped_or_refused_with_figures(terabyte_table):
    flags = [terabyte_table, "--fanout", 1, "--batch-size", 1, "--max-steps", 2, "--no-eval"]
    refusal = millrace("train", *flags, "--feature-store", "memory", status=2).stderr
    assert re.search(r"needs 4(\.0\d)? TB of memory, and there is [\d.]+ [MGT]B", refusal)
    assert "--feature-dtype f16 to hold them in 2 TB" in refusal
    assert not Path("millrace-runs").exists()
    result = train(*flags)
    assert (result["plan"]["feature_store"], result["steps"]) == ("mapped", 2)


def test_4_less_memory_maps_the_features_then_the_graph_and_gives_the_same_model(graph):
    flags = [graph, *SMALL, "--epochs", 1, "--samplers", 1, "--cache-percentage", 0]
    results = [train(*flags)]
    for _ in range(2):
        results.append(train(*flags, "--memory-limit", results[-1]["plan"]["needed_bytes"] - 1))
    stores = [(each["plan"]["feature_store"], each["plan"]["graph_store"]) for each in results]
    assert stores == [("memory", "memory"), ("mapped", "memory"), ("mapped", "mapped")]
    assert len({model_bytes(each) for each in results}) == 1
    limit = results[-1]["plan"]["needed_bytes"] - 1
    assert "--memory-limit" in train(*flags, "--memory-limit", limit, status=2)["error"]


def test_4_a_running_job_stays_within_what_its_dry_run_planned(graph, start):
    flags = [graph, "--fanout", 10, 10, 10, "--hidden", 1024, "--batch-size", 500, *WORKERS]
    planned = train(*flags, "--dry-run")["plan"]["memory_bytes"]
    assert not Path("millrace-runs").exists()
    job = start(*flags, *FOREVER)
    job.wait_until_training()
    for role in ("sampler", "trainer"):
        urls = [job.url(f"{role} {rank}") for rank in range(2)]
        used = sum(scrape(url)["millrace_process_private_memory_bytes"] for url in urls)
        assert used <= planned[f"{role}s"]
    segments = [v for k, v in scrape(job.url("node")).items() if "segment_bytes" in k]
    assert sum(segments) == sum(planned[k] for k in ("graph", "features", "labels", "queue"))


@pytest.mark.parametrize("victim", ["sampler 1", "trainer 0", "trainer 1", "node", "coordinator"])
def test_5_a_death_that_ends_the_job_is_the_error_reported(graph, start, victim):
    job = start(graph, *SMALL, *WORKERS, *FOREVER, *NO_RESTARTS)
    job.wait_until_training()
    pid = job.pid(victim)
    os.kill(pid, signal.SIGKILL)
    result = job.finish(1)
    assert result["state"] == "failed"
    assert f"{victim} (pid {pid}) was killed by SIGKILL" in result["error"]
    assert job.log.count("error:") == 1
    job.assert_nothing_left()
    if victim not in ("trainer 0", "node"):
        assert load_file(job.out / "model.safetensors")


@pytest.mark.parametrize("victim", ["sampler 0", "trainer 0", "node", "coordinator"])
def test_5_sigterm_to_one_process_ends_the_job_names_it_and_keeps_the_model(graph, start, victim):
    job = start(graph, *SMALL, *WORKERS, *FOREVER, *NO_RESTARTS)
    job.wait_until_training()
    os.kill(job.pid(victim), signal.SIGTERM)
    result = job.finish(1)
    assert re.search(rf"{victim} \(pid \d+\).* told to stop", result["error"])
    assert load_file(result["model"])
    job.assert_nothing_left()


def test_5_a_trainer_that_dies_while_another_waits_in_the_all_reduce_is_noticed(graph, start):
    job = start(graph, *SMALL, *WORKERS, *FOREVER, *NO_RESTARTS)
    job.wait_until_training()
    os.kill(job.pid("trainer 1"), signal.SIGSTOP)
    steps = []

    def stalled():
        steps.append(scrape(job.url("trainer 0"))["millrace_trainer_steps_total"])
        return len(steps) > 20 and steps[-1] == steps[-20]

    wait_for(stalled)
    os.kill(job.pid("trainer 1"), signal.SIGKILL)
    assert job.finish(1)["error"].startswith("trainer 1")


def test_5_a_stuck_trainer_cannot_keep_a_failed_job_alive(graph, start):
    job = start(graph, *SMALL, *WORKERS, *FOREVER, *NO_RESTARTS)
    wait_for(lambda: "millrace_coordinator_job_loss" in scrape(job.url("coordinator")))
    os.kill(job.pid("trainer 0"), signal.SIGSTOP)
    os.kill(job.pid("sampler 0"), signal.SIGSEGV)
    assert re.match(r"sampler 0 .* SIGSEGV", job.finish(1)["error"])
    assert "did not stop in time to save" in job.log
    job.assert_nothing_left()


def test_5_running_out_of_memory_is_reported_as_that(graph):
    def small_address_space():
        resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30))

    flags = ["--fanout", -1, -1, "--hidden", 16384, "--batch-size", 1000, "--threads", 1]
    error = train(graph, *flags, status=1, preexec_fn=small_address_space)["error"]
    assert re.match(r"trainer 0 \(pid \d+\): out of memory.*--batch-size", error)


def test_5_a_workers_own_error_arrives_with_its_cause(graph):
    overflow = train(graph, *SMALL, *WORKERS, "--slot-bytes", 1000, status=1)["error"]
    assert re.match(r"sampler \d \(pid \d+\): a batch needs.*--slot-bytes", overflow, re.S)
    diverged = train(graph, *SMALL, *WORKERS, "--lr", 1e30, status=1)
    assert "Lower --lr" in diverged["error"]
    assert (diverged["model"], diverged["restarts"], diverged["checkpoint_step"]) == (None, 0, None)


def test_ctrl_c_answers_at_once_and_a_second_quits_without_waiting(graph, start):
    job = start(graph, *SMALL, *FOREVER)
    job.wait_until_training()
    os.kill(job.pid("trainer 0"), signal.SIGSTOP)
    os.killpg(job.process.pid, signal.SIGINT)
    job.wait_for_line("^stopping")
    time.sleep(1.2)  # A signal sooner than this is taken for a copy of the first.
    os.killpg(job.process.pid, signal.SIGINT)
    assert job.process.wait(5) == 130
    assert job.log.endswith("quit without saving\n")
    job.assert_nothing_left()


def test_a_save_that_fails_on_ctrl_c_is_reported(graph, start):
    job = start(graph, *SMALL, "--no-eval", *FOREVER)
    job.wait_until_training()
    resource.prlimit(job.pid("trainer 0"), resource.RLIMIT_FSIZE, (100, 100))
    os.killpg(job.process.pid, signal.SIGINT)
    assert re.search(r"not saved.*model.safetensors.*errno 27", job.finish(130)["warnings"][-1])


def test_5_a_model_that_cannot_be_written_fails_with_path_and_errno(graph, start):
    job = start(graph, *SMALL, "--no-eval", *FOREVER)
    resource.prlimit(job.pid("trainer 0"), resource.RLIMIT_FSIZE, (100, 100))
    assert re.search(r"model.safetensors.*errno 27", job.finish(1, within=30)["error"])
    assert files_but_curves(job.out) == ["history.jsonl", "result.json"]


@pytest.mark.parametrize(
    ("send", "number", "status"),
    [
        (os.killpg, signal.SIGINT, 130),
        (os.kill, signal.SIGTERM, 130),
        (os.killpg, signal.SIGTERM, 130),
        (os.killpg, signal.SIGHUP, 130),
        (os.kill, signal.SIGKILL, -signal.SIGKILL),
        (os.killpg, signal.SIGKILL, -signal.SIGKILL),
    ],
)
def test_6_nothing_is_left_after_a_signal_in_mid_epoch(graph, start, send, number, status):
    job = start(graph, *SMALL, *WORKERS, *FOREVER)
    job.wait_until_training()
    assert len(living_in_session(job.process.pid)) == 7
    send(job.process.pid, number)
    assert job.process.wait(5) == status
    job.assert_nothing_left()


def test_6_nothing_is_left_after_a_job_that_finishes(graph, start):
    job = start(graph, *SMALL, *WORKERS, "--epochs", 2)
    assert job.finish(0, within=60)["state"] == "succeeded"
    job.assert_nothing_left()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize("evaluation", [[], ["--no-eval"]])
def test_an_interruption_keeps_what_was_learnt(graph, start, evaluation, number):
    job = start(graph, *SMALL, *WORKERS, *FOREVER, *evaluation)
    job.wait_until_training()
    os.killpg(job.process.pid, number)
    result = job.finish(130)
    assert (result["state"], result["error"]) == ("cancelled", None)
    assert "error" not in job.log
    assert job.log.endswith(f" --resume --out {job.out}\ninterrupted\n")
    assert json.loads((job.out / "result.json").read_text()) == result
    unbroken = train(graph, *SMALL, *WORKERS, "--no-eval", "--max-steps", result["model_steps"])
    assert model_bytes(result) == model_bytes(unbroken)


@pytest.mark.parametrize("latest", ["millrace-coordi", "millrace-node", "millrace-traine"])
def test_ctrl_c_while_starting_ends_cleanly(graph, start, latest):
    job = start(graph, *SMALL, *WORKERS, *FOREVER)
    wait_for(lambda: latest in living_in_session(job.process.pid).values())
    os.killpg(job.process.pid, signal.SIGINT)
    assert job.finish(130)["state"] == "cancelled"
    job.assert_nothing_left()
