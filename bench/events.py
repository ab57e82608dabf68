"""Time import and training on a generated database of events, and on one ten times as large.

It has a user for every 50 purchases and an item for every 500, over two years, as CSV. The target
is made from the purchases: whether a user buys nothing in the next 30 days.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
from standard_step import BUILD, MIB, MILLRACE, measure
from tools import HERE, run_json, show

SCHEMA = """
nodes:
  users: {file: users.csv, id_column: user}
  items: {}
edges:
  buys: {file: purchases.csv, source: users, target: items, src_column: user, dst_column: item}
targets:
  churn: {for: users, from: buys, label: "count(*) = 0", within: 30d}
"""
START, SECONDS = 1_600_000_000, 2 * 365 * 86_400


def write_database(folder: Path, events: int) -> Path:
    """A user buys at an even pace, until leaving. The rows are in no order."""
    random, users, items = np.random.default_rng(0), events // 50, events // 500
    pace, leaves = random.lognormal(size=users), np.minimum(1, 2 * random.random(users))
    table = pa.table({"user": np.arange(users), "age": random.integers(18, 80, users)})
    pyarrow.csv.write_csv(table, folder / "users.csv")
    with (folder / "purchases.csv").open("wb") as file:
        for part in range(10):
            count = events // 10
            user = random.choice(users, count, p=pace * leaves / (pace @ leaves))
            columns = {
                "user": user,
                "item": (items * random.random(count) ** 2).astype(int),
                "time": START + (SECONDS * leaves[user] * random.random(count)).astype(int),
                "price": random.lognormal(3, size=count).round(2),
            }
            options = pyarrow.csv.WriteOptions(include_header=part == 0)
            pyarrow.csv.write_csv(pa.table(columns), file, options)
    (folder / "schema.yaml").write_text(SCHEMA)
    return folder / "schema.yaml"


def measure_size(events: int, args: argparse.Namespace) -> dict[str, tuple[float, str]]:
    with tempfile.TemporaryDirectory(dir=args.work) as scratch:
        schema, dataset = write_database(Path(scratch), events), Path(scratch, "shop")
        command = [
            MILLRACE,
            "dataset",
            "import",
            schema,
            dataset,
            "--memory-limit",
            args.import_limit,
        ]
        started = time.perf_counter()
        done = subprocess.run(
            [sys.executable, HERE / "peak_memory.py", *command],
            capture_output=True,
            text=True,
            check=False,
        )
        if done.returncode != 0:
            raise SystemExit(done.stderr)
        figures = {
            "import": (time.perf_counter() - started, "s"),
            "import's peak memory": (int(done.stderr.split()[-1]) / MIB, "MiB"),
        }
        flags = [
            "--memory-limit",
            args.train_limit,
            "--no-eval",
            "--fanout",
            "10",
            "10",
            "--batch-size",
            "1024",
        ]
        started = time.perf_counter()
        run_json(
            MILLRACE,
            "train",
            dataset,
            *flags,
            "--max-steps=1",
            "--out",
            Path(scratch, "run"),
            "--json",
        )
        figures["a whole job of one step"] = (time.perf_counter() - started, "s")
        step = measure(dataset, *flags, steps=100)
        return figures | {
            "a step": (step.step_ms, "ms"),
            "training's peak memory": (step.peak_mib, "MiB"),
        }


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench-events", description=__doc__)
    parser.add_argument("--events", type=int, default=50_000_000, help="of the larger database")
    parser.add_argument("--import-limit", default="1G", help="import's --memory-limit")
    parser.add_argument("--train-limit", default="4G", help="train's")
    parser.add_argument("--work", type=Path, default=BUILD, help="has room for 7 GB")
    args = parser.parse_args()
    sizes = {events: measure_size(events, args) for events in (args.events // 10, args.events)}
    small, large = sizes.values()
    for name, (value, unit) in small.items():
        for events, figures in sizes.items():
            show(f"{name}, {events:,} events", [figures[name][0]], unit, 1)
        show(f"{name}, the larger over the smaller", [large[name][0] / value], "x", 2)


if __name__ == "__main__":
    main()
