"""Time an epoch of the standard step on one GPU, against PyG's layers, and check Cora's accuracy.

bench/gpu_host.sh runs this. Without a GPU it rehearses on the CPU with a small graph, which shows
that the commands work and measures nothing of use.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
from pathlib import Path
from typing import Any

import torch

HERE = Path(__file__).resolve().parent
TARGET_SECONDS = 0.5
CORA = "--fanout 10,10 --hidden 64 --lr 0.01 --weight-decay 0.0005 --batch-size 64 --epochs 50"


def run(*command: object) -> dict[str, Any]:
    done = subprocess.run(list(map(str, command)), stdout=subprocess.PIPE, check=True)
    result: dict[str, Any] = json.loads(done.stdout)
    return result


def show(name: str, seconds: list[float], result: dict[str, Any], peer_seconds: float) -> None:
    median = statistics.median(seconds)
    print(
        f"{name:<36}{median:6.3f} s ({min(seconds):.3f} to {max(seconds):.3f})"
        f"{peer_seconds / median:7.2f}x  {result['edges_per_batch']:,.0f} edges a batch",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runner", type=Path, required=True)
    parser.add_argument("--cora", type=Path, required=True)
    parser.add_argument("--work", type=Path, required=True, help="a folder for the graph")
    args = parser.parse_args()

    on_gpu = torch.cuda.is_available()
    device, scale = ("cuda:0", 1) if on_gpu else ("cpu", 0.01)
    print(torch.cuda.get_device_name() if on_gpu else "No GPU: a rehearsal on the CPU", flush=True)
    graph = args.work / f"products-{scale}"
    if not (graph / "meta.txt").exists():
        command = [sys.executable, str(HERE / "make_graph.py"), str(graph), "--scale", str(scale)]
        subprocess.run(command, check=True)

    def train(dataset: Path, flags: str) -> dict[str, Any]:
        place = ["--out", args.work / "run", "--trainer-devices", device]
        return run(args.runner, dataset, *place, *flags.split())

    peer = run(sys.executable, HERE / "gpu_peer.py", graph, "--device", device)
    peer_seconds = statistics.median(peer["epoch_seconds"])
    print(f"An epoch of {peer['steps']} batches: median, range, and speed against PyG")
    show(f"PyG {peer['version']}, not sampling", peer["epoch_seconds"], peer, peer_seconds)

    cores = max(1, len(os.sched_getaffinity(0)) - 1)
    on_cores = "--sampler-devices " + ",".join(["cpu"] * cores)
    on_device = f"--sampler-devices {device}"
    cases = {
        f"tf32, {cores} CPU samplers": f"--precision tf32 {on_cores}",
        "tf32, sampler on the device": f"--precision tf32 {on_device}",
        "tf32, CPU samplers, 10 % cache": f"--precision tf32 {on_cores} --cache-percentage 0.1",
        "f32, CPU samplers": on_cores,
    }
    if on_gpu:
        cases["bf16, f16, CPU samplers"] = f"--precision bf16 --feature-dtype f16 {on_cores}"
    medians = []
    for name, flags in cases.items():
        result = train(graph, f"--no-eval --epochs 6 {flags}")
        show(name, result["epoch_seconds"][1:], result, peer_seconds)  # The first warms up.
        medians.append(statistics.median(result["epoch_seconds"][1:]))
        stages = result["trainer_ms_per_batch"] | {
            "sample": result["sampler_ms_per_batch"]["sample"]
        }
        times = ", ".join(f"{stage} {ms:.2f}" for stage, ms in stages.items())
        print(f"    ms a batch: {times}; cache hit rate {result['cache_hit_rate']}")

    if on_gpu:
        best = min(medians[:2])
        verdict = "met" if best <= TARGET_SECONDS and best < peer_seconds else "MISSED"
        print(f"Target in tf32, {TARGET_SECONDS} s on an H100 and ahead of PyG: {verdict}")

    for precision in ("f32", "bf16") if on_gpu else ("f32",):
        flags = f"{CORA} {on_device} --precision {precision}"
        scores = [train(args.cora, f"{flags} --seed {seed}")["test_accuracy"] for seed in range(5)]
        print(f"Cora in {precision}, seeds 0 to 4: {statistics.mean(scores):.1%}", flush=True)
        if statistics.mean(scores) < 0.79:
            raise SystemExit("error: that is under 79 %.")


if __name__ == "__main__":
    main()
