"""Measure the models, samplers and tasks: their results, and their step against the peers."""

import argparse
import statistics
import tempfile
from pathlib import Path

from cases import Case, compare_case
from standard_step import BUILD, MILLRACE, STANDARD_FLAGS
from tools import prepare, run_json, run_peer, show

CORA = "--lr 0.01 --weight-decay 0.0005 --hidden 64 --eval-fanout=-1"
WHOLE = "--fanout -1 -1 --batch-size 140 --epochs 200 --input-dropout 0.5"
LINKS = "--task link --model gcn --fanout 10 10 --hidden 64 --batch-size 512 --dropout 0"
LINKS += " --loss logistic --refit=false"
TOLOKERS = "--fanout 15 15 --hidden 64 --batch-size 256 --lr 0.01 --dropout 0.2 --layer-norm"
COSINE = "--epochs 100 --lr-schedule cosine --eval-every 2"
RECIPES = [
    ("cora", "accuracy", f"--model gcn {CORA} {WHOLE}"),
    ("cora", "accuracy", f"--model gat --heads 8 {CORA} {WHOLE}"),
    ("cora", "accuracy", f"--model pinsage --num-layer 2 {CORA} --batch-size 64 --epochs 40"),
    ("cora", "accuracy", f"{CORA} --fanout 3 3 --batch-size 64 --epochs 50"),
    ("cora", "accuracy", f"{CORA} --fanout 3 3 --batch-size 64 --epochs 50 --sample-type labor"),
    ("tolokers", "roc_auc", f"{TOLOKERS} {COSINE} --select-metric roc_auc --eval-fanout=-1"),
    ("cora", "roc_auc", f"{LINKS} --lr 0.01 --epochs 40 --threads 1"),
    ("cora", "roc_auc", f"{LINKS} --lr 1e-12 --max-steps 1"),
]


def compare_results(data: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        datasets = {"cora": data / "cora", "tolokers": Path(scratch, "tolokers")}
        source = [data / "tolokers", datasets["tolokers"]]
        run_json(MILLRACE, "dataset", "import", *source, "--undirected", "--json")
        out = ["--out", str(Path(scratch, "run")), "--overwrite", "--json"]
        for name, metric, flags in RECIPES:
            train = [str(MILLRACE), "train", str(datasets[name]), *flags.split(), *out]
            runs = [run_json(*train, "--seed", str(seed)) for seed in range(5)]
            mean = statistics.mean(run["test_measures"][metric] for run in runs)
            print(f"{name} {metric} {mean:.4f}: {flags}", flush=True)


def compare_steps(work: Path, graph: Path, rounds: int) -> None:
    for model in ("gcn", "gat"):
        flags = f"--model {model}"
        compare_case(work, Case(f"{model} step", graph, flags, flags, steps=8), rounds)


def compare_inference(work: Path, graph: Path, rounds: int) -> None:
    """Millrace's time includes reading the dataset and writing the classes. The peer's does not."""
    ours, theirs = [], []
    with tempfile.TemporaryDirectory(dir=BUILD) as run:
        run_json(MILLRACE, "train", graph, *STANDARD_FLAGS, "--max-steps=1", "--out", run, "--json")
        out = ["--out", f"{run}/classes.parquet", "--overwrite", "--device=cpu", "--json"]
        for _ in range(rounds):
            ours.append(run_json(MILLRACE, "predict", run, *out)["seconds"])
            peer = run_peer(work, "graphbolt", graph, "--infer", "--batch-size=4096")
            theirs.append(peer["seconds"])
    show("exact inference, millrace", ours, "s", 1)
    show("exact inference, graphbolt", theirs, "s", 1)
    ratios = [peer / own for own, peer in zip(ours, theirs, strict=True)]
    show("exact inference, graphbolt over millrace", ratios, "x", 2)


def compare_labor(graph: Path) -> None:
    for method in ("uniform", "labor"):
        sampled = run_json(BUILD / "bench/millrace-bench-sampler", graph, method)
        show(f"{method}, input nodes", [sampled["inputs_per_batch"]], "a batch")
        show(f"{method}, edges", [sampled["edges_per_batch"]], "a batch")
        show(f"{method}, sampling", [sampled["sample_ms"]], "ms")


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench-models", description=__doc__)
    parser.add_argument("--work", type=Path, default=BUILD / "peers", help="for peers and graph")
    parser.add_argument("--rounds", type=int, default=3, help="of timing; 0 for none")
    parser.add_argument("--data", type=Path, help="a folder with cora and tolokers, for results")
    parser.add_argument("--conda", default="micromamba", help="installs the peers")
    args = parser.parse_args()
    if args.data:
        compare_results(args.data)
    if args.rounds > 0:
        graph = prepare(args.work.resolve(), args.conda)
        compare_labor(graph)
        compare_steps(args.work.resolve(), graph, args.rounds)
        compare_inference(args.work.resolve(), graph, args.rounds)


if __name__ == "__main__":
    main()
