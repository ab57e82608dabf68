"""Measure the models that `dataset import` and `train` give on real graphs, with no training flags.

DBLP and IMDB get one, their number of layers, and links skip the refit. Each line is the mean test
figure over the seeds, its range, and the mean wall time of training.
"""

import argparse
import statistics
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from quality_data import (
    Source,
    add_data_option,
    as_published,
    bitcoin_otc,
    formula_1,
    projected,
    raw_tolokers,
    tolokers,
    typed,
)
from standard_step import BUILD
from tools import HERE, install_peer, run_json

VARIANTS = {"bf16": "--precision=bf16", "int8": "--feature-dtype=int8"}
LIGHTGBM = "python=3.12 lightgbm=4.*=cpu* scikit-learn pandas scipy"


@dataclass(frozen=True)
class Row:
    source: Source
    metric: str
    peer: bool = False  # Whether LightGBM runs beside it, on the same files.
    against: str = ""  # An earlier row, from which its difference is shown.
    flags: str = ""  # For `train`.


ROWS = {
    "cora": Row(as_published("cora"), "accuracy"),
    "tolokers": Row(tolokers, "roc_auc", peer=True),
    "tolokers-raw": Row(raw_tolokers, "roc_auc", peer=True, against="tolokers"),
    "cora-linqs": Row(as_published("cora-linqs", "--undirected"), "accuracy"),
    "dblp-authors": Row(projected("dblp/author.parquet", ["dblp/author-paper.csv"]), "accuracy"),
    "imdb-movies": Row(
        projected(
            "imdb/movie.parquet",
            ["imdb/movie-director.csv", "imdb/movie-actor.csv"],
            "--task=multilabel",
        ),
        "micro_f1",
    ),
    "dblp": Row(
        typed("dblp", ["author-paper", "paper-term", "paper-venue"], "author", "classification"),
        "macro_f1",
        flags="--layers=3",
    ),
    "imdb": Row(
        typed("imdb", ["movie-director", "movie-actor", "movie-keyword"], "movie", "multilabel"),
        "macro_f1",
        flags="--layers=3",
    ),
    "f1-dnf": Row(formula_1("dnf"), "roc_auc"),
    "f1-top3": Row(formula_1("top3"), "roc_auc"),
    "college-msg": Row(as_published("college-msg/CollegeMsg.txt"), "pr_auc", flags="--refit=false"),
    "bitcoin-otc": Row(bitcoin_otc, "roc_auc"),
}


class Run(NamedTuple):
    figure: float
    seconds: float


def train(millrace: Path, dataset: Path, seed: int, row: Row, *more: str) -> Run:
    flags = [f"--seed={seed}", *row.flags.split(), *more]
    with tempfile.TemporaryDirectory() as out:
        started = time.perf_counter()
        result = run_json(millrace, "train", dataset, *flags, "--out", out, "--json")
        return Run(result["test_measures"][row.metric], time.perf_counter() - started)


def measure(name: str, args: argparse.Namespace, folder: Path) -> dict[str, list[Run]]:
    """A run for each seed, by system."""
    row, millrace = ROWS[name], args.bin / "millrace"
    runs: dict[str, list[Run]] = {}
    for seed in args.seeds:
        dataset, files = folder / f"{name}-{seed}", folder / "sources" / f"{name}-{seed}"
        files.mkdir(parents=True, exist_ok=True)
        source, *flags = row.source(args.data, files, seed)
        run_json(millrace, "dataset", "import", source, dataset, *flags, "--overwrite", "--json")
        if args.import_only:
            continue
        runs.setdefault("millrace", []).append(train(millrace, dataset, seed, row))
        for variant in args.also:
            run = train(millrace, dataset, seed, row, VARIANTS[variant])
            runs.setdefault(variant, []).append(run)
        if row.peer:
            peer = run_json(args.peer_python, HERE / "quality_peer.py", source, *flags)
            runs.setdefault("lightgbm", []).append(Run(peer[row.metric], peer["seconds"]))
    return runs


def mean_figure(runs: list[Run]) -> float:
    return statistics.mean(run.figure for run in runs)


def show_row(name: str, results: dict[str, dict[str, list[Run]]]) -> None:
    row = ROWS[name]
    for system, runs in results[name].items():
        figures, seconds = zip(*runs, strict=True)
        line = f"{name:<14}{system:<10}{row.metric:<10}{mean_figure(runs):.4f}"
        line += f"  ({min(figures):.4f} to {max(figures):.4f}){statistics.mean(seconds):7.1f} s"
        if other := results.get(row.against, {}).get(system):
            line += f"  {mean_figure(runs) - mean_figure(other):+.4f} from {row.against}"
        if system in VARIANTS:
            line += f"  {mean_figure(runs) - mean_figure(results[name]['millrace']):+.4f} from f32"
        print(line, flush=True)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./dev bench-quality", description=__doc__)
    add_data_option(parser)
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=list(ROWS))
    parser.add_argument("--seeds", type=int, nargs="+", choices=range(10), default=[0, 1, 2])
    parser.add_argument("--also", nargs="+", choices=VARIANTS, default=[], help="train so too")
    parser.add_argument("--bin", type=Path, default=BUILD / "bin", help="the executables' folder")
    parser.add_argument("--keep", type=Path, help="a folder that keeps the datasets, as ROW-SEED")
    parser.add_argument("--import-only", action="store_true", help="train nothing; with --keep")
    parser.add_argument("--peer-python", type=Path, help="one that has LightGBM already")
    parser.add_argument("--work", type=Path, default=BUILD / "peers", help="for the peer")
    parser.add_argument("--conda", default="micromamba", help="installs the peer")
    return parser.parse_args()


def main() -> None:
    args = parse_arguments()
    if not (args.peer_python or args.import_only) and any(ROWS[name].peer for name in args.rows):
        install_peer(args.work.resolve(), "lightgbm", args.conda, LIGHTGBM)
        args.peer_python = args.work / "lightgbm/bin/python"
    results = {}
    with tempfile.TemporaryDirectory() as scratch:
        for name in args.rows:
            try:
                results[name] = measure(name, args, args.keep or Path(scratch))
            except SystemExit as failure:  # The other rows are still worth having.
                print(f"{name}: {failure}", file=sys.stderr)
            else:
                show_row(name, results)
    sys.exit(any(name not in results for name in args.rows))


if __name__ == "__main__":
    main()
