"""Time Millrace against DGL GraphBolt and PyG in one run, and print ratios with their spread.

The first run installs both peers and writes the standard graph, about 6 GB in all.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from standard_step import BUILD, MIB, MILLRACE, measure

HERE = Path(__file__).resolve().parent
PEER_PACKAGES = {
    "graphbolt": "python=3.11 dgl=2.3.0=py311* pytorch=2.3.1=cpu_mkl* torchdata=0.7.1=py311* "
    "scipy pandas pydantic pyyaml numpy<2",
    "pyg": "python=3.11 pyg-lib=0.4 pytorch_geometric=2.7 pytorch=*=cpu_mkl* scipy",
}
CORA_RECIPE = (
    "--fanout 10 10 --hidden 64 --lr 0.01 --weight-decay 0.0005 --batch-size 64 --epochs 50"
)


def run_json(*command: str | Path) -> dict[str, Any]:
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        raise SystemExit(f"{command[0]} failed:\n{done.stderr}")
    result: dict[str, Any] = json.loads(done.stdout[done.stdout.index("{") :])
    return result


def run_peer(work: Path, peer: str, dataset: Path, *flags: str) -> dict[str, Any]:
    return run_json(work / peer / "bin/python", HERE / "peer.py", peer, dataset, *flags)


def install_peer(work: Path, peer: str, conda: str) -> None:
    if not (work / peer / "bin/python").exists():
        print(f"installing {peer}", file=sys.stderr)
        create = [conda, "create", "-qy", "-p", str(work / peer), "--override-channels"]
        subprocess.run([*create, "-c", "conda-forge", *PEER_PACKAGES[peer].split()], check=True)


def prepare(work: Path, conda: str) -> Path:
    for peer in PEER_PACKAGES:
        install_peer(work, peer, conda)
    return standard_graph(work, conda)


def standard_graph(work: Path, conda: str) -> Path:
    graph = work / "products"
    if not (graph / "meta.txt").exists():
        install_peer(work, "graphbolt", conda)
        subprocess.run([work / "graphbolt/bin/python", HERE / "make_graph.py", graph], check=True)
    return graph


def show(name: str, values: list[float], unit: str, digits: int = 0) -> None:
    low, middle, high = (f"{pick(values):,.{digits}f}" for pick in (min, statistics.median, max))
    spread = f"  ({low} to {high})" if len(values) > 1 else ""
    print(f"{name:<46}{middle:>10} {unit}{spread}", flush=True)


def compare_speed(work: Path, graph: Path, rounds: int) -> None:
    runs: dict[str, list[dict[str, Any]]] = {name: [] for name in ("millrace", *PEER_PACKAGES)}
    for number in range(rounds):
        print(f"round {number + 1} of {rounds}", file=sys.stderr)
        sampling = run_json(BUILD / "bench/millrace-bench-sampler", graph)
        runs["millrace"].append(sampling | vars(measure(graph)))
        for peer in PEER_PACKAGES:
            runs[peer].append(run_peer(work, peer, graph))

    for key, title in (("step_ms", "step"), ("sample_ms", "sampling")):
        for name, results in runs.items():
            show(f"{title}, {name}", [result[key] for result in results], "ms", 1)
        ratios = [
            min(first[key], second[key]) / ours[key]
            for ours, first, second in zip(*runs.values(), strict=True)
        ]
        show(f"{title}, the faster peer over millrace", ratios, "x", 2)
    edges = [
        100 * (ours["edges_per_batch"] / theirs["edges_per_batch"] - 1)
        for ours, theirs in zip(runs["millrace"], runs["graphbolt"], strict=True)
    ]
    show("edges per batch, millrace less graphbolt", edges, "%", 2)


def compare_libraries() -> None:
    os.environ["OMP_WAIT_POLICY"] = "passive"  # As a trainer runs. The peers have finished.
    rates = run_json(BUILD / "bench/millrace-bench-matmul")
    del os.environ["OMP_WAIT_POLICY"]
    show("dense layers, libtorch", [rates["libtorch_gflops"]], "GFLOP/s")
    show(f"dense layers, {rates['chosen']} (chosen)", [rates["chosen_gflops"]], "GFLOP/s")


def compare_memory(graph: Path) -> None:
    full = measure(graph).memory_mib
    half = measure(graph, "--feature-dtype", "f16").memory_mib
    table = (graph / "feat.bin").stat().st_size / MIB
    show("memory, f32", [full], "MiB")
    show("memory, f16", [half], "MiB")
    show("memory saved by f16, of the f32 table", [100 * (full - half) / table], "%", 1)
    show(
        "memory for a second sampler", [measure(graph, "--samplers", "2").memory_mib - full], "MiB"
    )


def time_refusal(graph: Path) -> None:
    command = [str(MILLRACE), "train", str(graph), "--memory-limit", "100M"]
    started = time.perf_counter()
    if subprocess.run(command, capture_output=True, check=False).returncode != 2:
        raise SystemExit("a job that cannot fit was not refused")
    show("refusing a job that cannot fit", [1000 * (time.perf_counter() - started)], "ms")


def compare_accuracy(work: Path, cora: Path) -> None:
    recipes = [[*CORA_RECIPE.split(), "--seed", str(seed)] for seed in range(5)]
    scores = {}
    with tempfile.TemporaryDirectory() as out:
        train = [str(MILLRACE), "train", str(cora), "--json", "--out", out, "--overwrite"]
        for dtype in ("f32", "f16"):
            scores[f"millrace {dtype}"] = [
                run_json(*train, *recipe, "--feature-dtype", dtype)["test_accuracy"]
                for recipe in recipes
            ]
    scores["graphbolt"] = [
        run_peer(work, "graphbolt", cora, *recipe)["test_accuracy_at_best_valid"]
        for recipe in recipes
    ]
    for name, values in scores.items():
        show(f"Cora, mean of seeds 0 to 4, {name}", [100 * statistics.mean(values)], "%", 1)


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    parser.add_argument("--work", type=Path, default=BUILD / "peers", help="for peers and graph")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--cora", type=Path, help="Cora in GNNLab's layout, to compare accuracy")
    parser.add_argument("--conda", default="micromamba", help="installs the peers")
    args = parser.parse_args()
    work = args.work.resolve()
    graph = prepare(work, args.conda)
    compare_speed(work, graph, args.rounds)
    compare_libraries()
    compare_memory(graph)
    time_refusal(graph)
    if args.cora:
        compare_accuracy(work, args.cora)


if __name__ == "__main__":
    main()
