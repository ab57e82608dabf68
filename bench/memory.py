"""Measure a job's memory, and how its time and memory grow with the graph."""

import subprocess
import time
from pathlib import Path

from standard_step import BUILD, MIB, MILLRACE, measure
from tools import run_json, show


def compare_memory(graph: Path) -> None:
    full = measure(graph).memory_mib
    half = measure(graph, "--feature-dtype", "f16").memory_mib
    table = (graph / "feat.bin").stat().st_size / MIB
    show("memory, f32", [full], "MiB")
    show("memory, f16", [half], "MiB")
    show("memory saved by f16, of the f32 table", [100 * (full - half) / table], "%", 1)
    show(
        "memory for a second sampler", [measure(graph, "--samplers", "2").memory_mib - full], "MiB"
    )


def time_refusal(graph: Path) -> None:
    command = [str(MILLRACE), "train", str(graph), "--memory-limit", "100M"]
    started = time.perf_counter()
    if subprocess.run(command, capture_output=True, check=False).returncode != 2:
        raise SystemExit("a job that cannot fit was not refused")
    show("refusing a job that cannot fit", [1000 * (time.perf_counter() - started)], "ms")


def compare_sizes(small: Path, large: Path, rounds: int) -> None:
    step, sampling, memory = [], [], []
    for _ in range(rounds):
        one, other = measure(small), measure(large)
        step.append(other.step_ms / other.edges_per_batch / (one.step_ms / one.edges_per_batch))
        memory.append((one.memory_mib, other.memory_mib))
        alone = [run_json(BUILD / "bench/millrace-bench-sampler", g) for g in (small, large)]
        first, second = (each["sample_ms"] / each["edges_per_batch"] for each in alone)
        sampling.append(second / first)
    sizes = [sum(file.stat().st_size for file in g.glob("*.bin")) / MIB for g in (small, large)]
    show("ten times the graph: a step's time per edge", step, "x", 2)
    show("ten times the graph: sampling's time per edge", sampling, "x", 2)
    show("ten times the graph: memory", [b / a for a, b in memory], "x", 2)
    show("ten times the graph: more memory", [b - a for a, b in memory], "MiB")
    show("ten times the graph: more data", [sizes[1] - sizes[0]], "MiB")
