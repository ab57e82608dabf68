"""`millrace serve-model` under wrk: latency against PyG, throughput, reloads and overload."""

import argparse
import json
import os
import re
import signal
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
from model_server import TOKEN, ModelServer
from standard_step import BUILD, MILLRACE, STANDARD_FLAGS
from tools import HERE, install_peer, read_meta, run_json, show


class Bench:
    def __init__(self, args: argparse.Namespace, folder: Path) -> None:
        self.args, self.folder, self.graph = args, folder, args.work / "products"
        flags = [*STANDARD_FLAGS, "--max-steps=20", f"--out={folder}/run", "--json"]
        self.model = run_json(MILLRACE, "train", self.graph, *flags)["model"]
        self.single, self.heavy = self.write_requests(2000, 1), self.write_requests(20, 200)
        started = time.perf_counter()
        self.server = ModelServer(MILLRACE, folder / "log", [self.model], os.environ)
        show("loading", [time.perf_counter() - started], "s", 1)
        show("memory", [self.memory()], "MiB")

    def write_requests(self, count: int, nodes: int) -> Path:
        """Each node has 20 neighbours, drawn anew."""
        random, meta = np.random.default_rng(0), read_meta(self.graph)

        def node() -> dict[str, Any]:
            return {
                "features": random.normal(size=int(meta["FEAT_DIM"])).round(4).tolist(),
                "neighbors": random.choice(int(meta["NUM_NODE"]), 20, replace=False).tolist(),
            }

        path = self.folder / f"requests-of-{nodes}"
        bodies = (json.dumps({"nodes": [node() for _ in range(nodes)]}) for _ in range(count))
        path.write_text("\n".join(bodies))
        return path

    def memory(self, field: str = "VmRSS") -> float:
        status = Path(f"/proc/{self.server.process.pid}/status").read_text()
        return int(re.findall(rf"{field}:\s+(\d+)", status)[0]) / 1024

    def start_wrk(
        self, requests: Path, clients: int, seconds: int, pause_ms: int = 0
    ) -> subprocess.Popen[str]:
        command = [self.args.work / "wrk/bin/wrk", "-t1", f"-c{clients}", f"-d{seconds}s"]
        command += ["--timeout=60s", f"-HAuthorization: Bearer {TOKEN}", f"-s{HERE}/scoring.lua"]
        command += [f"http://{self.server.http}/v1/score", "--", requests, str(pause_ms)]
        return subprocess.Popen(command, stdout=subprocess.PIPE, text=True)

    def latency(self) -> None:
        python, script = self.args.work / "pyg/bin/python", HERE / "scoring_peer.py"
        ours, theirs = [], []
        for _ in range(self.args.rounds):
            peer = run_json(python, script, self.graph, self.model, self.single)
            theirs.append(peer["median_ms"])
            ours.append(figures_of(self.start_wrk(self.single, 1, 5))["median_ms"])
        first = json.loads(self.single.read_text().split("\n")[0])
        _, *outputs = self.server.score(**first, output="raw")[0].values()
        np.testing.assert_allclose(outputs, peer["exact"], atol=1e-3)
        show("PyG's median", theirs, "ms", 3)
        show("Millrace's, over HTTP", ours, "ms", 3)
        show("PyG's over Millrace's", [a / b for a, b in zip(theirs, ours, strict=True)], "x", 1)

    def clients(self) -> None:
        for clients in (1, 8, 64):
            report(f"{clients} clients", figures_of(self.start_wrk(self.single, clients, 10)))

    def reloads(self) -> None:
        """The load goes on for the whole time, and until the last reload has ended."""
        started, seconds, memory = time.monotonic(), [], []
        wrk = self.start_wrk(self.single, 8, 86_400, pause_ms=8)
        try:
            for number in range(1, self.args.reloads + 1):
                before = time.monotonic()
                status, answer = self.server.call("/v1/reload", {})
                if status != 200:
                    raise SystemExit(answer)
                seconds.append(time.monotonic() - before)
                memory.append(self.memory())
                due = started + self.args.seconds * number / self.args.reloads
                time.sleep(max(0, due - time.monotonic()))
        finally:
            wrk.send_signal(signal.SIGINT)
        report("with reloads", figures_of(wrk))
        show("  a reload", seconds, "s", 1)
        show(f"  memory after each, from {memory[0]:,.0f} to {memory[-1]:,.0f}", memory, "MiB")
        show("  at most", [self.memory("VmHWM")], "MiB")

    def overload(self) -> None:
        """Heavy requests, so that wrk can offer four times what two cores bear, on those cores."""
        borne = figures_of(self.start_wrk(self.heavy, 8, 10))
        report("200 nodes a request, 8 clients", borne)
        # Of the clients, 130 are served or wait. The rest are refused, and pause. They aim
        # at over four times what is borne, since a refusal takes time too.
        clients = 512
        pause_ms = round(1000 * (clients - 130) / (4.5 * borne["requests"] / borne["seconds"]))
        with self.start_wrk(self.heavy, clients, 60, pause_ms) as wrk:
            memory = []
            while wrk.poll() is None:
                time.sleep(5)
                memory.append(self.memory())
            report(f"{clients} clients, who pause", figures_of(wrk))
        show(f"  memory, from {memory[1]:,.0f} to {memory[-2]:,.0f}", memory, "MiB")


def figures_of(wrk: subprocess.Popen[str]) -> dict[str, float]:
    figures: dict[str, float] = json.loads(wrk.communicate()[0].splitlines()[-1])
    return figures


def report(title: str, figures: dict[str, float]) -> None:
    print(
        f"{title}: {figures['requests'] / figures['seconds']:,.0f} requests a second for "
        f"{figures['seconds']:.0f} s, median {figures['median_ms']:.3f} ms, 99th percentile "
        f"{figures['p99_ms']:.3f} ms; of {figures['requests']:,}, {figures['refused']:,} refused "
        f"and {figures['broken']:,} broken",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench-scoring", description=__doc__)
    parts = ["latency", "clients", "overload", "reloads"]
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--reloads", type=int, default=20)
    parser.add_argument("--seconds", type=int, default=600, help="over which those are spread")
    parser.add_argument("--work", type=Path, default=BUILD / "peers", help="for the peers")
    parser.add_argument("--conda", default="micromamba", help="installs the peers")
    args = parser.parse_args()
    install_peer(args.work, "pyg", args.conda)
    install_peer(args.work, "wrk", args.conda, "wrk=4.2 python")
    python, graph = args.work / "pyg/bin/python", args.work / "products"
    subprocess.run([python, "-m", "pip", "install", "--quiet", "safetensors"], check=True)
    if not (graph / "meta.txt").exists():
        subprocess.run([python, HERE / "make_graph.py", graph], check=True)
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(args, Path(folder))
        try:
            for part in args.parts:
                getattr(bench, part)()
        finally:
            bench.server.close()


if __name__ == "__main__":
    main()
