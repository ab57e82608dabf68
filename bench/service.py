"""Measures the service: a flood of submissions, its latency, its leaks and its refusals."""

import argparse
import os
import random
import signal
import subprocess
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import grpc
from service_api import ROOT, Api, Server, state_of

MILLRACE = ROOT / "build" / "bin" / "millrace"
TOKEN = os.urandom(16).hex()
SMALL = {"dataset": "graph", "fanout": [5, 5], "hidden": 16, "max_steps": 2, "device": "DEVICE_CPU"}


@dataclass
class Flood:
    acknowledged: dict[str, str]
    """The job that each request id was answered with."""
    stored: list[tuple[str, str]]
    """The request id and the id of each job that the server lists afterwards."""
    retried: int
    """The submissions that had to be sent again."""
    seconds: float

    @property
    def lost(self) -> int:
        return len(self.acknowledged.items() - set(self.stored))

    @property
    def doubled(self) -> int:
        return len(self.stored) - len({request_id for request_id, _ in self.stored})


def flood(server: Server, token: str | None, count: int, clients: int) -> Flood:
    """Kills the coordinator halfway. A client that gets no answer sends its request again."""
    acknowledged: dict[str, str] = {}
    retried: set[str] = set()
    once = threading.Lock()

    def submit_share(client: int) -> None:
        api = Api(server.address, token)
        submit = api.SubmitJob
        for number in range(client, count, clients):
            request_id = f"flood-{number}"
            while request_id not in acknowledged:
                sent = api.metadata
                try:
                    job = submit(spec=SMALL | {"seed": number}, request_id=request_id).job
                    acknowledged[request_id] = job.id
                except grpc.RpcError as error:
                    # A call that waits for the next start carries the last one's token. That start
                    # listens a moment before it writes its own.
                    refused = error.code() == grpc.StatusCode.UNAUTHENTICATED
                    if refused and api.metadata == sent:
                        time.sleep(1)
                    stale = refused and api.metadata != sent
                    if error.code() != grpc.StatusCode.UNAVAILABLE and not stale:
                        raise
                    retried.add(request_id)
                    time.sleep(0.02)
            if len(acknowledged) >= count // 2 and once.acquire(blocking=False):
                os.kill(server.pid("coordinator"), signal.SIGKILL)

    start = time.monotonic()
    with ThreadPoolExecutor(clients) as pool:
        list(pool.map(submit_share, range(clients)))
    seconds = time.monotonic() - start
    pages = Api(server.address, token).pages(page_size=500)
    stored = [(job.request_id, job.id) for page in pages for job in page.jobs]
    return Flood(acknowledged, stored, len(retried), seconds)


def show_latency(title: str, call: Callable[[], object], count: int) -> None:
    times = []
    for _ in range(count):
        start = time.perf_counter()
        call()
        times.append(1000 * (time.perf_counter() - start))
    times.sort()
    median, p99 = times[count // 2], times[count * 99 // 100]
    print(f"{title:<34} median {median:5.2f} ms   p99 {p99:5.2f} ms   most {times[-1]:6.2f} ms")


def measure_flood(server: Server, count: int) -> bool:
    result = flood(server, TOKEN, count, clients=32)
    print(
        f"{count:,} submissions from 32 clients in {result.seconds:.1f} s, {result.retried} sent "
        f"again after the SIGKILL: {len(result.stored):,} stored, {result.lost} lost, "
        f"{result.doubled} doubled"
    )
    api, choose = Api(server.address, TOKEN), random.Random(0).choice
    ids = list(result.acknowledged.values())
    tokens = ["", *(page.next_page_token for page in api.pages())][:-1]
    get, page = api.GetJob, api.ListJobs
    print("While the queue's jobs run on every core:")
    show_latency("GetJob", lambda: get(job_id=choose(ids)), 5000)
    show_latency("ListJobs, any page of 50", lambda: page(page_token=choose(tokens)), 5000)
    show_latency("ListJobs, a rare state", lambda: page(states=["JOB_STATE_RUNNING"]), 5000)
    return result.retried > 0 and result.lost == result.doubled == 0


def measure_refusals(server: Server) -> None:
    def refused(submit: Callable[..., object], spec: object) -> None:
        with suppress(grpc.RpcError):
            submit(spec=spec)
            raise RuntimeError(f"{spec} was taken")

    submit = Api(server.address, TOKEN).SubmitJob
    show_latency("Refusing no token", partial(refused, Api(server.address).SubmitJob, SMALL), 500)
    changes: dict[str, dict[str, object]] = {
        "a path outside": {"dataset": "../../etc"},
        "a billion slots": {"queue_slots": 10**9},
        "ten fanouts of a million": {"fanout": [10**6] * 10},
        "a NaN rate": {"learning_rate": float("nan")},
        "what fits no node": {"queue_slots": 4096, "slot_bytes": 2**33},
    }
    for title, change in changes.items():
        show_latency(f"Refusing {title}", partial(refused, submit, SMALL | change), 500)


def usage(pid: int) -> tuple[int, int, int]:
    """The process's private memory in KiB, its descriptors and its threads."""
    status = dict(line.split(":") for line in Path(f"/proc/{pid}/status").read_text().splitlines())
    descriptors = len(os.listdir(f"/proc/{pid}/fd"))
    return int(status["RssAnon"].split()[0]), descriptors, int(status["Threads"])


def measure_leaks(server: Server, count: int) -> None:
    """One job in ten fails, and one is cancelled. Each is watched, and its log read."""
    api = Api(server.address, TOKEN)
    endings: Counter[str] = Counter()
    print(f"{'jobs':>5}  coordinator and node: private KiB, descriptors, threads")
    for number in range(1, count + 1):
        change = {3: {"slot_bytes": 256}, 7: {"max_steps": 10**9}}.get(number % 10, {})
        job_id = api.SubmitJob(spec=SMALL | change).job.id
        if "max_steps" in change:
            next(update for update in api.WatchJob(job_id=job_id) if update.job.progress.steps > 0)
            api.CancelJob(job_id=job_id)
        endings[state_of(api.finish(job_id))] += 1
        api.ListLogEntries(job_id=job_id)
        if number % max(1, count // 10) == 0:
            time.sleep(0.2)
            print(f"{number:>5} ", *(usage(server.pid(role)) for role in ("coordinator", "node")))
    print(dict(endings))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--submissions", type=int, default=10_000)
    parser.add_argument("--jobs", type=int, default=200, help="jobs to finish, for the leaks")
    args = parser.parse_args()
    # Not in /tmp, which may be in memory, where a sync costs nothing.
    with tempfile.TemporaryDirectory(dir=ROOT / "build") as scratch:
        root = Path(scratch)
        generate = ["dataset", "generate", str(root / "graph"), "--nodes", "5000"]
        subprocess.run([MILLRACE, *generate], check=True, capture_output=True)

        def serve(name: str) -> Server:
            (root / name).mkdir()
            env = {**os.environ, "MILLRACE_TOKEN": TOKEN}
            return Server(MILLRACE, root / name, ["--data-root", root], env)

        server = serve("flood")
        try:
            whole = measure_flood(server, args.submissions)
            measure_refusals(server)
            server.kill()
            server = serve("leaks")
            measure_leaks(server, args.jobs)
        finally:
            server.kill()
    return 0 if whole else 1


if __name__ == "__main__":
    raise SystemExit(main())
