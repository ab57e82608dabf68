"""Time `dataset import` against pandas with SciPy, and at ten times the size, in one run.

It installs both, and writes 3.8 GB of edge lists and tables. With --data, it instead imports real
graphs and compares the accuracy on them with GraphBolt's.
"""

import argparse
import filecmp
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
from standard_step import BUILD, MILLRACE
from tools import HERE, install_peer, run_json, run_peer, show

LINES = 20_000_000
NAMED_LINES = 5_000_000
COLUMNS = 50_000
PANDAS = "python=3.12 pandas=3 pyarrow scipy"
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


def named_list(work: Path, lines: int) -> Path:
    """The same shape with a node for every five lines, and ids like "user-9f3c0a71d2"."""
    path = work / f"names-{lines}.csv"
    if not path.exists():
        random, nodes = np.random.default_rng(0), lines // 5
        names = np.array([f"user-{k:010x}" for k in random.choice(16**10, nodes, replace=False)])
        src = names[random.permutation(lines) % nodes]
        dst = names[(nodes * random.random(lines) ** 3).astype(int)]
        options = pyarrow.csv.WriteOptions(quoting_style="none")
        pyarrow.csv.write_csv(pa.table({"src": src, "dst": dst}), path, options)
    return path


def wide_table(work: Path, columns: int, suffix: str) -> Path:
    """100 nodes' features, whose edges are ring.csv."""
    path, ids = work / f"wide-{columns}.{suffix}", np.arange(100)
    pyarrow.csv.write_csv(pa.table({"src": ids, "dst": np.roll(ids, 1)}), work / "ring.csv")
    if not path.exists():
        values = np.random.default_rng(0).random((columns, len(ids)), np.float32)
        table = pa.table({"id": ids} | {f"x{k}": column for k, column in enumerate(values)})
        (pyarrow.csv.write_csv if suffix == "csv" else pyarrow.parquet.write_table)(table, path)
    return path


def warm(path: Path) -> None:
    """Every timing starts with its source in the page cache."""
    subprocess.run(["cat", path], stdout=subprocess.DEVNULL, check=True)


def time_import(source: Path, out: Path, *more: str) -> tuple[float, float]:
    """The seconds of the whole process, and its peak resident bytes."""
    warm(source)
    flags = ["--undirected", "--memory-limit", "1G", *more]
    command = [sys.executable, HERE / "peak_memory.py", MILLRACE, "dataset", "import", source, out]
    started = time.perf_counter()
    done = subprocess.run([*map(str, command), *flags], capture_output=True, text=True, check=True)
    return time.perf_counter() - started, int(done.stderr.split()[-1])


def check_same_graph(ours: Path, theirs: Path) -> None:
    """Byte for byte, or if they number names in different orders, by each name's degree."""

    def degrees(folder: Path) -> dict[str, int]:
        names = (folder / "node_ids.txt").read_text().split()
        return dict(zip(names, np.diff(np.fromfile(folder / "indptr.bin", "u4")), strict=True))

    if (ours / "node_ids.txt").exists():
        same = degrees(ours) == degrees(theirs)
    else:
        files = ("indptr.bin", "indices.bin")
        same = all(filecmp.cmp(ours / name, theirs / name, shallow=False) for name in files)
    if not same:
        raise SystemExit("the two graphs differ")


def compare_edges(work: Path, rounds: int, small: Path, large: Path, with_peer: Path) -> None:
    runs: dict[Path, list[tuple[float, float]]] = {small: [], large: []}
    theirs = []
    for _ in range(rounds):
        for source, ours in runs.items():
            with tempfile.TemporaryDirectory(dir=work) as scratch:
                a, b = Path(scratch, "millrace"), Path(scratch, "peer")
                ours.append(time_import(source, a))
                if source == with_peer:
                    warm(source)
                    peer = run_json(work / "pandas/bin/python", HERE / "import_peer.py", source, b)
                    theirs.append((peer["seconds"], peer["peak_bytes"]))
                    check_same_graph(a, b)
    named = {source.stem: it for source, it in runs.items()} | {f"{with_peer.stem}, peer": theirs}
    for name, each in named.items():
        show(f"{name}, time", [seconds for seconds, _ in each], "s", 2)
        show(f"{name}, peak memory", [peak / 1e6 for _, peak in each], "MB")
    ratios = [b[0] / a[0] for a, b in zip(runs[with_peer], theirs, strict=True)]
    show(f"{with_peer.stem}, the peer's time over millrace's", ratios, "x", 2)
    growth = [b[0] / a[0] for a, b in zip(runs[small], runs[large], strict=True)]
    show(f"time of {large.stem} over {small.stem}", growth, "x", 1)


def compare_widths(work: Path, rounds: int) -> None:
    for suffix in ("parquet", "csv"):
        runs: dict[Path, list[float]] = {
            wide_table(work, columns, suffix): [] for columns in (COLUMNS // 10, COLUMNS)
        }
        for _ in range(rounds):
            for table, times in runs.items():
                with tempfile.TemporaryDirectory(dir=work) as scratch:
                    out = Path(scratch, "out")
                    times.append(time_import(work / "ring.csv", out, "--features", str(table))[0])
        for table, times in runs.items():
            show(f"{table.name}, time", times, "s", 2)
        growth = [b / a for a, b in zip(*runs.values(), strict=True)]
        show(f"{suffix}, time of ten times the columns", growth, "x", 1)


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
    parser.add_argument("--only", choices=["integers", "names", "columns"])
    args = parser.parse_args()
    work = args.work.resolve()
    if args.data:
        install_peer(work, "graphbolt", args.conda)
        compare_accuracy(work, args.data)
        return
    install_peer(work, "pandas", args.conda, PANDAS)
    if args.only in (None, "integers"):
        small, large = edge_list(work, LINES), edge_list(work, 10 * LINES)
        compare_edges(work, args.rounds, small, large, with_peer=small)
    if args.only in (None, "names"):
        small, large = named_list(work, NAMED_LINES // 10), named_list(work, NAMED_LINES)
        compare_edges(work, args.rounds, small, large, with_peer=large)
    if args.only in (None, "columns"):
        compare_widths(work, args.rounds)


if __name__ == "__main__":
    main()
