"""Measure recommendation: quality with no flags, speed against PyG and FAISS, and a large table."""

import argparse
import statistics
import subprocess
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.csv
from numpy.typing import NDArray
from quality_data import add_data_option
from standard_step import BUILD
from tools import HERE, PEER_PACKAGES, install_peer, run_json, show

FAISS = "python=3.12 faiss-cpu=1.* mkl=2025 libblas=*=*mkl numpy"
Pairs = NDArray[np.int64]


def read_pairs(path: Path) -> Pairs:
    return np.column_stack([column.to_numpy() for column in pyarrow.csv.read_csv(path).columns[:2]])


def by_source(pairs: Pairs) -> dict[int, list[int]]:
    targets = defaultdict(list)
    for source, target in pairs.tolist():
        targets[source].append(target)
    return targets


def recall_and_ndcg(suggested: dict[int, list[int]], test: Pairs, k: int) -> tuple[float, float]:
    """Their means over the sources that have a test link."""
    gains, recalls, ndcgs = 1 / np.log2(np.arange(2, k + 2)), [], []
    for source, wanted in by_source(test).items():
        hits = np.isin(suggested.get(source, [])[:k], wanted)
        recalls.append(hits.sum() / len(wanted))
        ndcgs.append(gains[: len(hits)] @ hits / gains[: len(wanted)].sum())
    return float(np.mean(recalls)), float(np.mean(ndcgs))


def adamic_adar(edges: Pairs, k: int) -> dict[int, list[int]]:
    near, best = by_source(edges), {}
    for source, neighbors in near.items():
        scores: dict[int, float] = defaultdict(float)
        for between in neighbors:
            for other in near[between]:
                scores[other] += 1 / np.log(max(2, len(near[between])))
        new = scores.keys() - {source, *neighbors}
        best[source] = [node for _, node in sorted((-scores[node], node) for node in new)[:k]]
    return best


class Bench:
    def __init__(self, args: argparse.Namespace, folder: Path) -> None:
        self.args, self.folder, self.gowalla = args, folder, args.data / "gowalla"

    def millrace(self, *words: object) -> dict[str, Any]:
        """Its result, with the wall time of the whole command."""
        started = time.perf_counter()
        command = [self.args.bin / "millrace", *map(str, words), "--overwrite", "--json"]
        return run_json(*command) | {"wall": time.perf_counter() - started}

    def imported(self, source: Path, *flags: object) -> Path:
        self.millrace("dataset", "import", source, self.folder / "data", *flags)
        return self.folder / "data"

    def train(self, dataset: Path, *flags: object) -> dict[str, Any]:
        return self.millrace("train", dataset, *flags, "--out", self.folder / "run")

    def suggestions(self, k: int) -> dict[int, list[int]]:
        self.millrace("predict", self.folder / "run", "--top-k", k, "--out", self.folder / "k.csv")
        return by_source(read_pairs(self.folder / "k.csv"))

    def over_seeds(self, name: str, measure: Callable[[int], dict[str, float]]) -> None:
        runs = [measure(seed) for seed in self.args.seeds]
        for key in runs[0]:
            values = [run[key] for run in runs]
            spread = f"({min(values):.4g} to {max(values):.4g})"
            print(f"{name:<14}{key:<24}{statistics.mean(values):<10.4g}{spread}", flush=True)

    def gowalla_quality(self, seed: int) -> dict[str, float]:
        trained = self.train(self.imported(self.gowalla / "train.csv.gz"), "--seed", seed)
        test = read_pairs(self.gowalla / "test.csv.gz")
        recall, ndcg = recall_and_ndcg(self.suggestions(20), test, 20)
        return {"recall@20": recall, "ndcg@20": ndcg, "seconds": trained["wall"]}

    def lastfm_quality(self, seed: int) -> dict[str, float]:
        edges = read_pairs(self.args.data / "lastfm-asia/lastfm_asia_edges.csv")
        held = np.random.default_rng(seed).random(len(edges)) < 0.1
        file = self.folder / "edges.csv"
        np.savetxt(file, edges[~held], "%d", ",", header="source,target", comments="")
        trained = self.train(self.imported(file, "--undirected"), "--seed", seed)
        known, test = (np.vstack([some, some[:, ::-1]]) for some in (edges[~held], edges[held]))
        return {
            "recall@10": recall_and_ndcg(self.suggestions(10), test, 10)[0],
            "Adamic-Adar's": recall_and_ndcg(adamic_adar(known, 10), test, 10)[0],
            "seconds": trained["wall"],
        }

    def blogcatalog_quality(self, seed: int) -> dict[str, float]:
        """Half the labels train or validate. A test node gets as many labels as it has."""
        source = self.args.data / "blogcatalog"
        flags = ["--labels", source / "labels.csv", "--task=multilabel", "--split=0.45,0.05,0.5"]
        data = self.imported(source / "edges.csv.gz", "--undirected", *flags, "--seed", seed)
        trained = self.train(data, "--seed", seed)
        self.millrace("predict", self.folder / "run", "--out", self.folder / "labels.npy")
        test = np.fromfile(data / "test_set.bin", np.uint32)
        chances = np.load(self.folder / "labels.npy")
        labels = np.fromfile(data / "targets.bin", np.float32).reshape(chances.shape)[test]
        chosen = (-chances[test]).argsort(1).argsort(1) < labels.sum(1, keepdims=True)
        return {
            "micro-F1": float((chosen * labels).sum() / labels.sum()),
            "roc_auc": trained["test_measures"]["roc_auc"],
            "seconds": trained["wall"],
        }

    def cora_quality(self, seed: int) -> dict[str, float]:
        trained = self.train(self.args.data / "cora", "--task=link", "--seed", seed)
        return {"roc_auc": trained["test_measures"]["roc_auc"], "seconds": trained["wall"]}

    def peer(self, name: str, packages: str, *words: object) -> dict[str, Any]:
        install_peer(self.args.work, name, self.args.conda, packages)
        python = self.args.work / name / "bin/python"
        return run_json(python, HERE / "recommend_peer.py", name, *map(str, words))

    def lightgcn(self) -> None:
        """Millrace trains for ever more steps, until it has the recall that PyG has reached."""
        edges, file = self.gowalla / "train.csv.gz", self.folder / "peer.npy"
        test = read_pairs(self.gowalla / "test.csv.gz")
        peer = self.peer("pyg", PEER_PACKAGES["pyg"], edges, file, self.args.peer_seconds)
        goal, _ = recall_and_ndcg(dict(enumerate(np.load(file).tolist())), test, 20)
        show(f"PyG's LightGCN, to a recall@20 of {goal:.4f}", [peer["seconds"]], "s", 1)
        data = self.imported(edges)
        for steps in (50 << doublings for doublings in range(8)):
            wall = self.train(data, "--no-eval", "--max-steps", steps)["wall"]
            recall, _ = recall_and_ndcg(self.suggestions(20), test, 20)
            show(f"Millrace, {steps} steps, to {recall:.4f}", [wall], "s", 1)
            if recall >= goal:
                show("Millrace is faster", [peer["seconds"] / wall], "x", 1)
                return

    def top_k(self) -> None:
        """FAISS only searches. Millrace's time is that of its whole command."""
        self.train(self.imported(self.gowalla / "train.csv.gz"), "--no-eval", "--max-steps", 200)
        run, files = self.folder / "run", [self.folder / "user.npy", self.folder / "place.npy"]
        for file in files:
            self.millrace("predict", run, "--type", file.stem, "--out", file)
        times = defaultdict(list)
        for _ in range(5):
            done = self.millrace("predict", run, "--top-k", 20, "--out", self.folder / "k.csv")
            times["predict --top-k 20"].append(done["wall"])
            peer = self.peer("faiss", FAISS, *files, self.gowalla / "train.csv.gz")
            times["FAISS, 20 with the known places"].append(peer["plain"])
            times["FAISS, enough to leave those out"].append(peer["filtered"])
        for name, values in times.items():
            show(name, values, "s", 2)

    def table(self) -> None:
        for nodes in self.args.rows:
            graph = self.folder / f"graph-{nodes}"
            sizes = ["--nodes", str(nodes), "--degree", "4", "--features", "1"]
            program = self.args.bin / "millrace"
            subprocess.run([program, "dataset", "generate", graph, *sizes], check=True)
            flags = ["--task=link", "--model=lightgcn", "--fanout=5,10", "--pair-features=false"]
            flags += ["--no-eval", "--max-steps=300", "--checkpoint-steps=200"]
            result = self.millrace("train", graph, *flags, "--out", graph / "run")
            show(f"a step with {nodes:,} rows", [1e3 * result["seconds_per_step"]], "ms", 1)
            show("  edges in it", [result["edges_per_batch"]], "")
            size = next((graph / "run").glob("*.ckpt")).stat().st_size
            show("  its checkpoint", [size / 1e9], "GB", 2)


QUALITY = {
    "gowalla": Bench.gowalla_quality,
    "lastfm-asia": Bench.lastfm_quality,
    "blogcatalog": Bench.blogcatalog_quality,
    "cora": Bench.cora_quality,
}
SPEED = {"lightgcn": Bench.lightgcn, "top-k": Bench.top_k, "table": Bench.table}


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench-recommend", description=__doc__)
    add_data_option(parser)
    parts = [*QUALITY, *SPEED]
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--peer-seconds", type=int, default=300, help="that PyG trains for")
    parser.add_argument("--rows", type=int, nargs="+", default=[1_000_000, 20_000_000])
    parser.add_argument("--bin", type=Path, default=BUILD / "bin", help="the executables' folder")
    parser.add_argument("--work", type=Path, default=BUILD / "peers", help="for the peers")
    parser.add_argument("--conda", default="micromamba", help="installs the peers")
    args = parser.parse_args()
    for part in args.parts:
        with tempfile.TemporaryDirectory() as folder:
            bench = Bench(args, Path(folder))
            if part in QUALITY:
                bench.over_seeds(part, partial(QUALITY[part], bench))
            else:
                SPEED[part](bench)


if __name__ == "__main__":
    main()
