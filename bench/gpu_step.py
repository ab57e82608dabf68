"""Time epochs on one GPU against PyG's layers on the same card, and check Cora's accuracy.

bench/gpu_host.sh runs this. A case that fails is reported, and the next one runs. Without a GPU it
rehearses on the CPU with small graphs, which shows that the commands work and measures nothing.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch
from pack import TYPED_SCALE

HERE = Path(__file__).resolve().parent
TARGET_SECONDS = 0.25
CORA = "--fanout 10,10 --hidden 64 --lr 0.01 --weight-decay 0.0005 --batch-size 64 --epochs 50"
Figures = dict[str, Any]


def run(*command: object, seconds: int = 90) -> Figures:
    words = list(map(str, command))
    figures: Figures = json.loads(subprocess.check_output(words, timeout=seconds))
    return figures


class Bench:
    def __init__(self, args: argparse.Namespace) -> None:
        self.args, self.failed = args, False
        self.on_gpu = torch.cuda.is_available()
        self.device = "cuda:0" if self.on_gpu else "cpu"
        self.card = torch.cuda.get_device_name() if self.on_gpu else "none: a rehearsal on the CPU"
        self.graph = self.generate("make_graph.py", 1 if self.on_gpu else 0.003, "meta.txt")
        self.shared = f"--sampler-devices {self.device}"

    def generate(self, script: str, scale: float, last_file: str) -> Path:
        folder: Path = self.args.work / f"{Path(script).stem}-{scale}"
        if not (folder / last_file).exists():
            subprocess.run([sys.executable, HERE / script, folder, f"--scale={scale}"], check=True)
        return folder

    def record(self, name: str, measure: Callable[[], Figures]) -> Figures:
        try:
            figures = measure()
        except (subprocess.SubprocessError, ValueError) as error:
            self.failed, figures = True, {"error": str(error)}
        line = json.dumps({"case": name, "gpu": self.card} | figures)
        print(line)
        with self.args.figures.open("a") as file:
            print(line, file=file)
        return figures

    def train(self, dataset: Path, flags: str) -> Figures:
        place = ["--out", self.args.work / "run", "--trainer-devices", self.device]
        return run(self.args.runner, dataset, *place, *flags.split())

    def time(self, name: str, dataset: Path, flags: str, peer: Figures) -> Figures:
        def measure() -> Figures:
            figures = self.train(dataset, f"--no-eval --epochs {4 if self.on_gpu else 2} {flags}")
            figures["seconds"] = statistics.median(figures["epoch_seconds"][1:])  # One warms up.
            if "seconds" in peer:
                figures["pyg_over_millrace"] = peer["seconds"] / figures["seconds"]
            return {"dataset": dataset.name, "flags": flags} | figures

        return self.record(name, measure)

    def time_peer(self, name: str, dataset: Path, flags: str = "") -> Figures:
        command = [sys.executable, HERE / "gpu_peer.py", dataset, "--device", self.device]
        return self.record(f"{name}, PyG without sampling", partial(run, *command, *flags.split()))

    def standard(self) -> None:
        peer = self.time_peer("standard", self.graph)
        cores = "--sampler-devices " + ",".join(["cpu"] * max(1, len(os.sched_getaffinity(0)) - 1))
        cases = {
            "tf32, sampler on the device": f"--precision tf32 {self.shared}",
            "tf32, CPU samplers": f"--precision tf32 {cores}",
            "bf16 from f16": f"--precision bf16 --feature-dtype f16 {self.shared}",
            "f32": self.shared,
            "tf32, 10 % cache": f"--precision tf32 --cache-percentage 0.1 {self.shared}",
            "tf32, 10 % cache of int8": "--precision tf32 --cache-percentage 0.1 "
            f"--feature-dtype int8 {self.shared}",
            "tf32, 10 % cache of a mapped file": "--precision tf32 --cache-percentage 0.1 "
            f"--feature-store mapped {self.shared}",
        }
        times = [self.time(name, self.graph, flags, peer) for name, flags in cases.items()]
        if self.on_gpu:
            best = min(each.get("seconds", 1e9) for each in times[:2])
            target = {"seconds": best, "target": TARGET_SECONDS, "met": best <= TARGET_SECONDS}
            self.record("the faster of the first two, against its target on an H100", target.copy)
        for precision in ("f32", "bf16"):
            self.record(f"Cora in {precision}", partial(self.cora, precision))

    def cora(self, precision: str) -> Figures:
        flags = f"{CORA} {self.shared} --precision {precision}"
        runs = [self.train(self.args.pack / "cora", f"{flags} --seed {seed}") for seed in range(3)]
        accuracy = statistics.mean(each["test_accuracy"] for each in runs)
        if accuracy < 0.78:
            raise ValueError(f"the accuracy is {accuracy:.1%}, and should be about 80 %")
        return {"accuracy": accuracy}

    def models(self) -> None:
        """PyG has no PinSAGE, so its GraphSAGE stands beside that. Only Millrace's GIN is
        normalised, since it refuses a loss that blows up. The typed graphs come in the
        pack, which has room only for small ones in int8, so their ratios are no fair comparison."""
        small = f"{TYPED_SCALE:.0%} of ogbn-mag's size, in int8 where PyG has f32"
        arrays = self.generate("make_typed_graph.py", TYPED_SCALE, "timed.yaml")
        graph, typed, timed = self.graph, self.args.pack / "typed", self.args.pack / "timed"
        for name, dataset, flags, their_dataset, their_flags in [
            (f"typed, {small}", typed, "--fanout 10,10", arrays, "--layers 2"),
            (
                f"timed, {small}",
                timed,
                "--fanout 10,10 --sample-type recent",
                arrays,
                "--layers 2 --timed",
            ),
            (
                "embeddings",
                graph,
                "--node-embeddings 64 --fanout 10,10",
                graph,
                "--embeddings --layers 2",
            ),
            ("gcn", graph, "--model gcn", graph, "--model gcn"),
            ("gat", graph, "--model gat --heads 4", graph, "--model gat"),
            ("gin", graph, "--model gin --layer-norm true", graph, "--model gin"),
            (
                "pinsage",
                graph,
                "--model pinsage --sample-type random_walk --fanout 5,5,5",
                graph,
                "--fanout 5",
            ),
            (
                "lightgcn",
                graph,
                "--model lightgcn --node-embeddings 64 --hidden 64 --fanout 10,10",
                graph,
                "--model lightgcn --embeddings --layers 2",
            ),
        ]:
            peer = self.time_peer(name, their_dataset, their_flags)
            self.time(name, dataset, f"{flags} --precision tf32 {self.shared}", peer)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["standard", "models"])
    parser.add_argument("--runner", type=Path, required=True)
    parser.add_argument("--pack", type=Path, required=True, help="what bench/pack.py packed")
    parser.add_argument("--work", type=Path, required=True, help="a folder for the graphs")
    parser.add_argument("--figures", type=Path, required=True, help="gets a line for each case")
    args = parser.parse_args()
    bench = Bench(args)
    getattr(bench, args.part)()
    sys.exit(bench.failed)


if __name__ == "__main__":
    main()
