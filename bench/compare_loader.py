"""Millrace's NeighborLoader against PyG's: batches, memory, a whole step, and accuracy."""

import argparse
import json
import re
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections import defaultdict
from pathlib import Path

from quality import ROWS
from quality_data import add_data_option
from standard_step import BUILD, MILLRACE
from tools import HERE, install_peer, run_json, show

ALLOCATORS = {"stock malloc": [], "malloc keeps memory": ["--keep-memory"]}


def memory_in_use() -> float:
    """The host's private and shared memory and page tables, in MiB."""
    text = Path("/proc/meminfo").read_text()
    return sum(map(int, re.findall(r"^(?:AnonPages|Shmem|PageTables):\s+(\d+)", text, re.M))) / 1024


def measure(command: list[str | Path]) -> tuple[float, float]:
    """The milliseconds for each batch, and the most memory that it adds once batches flow."""
    before, most, running = memory_in_use(), 0.0, threading.Event()
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as peer:

        def watch() -> None:
            for line in peer.stderr or ():
                running.set() if line == "running\n" else print(line, end="", file=sys.stderr)

        watcher = threading.Thread(target=watch)
        watcher.start()
        while peer.poll() is None:
            most = max(most, memory_in_use() - before) if running.is_set() else 0
            time.sleep(0.05)
        watcher.join()
        return json.loads(peer.stdout.read() if peer.stdout else "")["ms"], most


def compare_times(
    script: list[str | Path], graph: Path, what: str, args: argparse.Namespace
) -> None:
    ways = {
        f"PyG, {workers} workers, {name}": ["pyg", f"--workers={workers}", *flags]
        for workers in args.workers
        for name, flags in ALLOCATORS.items()
    }
    ways |= {f"Millrace, {name}": ["millrace", *flags] for name, flags in ALLOCATORS.items()}
    ways |= {"Millrace's blocks": ["blocks"]} if what == "batches" else {}
    times, memory = defaultdict(list), defaultdict(list)
    for _ in range(args.rounds):
        for name, (loader, *flags) in ways.items():
            count = 6 if what == "step" else 20 if loader == "pyg" else 100
            ms, mib = measure([*script, loader, graph, what, f"--batches={count}", *flags])
            times[name].append(ms)
            memory[name].append(mib)
    for name in ways:
        show(f"{what}: {name}", times[name], "ms", 1)
        show("  memory", memory[name], "MiB")
    theirs, ours = (
        min(
            (name for name in ways if name.startswith(side)),
            key=lambda n: statistics.median(times[n]),
        )
        for side in ("PyG,", "Millrace,")
    )
    for title, values in (("time", times), ("memory", memory)):
        ratios = [one / other for one, other in zip(values[theirs], values[ours], strict=True)]
        show(f"{what}: PyG's {title} over Millrace's, each at its fastest", ratios, "x", 2)


def compare_accuracy(script: list[str | Path], args: argparse.Namespace) -> None:
    with tempfile.TemporaryDirectory() as folder:
        dblp = Path(folder, "dblp-data")
        source, *import_flags = ROWS["dblp"].source(args.data, Path(folder), 0)
        run_json(MILLRACE, "dataset", "import", source, dblp, *import_flags, "--json")
        for name, dataset, flags in [
            ("Cora", args.data / "cora", "--num-neighbors 10 10 --classes 7 --batch-size 64"),
            (
                "dblp",
                dblp,
                "--num-neighbors 5 5 5 --classes 4 --batch-size 256 --type author --epochs 4",
            ),
        ]:
            for loader in ("pyg", "millrace"):
                words = [*flags.split(), "--hidden=64", f"--seeds={args.seeds}"]
                found = run_json(*script, loader, dataset, "accuracy", *words)["accuracies"]
                error = statistics.stdev(found) / len(found) ** 0.5
                print(
                    f"{name}, {loader}: accuracy {statistics.mean(found):.4f} +- {error:.4f}",
                    flush=True,
                )


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench-loader", description=__doc__)
    add_data_option(parser)
    parts = ["batches", "step", "accuracy"]
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--workers", type=int, nargs="+", default=[0, 1, 2], help="PyG's")
    parser.add_argument("--seeds", type=int, default=10, help="for accuracy")
    parser.add_argument("--work", type=Path, default=BUILD / "peers", help="for the peers")
    parser.add_argument("--conda", default="micromamba", help="installs the peers")
    args = parser.parse_args()
    install_peer(args.work, "pyg", args.conda)
    python, graph = args.work / "pyg/bin/python", args.work / "products"
    wheel = next((BUILD / "wheel").glob("*.whl"))
    for flags in ([], ["--force-reinstall", "--no-deps"]):
        subprocess.run([python, "-m", "pip", "install", "--quiet", *flags, wheel], check=True)
    if not (graph / "meta.txt").exists():
        subprocess.run([python, HERE / "make_graph.py", graph], check=True)
    script: list[str | Path] = [python, HERE / "loader_peer.py"]
    for part in args.parts:
        if part == "accuracy":
            compare_accuracy(script, args)
        else:
            compare_times(script, graph, part, args)


if __name__ == "__main__":
    main()
