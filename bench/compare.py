"""Time Millrace against DGL GraphBolt and PyG in one run, and print ratios with their spread.

The first run installs both peers and writes the graphs, about 25 GB in all.
"""

import argparse
import statistics
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from cold_cache import compare_cache
from latency import compare_latency
from memory import compare_memory, compare_sizes, time_refusal
from standard_step import BUILD, MILLRACE, measure
from tools import PEER_PACKAGES, prepare, run_json, run_peer, show, standard_graph

PARTS = ("step", "shapes", "latency", "memory", "sizes", "cache", "accuracy")
CORA_MODEL = "--fanout 10 10 --hidden 64 --lr 0.01 --weight-decay 0.0005 --batch-size 64"
CORA_RECIPE = f"{CORA_MODEL} --epochs 50"
BF16 = "--precision bf16 --feature-dtype f16"
WIDTHS = (100, 256, 256, 47)

Runs = dict[str, list[dict[str, Any]]]


@dataclass(frozen=True)
class Case:
    name: str
    graph: Path
    ours: str = ""
    theirs: str = ""
    steps: int = 10


def shaped(name: str, graph: Path, flags: str, steps: int = 10) -> Case:
    return Case(name, graph, f"{flags} --no-eval --epochs 1000000", flags, steps)


def run_round(work: Path, case: Case, runs: Runs) -> None:
    ours = measure(case.graph, *case.ours.split(), steps=2 * case.steps)
    runs.setdefault("millrace", []).append(dict(vars(ours)))
    for peer in PEER_PACKAGES:
        flags = [*case.theirs.split(), f"--steps={case.steps}"]
        runs.setdefault(peer, []).append(run_peer(work, peer, case.graph, *flags))


def show_ratios(title: str, runs: Runs, key: str = "step_ms") -> None:
    times = {name: [result[key] for result in results] for name, results in runs.items()}
    for name, values in times.items():
        show(f"{title}, {name}", values, "ms", 1)
    ratios = [min(peers) / ours for ours, *peers in zip(*times.values(), strict=True)]
    show(f"{title}, the faster peer over millrace", ratios, "x", 2)


def compare_case(work: Path, case: Case, rounds: int) -> None:
    runs: Runs = {}
    for _ in range(rounds):
        run_round(work, case, runs)
    show_ratios(case.name, runs)


def floor_ms(run: dict[str, Any]) -> tuple[float, float]:
    """Every product of the standard step, zeros and all, and every row of features that it reads.

    The first layer's input needs no gradient.
    """
    flop = sum(
        (2 if layer == 0 else 3) * 2 * rows * 2 * WIDTHS[layer] * WIDTHS[layer + 1]
        for layer, rows in enumerate(run["rows"])
    )
    gathered = run["inputs_per_batch"] * WIDTHS[0] * 4
    best = max(run["own_gflops"], run["libtorch_gflops"])
    return flop / best / 1e6, gathered / run["memory_gbps"] / 1e6


def compare_step(work: Path, graph: Path, rounds: int) -> None:
    runs: Runs = {}
    for number in range(rounds):
        print(f"round {number + 1} of {rounds}", file=sys.stderr)
        alone = run_json(BUILD / "bench/millrace-bench-floor")
        alone |= run_json(BUILD / "bench/millrace-bench-sampler", graph)
        run_round(work, Case("step", graph, theirs="--sample", steps=15), runs)
        runs["millrace"][-1] = alone | runs["millrace"][-1]
    show_ratios("step", runs)
    show_ratios("sampling", runs, "sample_ms")
    ours = runs["millrace"]
    edges = [
        100 * (own["edges_per_batch"] / theirs["edges_per_batch"] - 1)
        for own, theirs in zip(ours, runs["graphbolt"], strict=True)
    ]
    show("edges per batch, millrace less graphbolt", edges, "%", 2)
    for stage in ours[0]["stage_shares"]:
        show(f"the trainer's time, {stage}", [100 * r["stage_shares"][stage] for r in ours], "%", 2)
    show("best products, libtorch", [run["libtorch_gflops"] for run in ours], "GFLOP/s")
    show("best products, millrace", [run["own_gflops"] for run in ours], "GFLOP/s")
    show("memory's bandwidth", [run["memory_gbps"] for run in ours], "GB/s", 1)
    show("the floor, products", [floor_ms(run)[0] for run in ours], "ms", 1)
    show("the floor, gathering", [floor_ms(run)[1] for run in ours], "ms", 1)
    show("step over the floor", [run["step_ms"] / sum(floor_ms(run)) for run in ours], "x", 2)
    compare_case(work, Case("bf16", graph, BF16, "--precision bf16"), rounds)


def wide_graph(graph: Path) -> Path:
    """The same graph with 768 random features in f16, as MAG240M has."""
    wide = graph.with_name(f"{graph.name}-768")
    if (wide / "meta.txt").exists():
        return wide
    meta = dict(line.split() for line in (graph / "meta.txt").read_text().splitlines())
    wide.mkdir(exist_ok=True)
    for file in graph.glob("*.bin"):
        (wide / file.name).unlink(missing_ok=True)
        if file.name != "feat.bin":
            (wide / file.name).hardlink_to(file)
    random, nodes, at_once = np.random.default_rng(0), int(meta["NUM_NODE"]), 50_000
    with (wide / "feat.bin").open("wb") as out:
        for first in range(0, nodes, at_once):
            rows = random.standard_normal((min(at_once, nodes - first), 768), np.float32)
            rows.astype(np.float16).tofile(out)
    meta |= {"FEAT_DIM": "768", "FEAT_DATA_TYPE": "F16"}
    (wide / "meta.txt").write_text("".join(f"{key}\t{value}\n" for key, value in meta.items()))
    return wide


def compare_shapes(work: Path, graph: Path, cora: Path | None, rounds: int) -> None:
    cases = [
        shaped("25 10, batch 8,000", graph, "--fanout 25 10 --batch-size 8000", steps=6),
        shaped("5 10 15", graph, "--fanout 5 10 15 --batch-size 1024", steps=6),
        Case("768 in f16", wide_graph(graph), steps=4),
        *([shaped("Cora", cora, CORA_MODEL, steps=300)] if cora else []),
    ]
    for case in cases:
        compare_case(work, case, rounds)


def compare_accuracy(work: Path, cora: Path) -> None:
    recipes = [[*CORA_RECIPE.split(), "--seed", str(seed)] for seed in range(5)]
    scores = {}
    with tempfile.TemporaryDirectory() as out:
        train = [str(MILLRACE), "train", str(cora), "--json", "--out", out, "--overwrite"]
        for name, flags in {"f32": "", "f16": "--feature-dtype f16", "bf16": BF16}.items():
            scores[f"millrace {name}"] = [
                run_json(*train, *recipe, *flags.split())["test_accuracy"] for recipe in recipes
            ]
    scores["graphbolt"] = [
        run_peer(work, "graphbolt", cora, *recipe)["test_accuracy_at_best_valid"]
        for recipe in recipes
    ]
    for name, values in scores.items():
        show(f"Cora, mean of seeds 0 to 4, {name}", [100 * statistics.mean(values)], "%", 1)


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS, help="these parts")
    parser.add_argument("--work", type=Path, default=BUILD / "peers", help="for peers and graphs")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--cora", type=Path, help="Cora in GNNLab's layout, for the rows about it")
    parser.add_argument("--conda", default="micromamba", help="installs the peers")
    args = parser.parse_args()
    work = args.work.resolve()
    graph = prepare(work, args.conda)
    if "step" in args.only:
        compare_step(work, graph, args.rounds)
    if "shapes" in args.only:
        compare_shapes(work, graph, args.cora, args.rounds)
    if "latency" in args.only:
        compare_latency(graph, args.cora, CORA_MODEL.split(), args.rounds)
    if "memory" in args.only:
        compare_memory(graph)
        time_refusal(graph)
    if "sizes" in args.only:
        small, large = (standard_graph(work, args.conda, scale) for scale in (0.25, 2.5))
        compare_sizes(small, large, args.rounds)
    if "cache" in args.only:
        compare_cache(work, args.rounds)
    if "accuracy" in args.only and args.cora:
        compare_accuracy(work, args.cora)


if __name__ == "__main__":
    main()
