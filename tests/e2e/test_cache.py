"""The feature cache, as host memory over a mapped file."""

from pathlib import Path

import numpy as np
import pytest
from harness import FOREVER, SMALL, millrace, model_bytes, scrape, train

QUICK = [*SMALL, "--epochs", 2]
MAPPED = ["--feature-store", "mapped"]


@pytest.mark.parametrize("dtype", ["f32", "f16"])
def test_no_policy_or_size_of_cache_changes_the_model(graph, dtype):
    flags = [graph, *QUICK, "--feature-dtype", dtype]
    plain = train(*flags)
    assert plain["cache_hit_rate"] is None
    rates = {}
    cases = [("pre_sample", 0.1), ("degree", 0.1), ("random", 0.1), ("degree", 0), ("random", 1)]
    for policy, share in cases:
        result = train(*flags, *MAPPED, "--cache-policy", policy, "--cache-percentage", share)
        assert model_bytes(result) == model_bytes(plain)
        assert result["plan"]["cache_rows"] == 5000 * share
        rates[policy, share] = result["cache_hit_rate"]
    assert min(rates["pre_sample", 0.1], rates["degree", 0.1]) > 1.5 * rates["random", 0.1]
    assert (rates["degree", 0], rates["random", 1]) == (None, 1)


def test_a_table_larger_than_memory_gets_a_cache_from_what_is_left():
    millrace("dataset", "generate", "g", "--nodes", 20_000, "--features", 500)
    whole = train("g", *QUICK)
    limit = whole["plan"]["needed_bytes"] - 20_000_000  # Half of the table.
    result = train("g", *QUICK, "--memory-limit", limit)
    assert result["plan"]["feature_store"] == "mapped"
    assert result["plan"]["cache_rows"] == pytest.approx(0.75 * 10_000, rel=0.01)
    assert result["plan"]["needed_bytes"] <= limit
    assert result["cache_hit_rate"] > 0.5
    assert model_bytes(result) == model_bytes(whole)


def test_gnnlabs_ranking_is_used_where_there_is_one(own_graph):
    flags = [own_graph, *QUICK, *MAPPED, "--cache-policy", "degree", "--cache-percentage", 0.1]
    computed = train(*flags)["cache_hit_rate"]
    degrees = np.bincount(np.fromfile(own_graph / "indices.bin", np.uint32), minlength=5000)
    coldest_first = np.argsort(degrees).astype(np.uint32)
    coldest_first.tofile(own_graph / "cache_by_degree.bin")
    assert train(*flags)["cache_hit_rate"] < computed / 3
    assert "by degree in cache_by_degree.bin" in millrace("train", *flags, "--dry-run").stderr
    np.zeros(5000, np.uint32).tofile(own_graph / "cache_by_degree.bin")
    assert "id 0 at position 1" in millrace("dataset", "check", own_graph, status=2).stderr
    coldest_first.astype(np.int64).tofile(own_graph / "cache_by_degree.bin")
    assert "cache_by_degree.bin has 40,000 bytes" in train(*flags, "--dry-run", status=2)["error"]


def test_hits_and_moved_bytes_are_metrics_and_end_the_summary(graph, start):
    flags = [graph, *SMALL, *MAPPED, "--cache-percentage", 0.2]
    job = start(*flags, *FOREVER)
    job.wait_until_training()
    trainer = scrape(job.url("trainer 0"))
    hits, misses = (trainer[f"millrace_trainer_cache_{name}_total"] for name in ("hits", "misses"))
    assert trainer["millrace_trainer_cache_hit_ratio"] == pytest.approx(hits / (hits + misses))
    assert trainer["millrace_trainer_cache_moved_bytes_total"] == misses * 20 * 4
    assert scrape(job.url("node"))["millrace_node_segment_bytes{segment=cache}"] == 1000 * 20 * 4
    assert "of the reads" in millrace("train", *flags, "--epochs", 1).stderr


def test_cache_flags_that_can_do_nothing_say_so(graph):
    result = train(graph, *QUICK, "--cache-percentage", 0.1, "--single-gpu", "--dry-run")
    assert "--single-gpu has no effect" in result["warnings"][0]
    assert "--feature-store mapped" in result["warnings"][1]
    assert not Path("millrace-runs").exists()
