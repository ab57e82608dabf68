"""Write a synthetic graph with ogbn-mag's types and sizes, as arrays with a schema.yaml.

Papers cite only earlier ones, and timed.yaml gives them their times.

Degrees are heavy-tailed, and some edges repeat or are self-loops. Every type has 128 features, as
in the usual set-up where the types without any get precomputed ones. It stands in for the real
graph in speed and memory measurements only.
"""

import argparse
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

NODES = {"paper": 736_389, "author": 1_134_649, "institution": 8_740, "field": 59_965}
EDGES = {
    "cites": ("paper", "paper", 5_416_271),
    "writes": ("author", "paper", 7_145_660),
    "affiliated": ("author", "institution", 1_043_998),
    "about": ("paper", "field", 7_505_078),
}
FEATURES, CLASSES = 128, 349


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("--scale", type=float, default=1.0, help="share of the full size")
    args = parser.parse_args()
    args.out.mkdir(parents=True, exist_ok=True)
    rng = np.random.default_rng(0)
    count = {name: int(n * args.scale) for name, n in NODES.items()}
    weight = {
        name: rng.lognormal(0.0, 1.0 if n > 100_000 else 2.0, count[name])
        for name, n in NODES.items()
    }

    time = rng.integers(0, 3650, count["paper"])

    def draw(name: str, size: int) -> NDArray[np.int32]:
        return rng.choice(count[name], size, p=weight[name] / weight[name].sum()).astype(np.int32)

    lines = ["nodes:"]
    for name, n in count.items():
        np.save(args.out / f"{name}.npy", rng.standard_normal((n, FEATURES), dtype=np.float32))
        lines.append(f"  {name}: {{file: {name}.npy}}")
    lines.append("edges:")
    for name, (source, target, n) in EDGES.items():
        ends = np.stack([draw(end, int(n * args.scale)) for end in (source, target)])
        if source == target:
            ends = np.where(time[ends[0]] < time[ends[1]], ends[::-1], ends)
        np.save(args.out / f"{name}.npy", ends)
        lines.append(f"  {name}: {{file: {name}.npy, source: {source}, target: {target}}}")
    np.save(args.out / "label.npy", rng.integers(0, CLASSES, count["paper"]))
    lines += ["targets:", "  venue: {for: paper, file: label.npy, split: [1, 0, 0]}"]
    schema = "\n".join(lines) + "\n"
    (args.out / "schema.yaml").write_text(schema)
    np.save(args.out / "time.npy", time)
    (args.out / "timed.yaml").write_text(
        schema.replace("paper.npy}", "paper.npy, times: time.npy}")
    )


if __name__ == "__main__":
    main()
