"""Time a job whose features are four times the memory allowed, with a cache and without one.

The limit is a real one, since it must bind the page cache: a cgroup below this process's own.
"""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from standard_step import MILLRACE
from tools import run_json, show

# About a fifth of papers100M, with its degree, its width and its share of training nodes.
GRAPH = "--nodes 20000000 --degree 14.5 --features 128 --classes 172 --split 0.01,0.001,0.001"
JOB = "--fanout 10 10 --batch-size 1024 --no-eval --max-steps 20 --feature-store mapped"
WAYS = {"plain mapping": "--cache-percentage 0", "the cache": "--cache-policy pre_sample"}


@contextmanager
def limited_to(size: int) -> Iterator[list[str]]:
    """Gives the words that run a command within so many bytes."""
    own = dict(line.split(":", 2)[1:] for line in Path("/proc/self/cgroup").read_text().split())
    parent = f"memory{own['memory']}" if "memory" in own else f".{own['']}"
    group = Path("/sys/fs/cgroup", parent, f"millrace-bench-{os.getpid()}")
    group.mkdir()
    try:
        (group / ("memory.limit_in_bytes" if "memory" in own else "memory.max")).write_text(
            str(size)
        )
        yield ["sh", "-c", 'echo $$ >"$0" && exec "$@"', str(group / "cgroup.procs")]
    finally:
        group.rmdir()


def run_cold(graph: Path, flags: str) -> dict[str, Any]:
    for path in graph.glob("*.bin"):
        with path.open("rb") as file:
            os.fsync(file.fileno())
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    size = (graph / "feat.bin").stat().st_size // 4
    with limited_to(size) as within, tempfile.TemporaryDirectory() as out:
        words = f"{JOB} {flags} --json".split()
        return run_json(*within, MILLRACE, "train", graph, *words, "--out", out)


def compare_cache(work: Path, rounds: int) -> None:
    try:
        with limited_to(2**30):
            pass
    except OSError as error:
        print(f"the cold cache is not measured: it needs a memory cgroup of its own ({error})")
        return
    graph = work / "papers"
    if not graph.exists():
        run_json(MILLRACE, "dataset", "generate", graph, *GRAPH.split(), "--json")
    plain, cached = zip(
        *([run_cold(graph, flags) for flags in WAYS.values()] for _ in range(rounds)), strict=True
    )
    for name, runs in zip(WAYS, (plain, cached), strict=True):
        show(f"cold, {name}: step", [1000 * run["seconds_per_step"] for run in runs], "ms")
        show(f"cold, {name}: loading", [run["load_seconds"] for run in runs], "s", 1)
    show("cold, the cache: reads served", [100 * run["cache_hit_rate"] for run in cached], "%", 1)
    pairs = zip(plain, cached, strict=True)
    ratios = [one["seconds_per_step"] / other["seconds_per_step"] for one, other in pairs]
    show("cold, plain mapping's step over the cache's", ratios, "x", 2)
