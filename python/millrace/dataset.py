"""Writes a dataset from arrays and data frames that are in memory."""

import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from millrace.arrays import Array, Data, array_of, check_ids, check_indexes, require
from millrace.features import read_features
from millrace.files import new_folder
from millrace.labels import Task, read_labels
from millrace.parts import Part, check_edges, check_weights, features_part, graph_part, target_part
from millrace.splits import MASKS
from millrace.typed import write_typed


def plain_graph(edges: Array, weights: Data, nodes: int, undirected: bool) -> Part:
    check_edges(edges)
    edges = check_ids("edges", edges, nodes)
    values = {} if weights is None else {"edge_weight": check_weights(array_of(weights), edges)}
    if undirected:
        edges = np.hstack([edges, edges[::-1]])
        values = {name: np.tile(array, 2) for name, array in values.items()}
    return graph_part(edges, values, nodes, undirected, drop_duplicates=undirected)


def write_dataset(
    folder: str | Path,
    edges: ArrayLike,
    features: Data,
    labels: Data = None,
    *,
    train: ArrayLike | None = None,
    valid: ArrayLike | None = None,
    test: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    undirected: bool = False,
    task: Task = "classification",
    class_names: Sequence[str] = (),
    seed: int = 0,
) -> Path:
    """Writes a dataset into a new or empty folder, whole or not at all, and returns its full path.

    `edges` is 2 x E, of rows of `features`: a matrix, or a data frame, whose columns keep their
    names and types. A class is a word or a number from 0, with None, NaN or -1 for none; the other
    tasks have a row of values for each node. Each split is a list of rows, or a mask. Without any,
    `seed` draws about 60, 20 and 20 % of the labelled nodes. `undirected` adds each edge's reverse,
    and drops duplicates.
    """
    require(
        not isinstance(edges, list) or not all(isinstance(edge, tuple) for edge in edges),
        "edges is a list of pairs, and must be 2 x E. Pass numpy.array(edges).T.",
    )
    ends, given = array_of(edges), {"train": train, "valid": valid, "test": test}
    masks = {name: split for name, split in given.items() if array_of(split).dtype == bool}
    check_indexes({"features": features, "labels": labels} | masks, ends)
    table = read_features(features)
    whole = plain_graph(ends, weights, table.nodes, undirected) | features_part(table)
    whole |= target_part(read_labels(labels, task, class_names, table.nodes), task, given, seed)
    with new_folder(Path(folder)) as staged:
        whole.write(staged)
    return Path(folder).resolve()


def write_pyg(folder: str | Path, data: object, **options: Any) -> Path:  # noqa: ANN401
    """Writes a PyG `Data`, or a `HeteroData` as a typed dataset.

    For a `Data`, the options are `write_dataset`'s, and win over its attributes. A `HeteroData`
    takes `task`, `class_names` and `seed`. The first two may be dicts, by the targets' names.
    """
    if hasattr(data, "edge_items"):
        return write_typed(Path(folder), data, options)
    attributes = {"edges": "edge_index", "features": "x", "labels": "y", "weights": "edge_weight"}
    attributes |= MASKS
    arguments: dict[str, Any] = {name: getattr(data, key, None) for name, key in attributes.items()}
    arguments |= options
    if getattr(data, "edge_attr", None) is not None:
        warnings.warn(
            "edge_attr is left out, since only a typed dataset has features of edges. To keep it, "
            "write data.to_heterogeneous().",
            stacklevel=2,
        )
    require(
        arguments["edges"] is not None and arguments["features"] is not None,
        "the graph needs an edge_index and an x",
    )
    return write_dataset(folder, **arguments)
