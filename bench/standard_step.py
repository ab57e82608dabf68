"""Measure Millrace's standard step from outside, through /metrics and /proc."""

import contextlib
import re
import signal
import subprocess
import tempfile
import time
import urllib.request
from dataclasses import dataclass
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

BUILD = Path(__file__).resolve().parent.parent / "build"
MILLRACE = BUILD / "bin" / "millrace"
STANDARD = "--fanout 10 10 10 --batch-size 1024 --hidden 256 --dropout 0.5 --no-eval"
STANDARD_FLAGS = STANDARD.split()
UNTIMED_STEPS, TIMED_STEPS = 5, 20
STAGES = ("gather", "forward", "backward", "reduce", "update")
MIB = 2**20


@dataclass(frozen=True)
class Measurement:
    step_ms: float
    edges_per_batch: float
    memory_mib: float
    peak_mib: float  # The most of that, of those read every 20 ms while the job loads.
    stage_shares: dict[str, float]


def scrape(url: str) -> dict[str, float]:
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(url, timeout=10) as response:
        families = text_string_to_metric_families(response.read().decode())
    samples = (sample for family in families for sample in family.samples)
    return {sample.name + sample.labels.get("stage", ""): sample.value for sample in samples}


def scrape_at_step(url: str, step: float) -> dict[str, float]:
    while (values := scrape(url))["millrace_trainer_steps_total"] < step:
        time.sleep(0.2)
    return values


def memory_mib(pids: list[int]) -> float:
    """Each process's anonymous memory, page tables and share of libraries, and each segment."""
    own_kib = 0
    segments: dict[int, int] = {}
    for pid in pids:
        proc = Path("/proc", str(pid))
        text = (proc / "smaps_rollup").read_text() + (proc / "status").read_text()
        own_kib += sum(map(int, re.findall(r"^(?:Anonymous|Pss_File|VmPTE):\s+(\d+)", text, re.M)))
        for fd in (proc / "fd").iterdir():
            try:
                if str(fd.readlink()).startswith("/memfd:"):
                    segments[fd.stat().st_ino] = fd.stat().st_size
            except FileNotFoundError:  # A connection that has closed since the listing.
                continue
    return (own_kib * 1024 + sum(segments.values())) / MIB


def processes_of(command: int, log: Path) -> list[int]:
    return [command, *map(int, re.findall(r"pid (\d+)", log.read_text()))]


def measure(dataset: Path, *flags: str, steps: int = TIMED_STEPS) -> Measurement:
    """Time steps in the middle of a longer job, so that each pays for one batch's sampling.

    Flags that give a fanout replace the standard ones, and others add to them.
    """
    with tempfile.TemporaryDirectory() as out:
        standard = [] if "--fanout" in flags else STANDARD_FLAGS
        command = [str(MILLRACE), "train", str(dataset), *standard, "--out", out, *flags]
        log = Path(out, "log")
        with log.open("w") as stderr, subprocess.Popen(command, stderr=stderr) as job:
            try:
                loading = 0.0
                while not (trainer := re.search(r"trainer 0 .*(http\S+)\n", log.read_text())):
                    if job.poll() is not None:
                        raise SystemExit(log.read_text())
                    with contextlib.suppress(OSError):  # A process has just ended.
                        loading = max(loading, memory_mib(processes_of(job.pid, log)))
                    time.sleep(0.02)
                first = scrape_at_step(trainer[1], UNTIMED_STEPS)
                started = time.perf_counter()
                last = scrape_at_step(trainer[1], first["millrace_trainer_steps_total"] + steps)
                seconds = time.perf_counter() - started
                memory = memory_mib(processes_of(job.pid, log))
            finally:
                job.send_signal(signal.SIGINT)

    def rise(name: str, stage: str = "") -> float:
        return last[key := f"millrace_trainer_{name}_total{stage}"] - first[key]

    stages = {name: rise("stage_seconds", name) for name in STAGES} | {"wait": rise("wait_seconds")}
    # Short steps are timed by the clock, which counts what lies between epochs too.
    seconds = seconds if rise("steps") > 10 * TIMED_STEPS else rise("step_seconds")
    return Measurement(
        step_ms=1000 * seconds / rise("steps"),
        stage_shares={name: spent / rise("step_seconds") for name, spent in stages.items()},
        edges_per_batch=rise("edges") / rise("batches"),
        memory_mib=memory,
        peak_mib=max(loading, memory),
    )
