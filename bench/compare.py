"""Time Millrace against DGL GraphBolt and PyG in one run, and print ratios with their spread.

The first run installs both peers and writes the graphs, about 22 GB in all.
"""

import argparse
import statistics
import sys
import tempfile
from pathlib import Path
from typing import Any

from cases import (
    Case,
    Runs,
    compare_case,
    ratios_in,
    run_round,
    shaped,
    show_edges,
    show_ratios,
    show_stages,
)
from cold_cache import compare_cache
from latency import compare_latency
from memory import compare_memory, compare_sizes, time_refusal
from standard_step import BUILD, MILLRACE, measure
from tools import PEER_PACKAGES, prepare, run_json, run_peer, show, standard_graph, wide_graph

PARTS = ("step", "shapes", "cora", "latency", "memory", "sizes", "cache", "accuracy")
CORA_MODEL = "--fanout 10 10 --hidden 64 --lr 0.01 --weight-decay 0.0005 --batch-size 64"
CORA_RECIPE = f"{CORA_MODEL} --epochs 50"
BF16 = "--precision bf16 --feature-dtype f16"
WIDTHS = (100, 256, 256, 47)


def floors_ms(run: dict[str, Any], bf16: bool = False) -> dict[str, float]:
    """The standard step's products at the best rate, and its distinct rows at memory's.

    The first layer's input needs no gradient. The last floor leaves out three quarters of the
    hidden layers' backward products, as Millrace does, and hides the gather behind the rest.
    """
    layers = [2 * rows * 2 * WIDTHS[i] * WIDTHS[i + 1] for i, rows in enumerate(run["rows"])]
    per_ms = 1e6 * max(run["own_gflops"], run["libtorch_gflops"], bf16 * run["bf16_gflops"])
    products = (3 * sum(layers) - layers[0]) / per_ms
    gather = run["inputs_per_batch"] * WIDTHS[0] * (2 if bf16 else 4) / run["memory_gbps"] / 1e6
    skipped = 0.75 * (layers[0] + 2 * layers[1]) / per_ms
    return {
        "products": products,
        "gathering": gather,
        "floor": products + gather,
        "floor without zeros": max(products - skipped, gather),
    }


def show_floors(precision: str, runs: list[dict[str, Any]]) -> None:
    floors = [floors_ms(run, precision == "bf16") for run in runs]
    for name in floors[0]:
        show(f"{precision}, {name}", [each[name] for each in floors], "ms", 1)
    for name in ("floor", "floor without zeros"):
        ratios = [run["step_ms"] / each[name] for run, each in zip(runs, floors, strict=True)]
        show(f"{precision}, step over the {name}", ratios, "x", 2)


def compare_step(work: Path, graph: Path, rounds: int) -> None:
    runs: Runs = {}
    rounded: Runs = {}
    narrow: dict[str, list[float]] = {"f16": [], "int8": []}
    for number in range(rounds):
        print(f"round {number + 1} of {rounds}", file=sys.stderr)
        alone = run_json(BUILD / "bench/millrace-bench-floor")
        alone |= run_json(BUILD / "bench/millrace-bench-sampler", graph)
        run_round(work, Case("step", graph, theirs="--sample", steps=15), runs)
        runs["millrace"][-1] = alone | runs["millrace"][-1]
        # Without bf16 instructions, the peers fall back on a plain loop, and a round takes minutes.
        if alone["bf16_gflops"] > 0:
            run_round(work, Case("bf16", graph, BF16, "--precision bf16"), rounded)
            rounded["millrace"][-1] |= alone
        for dtype, times in narrow.items():
            times.append(measure(graph, "--feature-dtype", dtype, steps=30).step_ms)
    show_ratios("step", runs)
    show_ratios("sampling", runs, "sample_ms")
    show_edges(runs)
    show_stages(runs)
    ours = runs["millrace"]
    show("best products, libtorch", [run["libtorch_gflops"] for run in ours], "GFLOP/s")
    show("best products, millrace", [run["own_gflops"] for run in ours], "GFLOP/s")
    show("memory's bandwidth", [run["memory_gbps"] for run in ours], "GB/s", 1)
    show_floors("f32", ours)
    for dtype, times in narrow.items():
        show(f"step from {dtype} features", times, "ms", 1)
    show("int8's over f16's", [b / a for a, b in zip(*narrow.values(), strict=True)], "x", 2)
    if not rounded:
        print("bf16 is not timed, because this CPU has no bf16 instructions that Millrace uses.")
        return
    show_ratios("bf16", rounded)
    show("best products in bf16", [run["bf16_gflops"] for run in ours], "GFLOP/s")
    show_floors("bf16", rounded["millrace"])
    either = rounded | {f"{peer} in f32": runs[peer] for peer in PEER_PACKAGES}
    show("bf16, the faster peer in either type over millrace", ratios_in(either), "x", 2)


def compare_shapes(work: Path, graph: Path, rounds: int) -> None:
    cases = [
        shaped("25 10, batch 8,000", graph, "--fanout 25 10 --batch-size 8000", steps=6),
        shaped("5 10 15", graph, "--fanout 5 10 15 --batch-size 1024", steps=6),
        Case("768 in f16", wide_graph(graph, 16), steps=4),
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
        compare_shapes(work, graph, args.rounds)
    if "cora" in args.only and args.cora:
        compare_case(work, shaped("Cora", args.cora, CORA_MODEL, steps=500), args.rounds)
    if "latency" in args.only:
        compare_latency(graph, args.cora, CORA_MODEL.split(), args.rounds)
    if "memory" in args.only:
        compare_memory(graph)
        time_refusal(graph)
    if "sizes" in args.only:
        small, large = (standard_graph(work, args.conda, scale) for scale in (0.25, 2.5))
        compare_sizes(small, large, args.rounds)
    if "cache" in args.only:
        compare_cache(graph, args.rounds)
    if "accuracy" in args.only and args.cora:
        compare_accuracy(work, args.cora)


if __name__ == "__main__":
    main()
