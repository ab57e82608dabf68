"""Times recovery from a worker's death, and the cost of checkpoints, on the standard step."""

import argparse
import os
import random
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from service_api import CLIENT_ENV, Api, Server
from standard_step import BUILD, MILLRACE, STANDARD_FLAGS, scrape
from tools import show, standard_graph
from victims import until


def wait(condition: Callable[[], object]) -> None:
    if not until(condition, 300):
        raise SystemExit("error: the job does not move")


class Run:
    def __init__(self, server: Server, graph: Path, trainers: int) -> None:
        self.api = Api(server.address)
        flags = f"--epochs 1000 --max-restarts 1000 --samplers 1 --trainers {trainers} --device cpu"
        words = [MILLRACE, "submit", graph, *STANDARD_FLAGS, *flags.split()]
        self.id = subprocess.check_output(
            [*map(str, words), "--server", server.address],
            text=True,
            stderr=subprocess.DEVNULL,
            env=CLIENT_ENV,
        ).strip()
        wait(lambda: self.api.job(self.id).progress.steps > 3)

    def worker(self, role: str, rank: int) -> tuple[int, str]:
        """Its pid and the address of its metrics, or 0 while there is none."""
        for process in self.api.job(self.id).processes:
            if (process.role, process.rank) == (role, rank):
                return process.pid, f"http://{process.metrics_address}/metrics"
        return 0, ""

    def seconds_to_recover(self, role: str, rank: int) -> float:
        """From the SIGKILL until its successor has sampled a whole batch, or taken a whole step."""
        time.sleep(1 + random.random())
        dead, _ = self.worker(role, rank)
        start = time.monotonic()
        os.kill(dead, signal.SIGKILL)
        wait(lambda: self.worker(role, rank)[0] not in (0, dead))
        url = self.worker(role, rank)[1]
        done = f"millrace_{role}_{'batches' if role == 'sampler' else 'steps'}_total"
        wait(lambda: scrape(url)[done] > 0)
        return time.monotonic() - start

    def checkpoint_seconds(self) -> list[float]:
        job = self.api.job(self.id)
        update = next(self.api.WatchJob(job_id=job.id))
        return [
            each.checkpointed.seconds for each in update.events if each.HasField("checkpointed")
        ]

    def end(self) -> None:
        self.api.CancelJob(job_id=self.id)
        self.api.finish(self.id)


def measure(server: Server, graph: Path, rounds: int) -> None:
    run = Run(server, graph, trainers=1)
    wait(lambda: len(run.checkpoint_seconds()) >= rounds)
    costs, progress = run.checkpoint_seconds(), run.api.job(run.id).progress
    show("A step", [1000 * progress.step_seconds / progress.timed_steps], "ms")
    show("A checkpoint", [1000 * cost for cost in costs], "ms", 1)
    show("Checkpoints' time over the steps'", [100 * sum(costs) / progress.step_seconds], "%", 2)
    for title, role in (("A sampler's death", "sampler"), ("The only trainer's death", "trainer")):
        show(title, [run.seconds_to_recover(role, 0) for _ in range(rounds)], "s", 2)
    run.end()
    run = Run(server, graph, trainers=2)
    times = [run.seconds_to_recover("trainer", 1) for _ in range(rounds)]
    show("The death of one trainer of two", times, "s", 2)
    run.end()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--conda", required=True)
    parser.add_argument("--rounds", type=int, default=7)
    args = parser.parse_args()
    graph = standard_graph(BUILD / "peers", args.conda)
    # Not in /tmp, which may be in memory, where a sync costs nothing.
    with tempfile.TemporaryDirectory(dir=BUILD) as scratch:
        server = Server(MILLRACE, Path(scratch), ["--data-root", graph], os.environ)
        try:
            measure(server, graph, args.rounds)
        finally:
            server.kill()


if __name__ == "__main__":
    main()
