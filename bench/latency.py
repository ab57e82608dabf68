"""Measure how soon a job starts, what taking a batch costs, and what an idle process does."""

import os
import re
import signal
import subprocess
import tempfile
import time
from pathlib import Path

from service_api import CLIENT_ENV, Server
from standard_step import BUILD, MILLRACE, STANDARD_FLAGS
from tools import run_json, show

IDLE_SECONDS = 5


def time_command(name: str, rounds: int, *words: str | Path) -> None:
    """The whole of a job of one step, with saving its model, after one such job untimed."""
    times = []
    for _ in range(rounds + 1):
        started = time.perf_counter()
        run_json(MILLRACE, *words, "--max-steps=1", "--json", env=CLIENT_ENV)
        times.append(time.perf_counter() - started)
    show(f"a job of one step, {name}", times[1:], "s", 2)


def show_idle(name: str, pids: list[int]) -> None:
    def seconds() -> float:
        fields = [Path(f"/proc/{pid}/stat").read_text().rsplit(")")[-1].split() for pid in pids]
        return sum(int(each[11]) + int(each[12]) for each in fields) / os.sysconf("SC_CLK_TCK")

    before = seconds()
    time.sleep(IDLE_SECONDS)
    show(f"idle, {name}", [100 * (seconds() - before) / IDLE_SECONDS], "% of a core", 1)


def watch_waiting_sampler(graph: Path, out: str) -> None:
    command = [str(MILLRACE), "train", str(graph), *STANDARD_FLAGS, "--out", out, "--overwrite"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as job:
        pids: dict[str, int] = {}
        for line in job.stderr or ():
            pids |= {role: int(pid) for role, pid in re.findall(r"(\w+) 0 +pid (\d+)", line)}
            if len(pids) == 2:
                break
        os.kill(pids["trainer"], signal.SIGSTOP)
        time.sleep(1)
        show_idle("a sampler with a full queue", [pids["sampler"]])
        os.kill(pids["trainer"], signal.SIGCONT)
        job.send_signal(signal.SIGINT)
        job.communicate()


def compare_latency(graph: Path, cora: Path | None, cora_flags: list[str], rounds: int) -> None:
    queue = run_json(BUILD / "bench/millrace-bench-queue")
    show("taking a batch that is ready, median", [queue["take_us"]], "us", 2)
    show("taking a batch that is ready, 99th percentile", [queue["take_p99_us"]], "us", 2)
    show("handing its slot back to a sleeping sampler", [queue["give_us"]], "us", 2)
    with tempfile.TemporaryDirectory() as scratch:
        out = ["--out", f"{scratch}/run", "--overwrite"]
        if cora:
            time_command("Cora", rounds, "train", cora, *cora_flags, "--no-eval", *out)
        time_command("the standard graph", rounds, "train", graph, *STANDARD_FLAGS, *out)
        watch_waiting_sampler(graph, out[1])
        server = Server(MILLRACE, Path(scratch), ["--data-root", graph], os.environ)
        try:
            submit = ["submit", str(graph), *STANDARD_FLAGS, "--server", server.address, "--wait"]
            time_command("on a server that holds it", rounds, *submit)
            pids = [server.process.pid, server.pid("coordinator"), server.pid("node")]
            show_idle("a server's three processes", pids)
        finally:
            server.kill()
