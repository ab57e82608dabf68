"""The graphs of the quality benchmark. Each function gives the arguments that import one.

It is given the folder of real graphs, a folder for any files of its own, and the seed, which also
chooses among published splits.
"""

import argparse
import json
import os
from collections import defaultdict
from collections.abc import Callable
from itertools import combinations
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.csv
from tools import HERE

Arguments: TypeAlias = list[str | Path]
Source: TypeAlias = Callable[[Path, Path, int], Arguments]


def as_published(folder: str, *flags: str) -> Source:
    """With its own split, or else one drawn by the seed."""
    return lambda data, _work, seed: [data / folder, *flags, f"--seed={seed}"]


def tolokers(data: Path, _work: Path, seed: int) -> Arguments:
    return [data / "tolokers/tolokers.npz", "--undirected", f"--split-name={seed}"]


def raw_tolokers(data: Path, work: Path, seed: int) -> Arguments:
    """Tolokers as a database would export it, with 5 % of the features' cells lost."""
    graph = np.load(data / "tolokers/tolokers.npz")
    x, random = graph["node_features"].astype(float), np.random.default_rng(seed)
    nodes = len(x)
    features = {
        "earned": np.round(np.exp(12 * x[:, 0]), 2),
        "skipped": np.round(1e9 * x[:, 1]),
        "expired": 1_700_000_000 + 100 * x[:, 2],
        "rejected": 1e-6 * np.expm1(5 * x[:, 3]),
        "education": np.array(["higher", "basic", "unstated", "middle"])[x[:, 4:8].argmax(1)],
        "language": np.where(x[:, 8] > 0, "English", "other"),
        "tested": np.where(x[:, 9] > 0, "true", "false"),
        "joined": np.datetime64("2018-01-01") + random.integers(1500, size=nodes),  # Only noise.
    }
    ids = np.array([f"worker-{number:x}" for number in random.permutation(nodes)])
    masks = [graph[f"{side}_masks"][seed] for side in ("train", "val", "test")]
    table = {
        "id": ids,
        **{name: pa.array(v, mask=random.random(nodes) < 0.05) for name, v in features.items()},
        "label": np.where(graph["node_labels"] > 0, "banned", "in good standing"),
        "split": np.select(masks, ["train", "valid", "test"], ""),
    }
    source, target = ids[graph["edges"].T]
    pyarrow.csv.write_csv(pa.table(table), work / "nodes.csv")
    pyarrow.csv.write_csv(pa.table({"source": source, "target": target}), work / "edges.csv")
    return [work / "edges.csv", "--features", work / "nodes.csv", "--undirected"]


def projected(nodes: str, relations: list[str], *flags: str) -> Source:
    """One type's nodes of a typed graph, joined where they share a target in some relation."""

    def source(data: Path, work: Path, _seed: int) -> Arguments:
        groups = defaultdict(list)
        for relation in relations:
            for node, target in np.loadtxt(data / relation, int, delimiter=",", skiprows=1):
                groups[relation, target].append(node)
        pairs = [pair for group in groups.values() for pair in combinations(group, 2)]
        np.savetxt(work / "edges.csv", pairs, "%d", ",", header="source,target", comments="")
        return [work / "edges.csv", "--features", data / nodes, "--undirected", *flags]

    return source


def typed(folder: str, relations: list[str], labelled: str, task: str) -> Source:
    """A folder with a TYPE.parquet for each type, and a SOURCE-TARGET.csv for each relation."""

    def source(data: Path, work: Path, _seed: int) -> Arguments:
        def path(name: str) -> str:
            return json.dumps(str((data / folder / name).resolve()), ensure_ascii=False)

        ends = [relation.split("-") for relation in relations]
        lines = ["nodes:"]
        for name in dict.fromkeys(name for pair in ends for name in pair):
            lines.append(f"  {name}: {{file: {path(f'{name}.parquet')}, id_column: id}}")
        lines.append("edges:")
        for a, b in ends:
            lines.append(f"  {a}_{b}: {{file: {path(f'{a}-{b}.csv')}, source: {a}, target: {b}}}")
        columns = "label_column: label, split_column: split"
        lines += ["targets:", f"  label: {{for: {labelled}, {columns}, task: {task}}}"]
        (work / "schema.yaml").write_text("\n".join(lines) + "\n")
        return [work / "schema.yaml"]

    return source


def formula_1(target: str) -> Source:
    """All the tables but `status`, which only names a result's category, and a file of examples."""

    def source(data: Path, work: Path, _seed: int) -> Arguments:
        owners = {"raceId": "races", "driverId": "drivers", "constructorId": "constructors"}
        owners |= {"circuitId": "circuits"}
        nodes: dict[str, dict[str, object]] = {}
        for path in sorted((data / "f1").resolve().glob("*.csv")):
            key, *columns = path.read_text().split("\n", 1)[0].strip().split(",")
            nodes[path.stem] = {"file": str(path), "id_column": key}
            if references := {name: owners[name] for name in columns if name in owners}:
                nodes[path.stem]["references"] = references
            if path.stem != "races":  # These mix numbers with words, and other columns repeat them.
                nodes[path.stem]["drop_columns"] = sorted({"positionText", "time"} & set(columns))
            if "raceId" in columns:
                nodes[path.stem]["time_from"] = "raceId"
        del nodes["status"]
        nodes["races"]["time_column"] = ["date", "time"]
        nodes["qualifying"]["time_offset"] = "-1d"
        nodes["results"]["categories"] = ["statusId"]
        examples = {"for": "drivers", "file": str((data / f"f1-targets/{target}.csv").resolve())}
        examples |= {"id_column": "driverId", "time_column": "date", "label_column": "label"}
        # JSON is YAML too.
        (work / "f1.yaml").write_text(json.dumps({"nodes": nodes, "targets": {target: examples}}))
        return [work / "f1.yaml"]

    return source


def bitcoin_otc(data: Path, _work: Path, _seed: int) -> Arguments:
    """Whether a rating is negative."""
    ratings = data / "bitcoin-otc/soc-sign-bitcoinotc.csv"
    return [ratings, "--accept=shared-ids", "--time-column=4", "--label-expression=column3 < 0"]


def add_data_option(parser: argparse.ArgumentParser) -> None:
    def folder(text: str) -> Path:
        if not Path(text).is_dir():
            raise argparse.ArgumentTypeError(f"{text} is no folder. Name that of the real graphs.")
        return Path(text)

    default = os.environ.get("MILLRACE_TEST_DATA") or str(HERE.parent.parent / "shared/data")
    parser.add_argument("--data", type=folder, default=default, help="the folder of real graphs")
