"""Time `dataset import` against pandas with SciPy, and at ten times the size, in one run.

It installs GraphBolt's environment, which has both, and writes 3.6 GB of edge lists. With --data,
it instead imports real graphs and compares the accuracy on them with GraphBolt's.
"""

import argparse
import filecmp
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
from standard_step import BUILD, MILLRACE
from tools import HERE, install_peer, run_json, run_peer, show

LINES = 20_000_000
RECIPE = "--fanout 10 10 --hidden 64 --lr 0.01 --weight-decay 0.0005 --batch-size 128 --epochs 40"


def edge_list(work: Path, lines: int) -> Path:
    """Unsorted and heavy-tailed, with a node for every ten lines and no gap in the ids."""
    path = work / f"edges-{lines}.tsv"
    if path.exists():
        return path
    random, nodes = np.random.default_rng(0), lines // 10
    scatter = random.permutation(nodes)
    options = pyarrow.csv.WriteOptions(include_header=False, delimiter="\t")
    partial = path.with_suffix(".partial")
    with partial.open("wb") as file:
        for _ in range(10):
            src = random.permutation(nodes)
            dst = scatter[(nodes * random.random(nodes) ** 3).astype(int)]
            pyarrow.csv.write_csv(pa.table({"src": src, "dst": dst}), file, options)
    return partial.replace(path)


def warm(path: Path) -> None:
    """Every timing starts with its source in the page cache."""
    subprocess.run(["cat", path], stdout=subprocess.DEVNULL, check=True)


def time_import(source: Path, out: Path) -> tuple[float, float]:
    """The seconds of the whole process, and its peak resident bytes."""
    warm(source)
    flags = ["--undirected", "--memory-limit", "1G"]
    command = [sys.executable, HERE / "peak_memory.py", MILLRACE, "dataset", "import", source, out]
    started = time.perf_counter()
    done = subprocess.run([*map(str, command), *flags], capture_output=True, text=True, check=True)
    return time.perf_counter() - started, int(done.stderr.split()[-1])


def compare_speed(work: Path, rounds: int) -> None:
    small, large = edge_list(work, LINES), edge_list(work, 10 * LINES)
    ours, theirs, larger = [], [], []
    for _ in range(rounds):
        with tempfile.TemporaryDirectory(dir=work) as scratch:
            a, b = Path(scratch, "millrace"), Path(scratch, "peer")
            ours.append(time_import(small, a))
            warm(small)
            peer = run_json(work / "graphbolt/bin/python", HERE / "import_peer.py", small, b)
            theirs.append((peer["seconds"], peer["peak_bytes"]))
            for name in ("indptr.bin", "indices.bin"):
                if not filecmp.cmp(a / name, b / name, shallow=False):
                    raise SystemExit(f"the two {name} differ")
            shutil.rmtree(a)
            larger.append(time_import(large, a))
    for name, runs in {"20 M, millrace": ours, "20 M, peer": theirs, "200 M": larger}.items():
        show(f"{name}, time", [seconds for seconds, _ in runs], "s", 2)
        show(f"{name}, peak memory", [peak / 1e6 for _, peak in runs], "MB")
    ratios = [b[0] / a[0] for a, b in zip(ours, theirs, strict=True)]
    show("20 M, the peer's time over millrace's", ratios, "x", 2)
    growth = [b[0] / 10 / a[0] for a, b in zip(ours, larger, strict=True)]
    show("time per edge, 200 M over 20 M", growth, "x", 2)


def compare_accuracy(work: Path, sources: list[Path]) -> None:
    recipes = [[*RECIPE.split(), "--seed", str(seed)] for seed in range(3)]
    for source in sources:
        with tempfile.TemporaryDirectory() as scratch:
            dataset, out = Path(scratch, "dataset"), Path(scratch, "run")
            run_json(MILLRACE, "dataset", "import", source, dataset, "--undirected", "--json")
            train = [str(MILLRACE), "train", str(dataset), "--json", "--overwrite", "--out"]
            ours = [run_json(*train, out, *recipe)["test_accuracy"] for recipe in recipes]
            theirs = [
                run_peer(work, "graphbolt", dataset, *recipe)["test_accuracy_at_best_valid"]
                for recipe in recipes
            ]
        for name, scores in (("millrace", ours), ("graphbolt", theirs)):
            show(
                f"{source.name}, mean of seeds 0 to 2, {name}",
                [100 * statistics.mean(scores)],
                "%",
                1,
            )


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench-import", description=__doc__)
    parser.add_argument("--work", type=Path, default=BUILD / "peers", help="for peer and lists")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--data", type=Path, nargs="+", help="graphs with features and labels")
    parser.add_argument("--conda", default="micromamba", help="installs the peer")
    args = parser.parse_args()
    work = args.work.resolve()
    install_peer(work, "graphbolt", args.conda)
    if args.data:
        compare_accuracy(work, args.data)
    else:
        compare_speed(work, args.rounds)


if __name__ == "__main__":
    main()
