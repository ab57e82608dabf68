"""Train LightGBM on a node's features, its degree and its neighbours' means; print one JSON line.

It takes the arguments of `dataset import`, for two classes: an .npz with masks, or CSV files of
edges and nodes. Making the means is timed, and reading the files is not.
"""

import argparse
import json
import time
from pathlib import Path
from typing import Any

import lightgbm
import numpy as np
import pandas as pd
import scipy.sparse
from numpy.typing import NDArray
from sklearn.metrics import roc_auc_score

# The best of five settings on Tolokers' validation nodes.
SETTINGS = {
    "objective": "binary",
    "metric": "auc",
    "learning_rate": 0.03,
    "feature_fraction": 0.5,
    "bagging_fraction": 0.8,
    "bagging_freq": 1,
    "num_threads": 1,  # On so small a table, more only wait for each other.
    "verbosity": -1,
}


def read_arrays(path: Path, split: int) -> tuple[NDArray[Any], pd.DataFrame]:
    graph = np.load(path)
    masks = [graph[f"{side}_masks"][split] for side in ("train", "val", "test")]
    sides = np.select(masks, ["train", "valid", "test"], "")
    nodes = pd.DataFrame(graph["node_features"]).assign(label=graph["node_labels"], split=sides)
    return graph["edges"].T, nodes


def read_tables(edges: Path, features: Path) -> tuple[NDArray[Any], pd.DataFrame]:
    nodes, ends = pd.read_csv(features, index_col="id"), pd.read_csv(edges)
    return np.stack([nodes.index.get_indexer(ends[end]) for end in ("source", "target")]), nodes


def as_numbers(column: pd.Series) -> pd.DataFrame:
    """Dates become days, and categories one-hot. What is missing stays NaN."""
    if pd.api.types.is_numeric_dtype(column):
        return column.to_frame().astype(float)
    dates = pd.to_datetime(column.astype(str), format="ISO8601", errors="coerce")
    if dates.count() == column.count():
        return (dates - dates.min()).dt.days.to_frame()
    return pd.get_dummies(column, dtype=float).where(column.notna(), axis=0)


def with_neighbours(edges: NDArray[Any], x: NDArray[Any]) -> NDArray[Any]:
    one_way = scipy.sparse.csr_array((np.ones(edges.shape[1]), tuple(edges)), (len(x), len(x)))
    adjacency = ((one_way + one_way.T) > 0).astype(float)
    x = x - np.nanmedian(x, axis=0)  # LightGBM's bins would lose a small spread far from zero.
    with np.errstate(invalid="ignore"):
        means = (adjacency @ np.nan_to_num(x)) / (adjacency @ ~np.isnan(x))
    return np.column_stack([x, adjacency.sum(axis=1), means])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path)
    parser.add_argument("--features", type=Path)
    parser.add_argument("--split-name", type=int, default=0)
    parser.add_argument("--undirected", action="store_true", required=True)
    args = parser.parse_args()
    if args.features:
        edges, nodes = read_tables(args.source, args.features)
    else:
        edges, nodes = read_arrays(args.source, args.split_name)

    started = time.perf_counter()
    label, split = nodes.pop("label"), nodes.pop("split")
    y = (label == label.value_counts().idxmin()).to_numpy()
    x = with_neighbours(edges, np.hstack([as_numbers(nodes[name]) for name in nodes]))
    train, valid, test = ((split == side).to_numpy() for side in ("train", "valid", "test"))
    model = lightgbm.train(
        SETTINGS,
        lightgbm.Dataset(x[train], y[train]),
        num_boost_round=5000,
        valid_sets=[lightgbm.Dataset(x[valid], y[valid])],
        callbacks=[lightgbm.early_stopping(100, verbose=False)],
    )
    roc_auc = roc_auc_score(y[test], model.predict(x[test]))
    print(json.dumps({"roc_auc": roc_auc, "seconds": time.perf_counter() - started}))


if __name__ == "__main__":
    main()
