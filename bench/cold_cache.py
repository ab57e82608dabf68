"""Time a job whose features are four times the memory allowed, with a cache and without one.

The limit is a real one, since it must bind the page cache: a cgroup below this process's own.
With cgroup v2, a group that holds processes can have such a one only if it is the root.
"""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from standard_step import MILLRACE
from tools import run_json, show, wide_graph

JOB = "--fanout 10 10 --batch-size 1024 --no-eval --max-steps 8 --feature-store mapped"
BY_FAULTS = ["env", "MILLRACE_NO_READ_AHEAD=1"]
WAYS = {
    "plain mapping": (BY_FAULTS, "--cache-percentage 0"),
    "the cache alone": (BY_FAULTS, "--cache-policy pre_sample"),
    "reading ahead alone": ([], "--cache-percentage 0"),
    "both": ([], "--cache-policy pre_sample"),
}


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


def run_cold(graph: Path, prefix: list[str], flags: str) -> dict[str, Any]:
    for path in graph.glob("*.bin"):
        with path.open("rb") as file:
            os.fsync(file.fileno())
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    size = (graph / "feat.bin").stat().st_size // 4
    with limited_to(size) as within, tempfile.TemporaryDirectory() as out:
        words = f"{JOB} {flags} --json".split()
        return run_json(*within, *prefix, MILLRACE, "train", graph, *words, "--out", out)


def compare_cache(standard: Path, rounds: int) -> None:
    try:
        with limited_to(2**30):
            pass
    except OSError as error:
        print(f"the cold cache is not measured: it needs a memory cgroup of its own ({error})")
        return
    graph = wide_graph(standard, 32)
    results = [[run_cold(graph, *way) for way in WAYS.values()] for _ in range(rounds)]
    for number, name in enumerate(WAYS):
        steps = [
            (each[0]["seconds_per_step"], each[number]["seconds_per_step"]) for each in results
        ]
        show(f"cold, {name}: loading", [each[number]["load_seconds"] for each in results], "s", 1)
        show(f"cold, {name}: step", [1000 * own for _, own in steps], "ms")
        show(
            f"cold, {name}: plain mapping's over it", [plain / own for plain, own in steps], "x", 2
        )
    show("cold, reads that the cache serves", [100 * results[0][-1]["cache_hit_rate"]], "%", 1)
