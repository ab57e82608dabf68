"""Choosing the workers, and changing them while a job runs, on the CPU."""

import json
import os
import re
import signal

import pytest
from harness import (
    FOREVER,
    SMALL,
    living_in_session,
    millrace,
    model_bytes,
    scrape,
    train,
    wait_for,
)

SLOW_TO_SAMPLE = ["--fanout", 100, 100, "--hidden", 1, "--batch-size", 200, "--threads", 1]
SLOW_TO_TRAIN = ["--fanout", 2, 2, "--hidden", 2048, "--batch-size", 256, "--threads", 1]


def samplers_of(job):
    return list(living_in_session(job.process.pid).values()).count("millrace-sample")


def stop_and_repeat(job, flags):
    """The job's result once it is stopped, and that of one sampler taking the same steps."""
    job.process.send_signal(signal.SIGINT)
    result = job.finish(130)
    return result, train(*flags, "--samplers", 1, "--max-steps", result["model_steps"])


def test_auto_times_the_stages_and_prints_the_choice_its_reason_and_flags_that_repeat_it(graph):
    flags = [graph, *SMALL, "--epochs", 2]
    done = millrace("train", *flags, "--samplers", "auto", "--trainers", "AUTO", "--json")
    chosen = json.loads(done.stdout)
    assert re.search(r"a batch takes [\d.]+ ms to train, and to sample [\d.]+ ms", done.stderr)
    again = train(*flags, *re.search(r"^repeat +(.*)", done.stderr, re.M)[1].split())
    for key in ("samplers", "trainers", "threads", "batches_per_step", "sampler_devices"):
        assert again["options"][key] == chosen["options"][key]
    assert model_bytes(again) == model_bytes(chosen) == model_bytes(train(*flags))
    assert chosen["samplers"]["batches"] == again["samplers"]["batches"]


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="no core is free for a sampler")
def test_waiting_trainers_get_another_sampler_and_the_model_stays_the_same(start):
    millrace("dataset", "generate", "g", "--nodes", 20_000, "--degree", 300, "--features", 1)
    flags = ["g", *SLOW_TO_SAMPLE, "--no-eval"]
    job = start(*flags, *FOREVER)
    job.wait_until_training()
    added = r"samplers +now 2: one more on cpu, as the trainers waited \d+% "
    job.throttle_until(added, ["sampler 0"], pause=0.01)
    wait_for(lambda: scrape(job.url("sampler 1"))["millrace_sampler_batches_total"] > 10)
    result, alone = stop_and_repeat(job, flags)
    assert result["rebalances"] >= 1
    assert model_bytes(result) == model_bytes(alone)
    assert alone["rebalances"] == 0
    job.assert_nothing_left()


def test_idle_samplers_are_retired_and_the_model_stays_the_same(graph, start):
    flags = [graph, *SLOW_TO_TRAIN, "--no-eval"]
    job = start(*flags, *FOREVER, "--samplers", 3, "--max-samplers", 3)
    job.pid("sampler 2")
    job.wait_for_line(r"^samplers +now 1: one fewer, as 2 samplers had work for 0\.\d")
    wait_for(lambda: samplers_of(job) == 1)
    result, alone = stop_and_repeat(job, flags)
    assert result["rebalances"] == 2
    assert result["samplers"]["batches"] >= result["steps"] - 20
    assert model_bytes(result) == model_bytes(alone)


def test_the_doctor_reports_versions_and_limits_and_tests_the_cpu():
    report = json.loads(millrace("doctor", "--json").stdout)
    assert report["passed"]
    assert re.fullmatch(r"2\.\d+\.\d+", report["versions"]["libtorch"])
    assert report["limits"]["cores"] >= 1
    assert (report["gpus"], list(report["self_tests"])) == ([], ["cpu"])
    text = millrace("doctor").stdout
    assert report["why_no_gpu"] in text
    assert re.search(r"^cpu +ok +training", text, re.M)
