"""Writes a dataset from arrays and data frames that are in memory."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from millrace.arrays import Array, Data, array_of, check_ids, check_indexes, require
from millrace.features import Features, read_features
from millrace.files import new_folder
from millrace.labels import Labels, Task, read_labels
from millrace.splits import read_splits


def graph_arrays(
    edges: Array, weights: Array | None, nodes: int, undirected: bool
) -> dict[str, Array]:
    require(
        edges.ndim == 2 and len(edges) == 2,
        f"edges is {edges.shape}, and must be 2 x E: the sources, then the targets. Pass edges.T?",
    )
    edges = check_ids("edges", edges, nodes)
    weight = np.zeros(edges.shape[1], "<f4") if weights is None else weights.astype("<f4")
    require(weight.shape == edges.shape[1:], f"weights is {weight.shape}, and edges {edges.shape}")
    require(np.isfinite(weight).all() and (weight >= 0).all(), "weights must be finite and >= 0")
    if undirected:
        edges, weight = np.hstack([edges, edges[::-1]]), np.tile(weight, 2)
    order = np.lexsort((-weight, *edges))
    edges, weight = edges[:, order], weight[order]
    if undirected and len(order):  # Of duplicates, the heaviest stays.
        first = np.append(True, np.diff(edges).any(axis=0))
        edges, weight = edges[:, first], weight[first]
    offsets = np.append(0, np.bincount(edges[1], minlength=nodes).cumsum())
    name, dtype = ("indptr64", "<u8") if offsets[-1] >= 2**32 else ("indptr", "<u4")
    arrays = {name: offsets.astype(dtype), "indices": edges[0].astype("<u4")}
    return arrays if weights is None else arrays | {"edge_weight": weight}


def manifest_of(
    features: Features, labels: Labels, task: Task, undirected: bool
) -> dict[str, object]:
    needs = {
        "targets": "targets" in labels.arrays,
        "target_offsets": bool(labels.offsets),
        "columns": features.raw,
    }
    manifest: dict[str, object] = {
        "format": "millrace-dataset",
        "format_version": 2 if features.raw or labels.offsets else 1,
        "requires": [name for name, needed in needs.items() if needed],
    }
    if needs["targets"]:
        manifest["task"] = task
    if labels.offsets:
        manifest["target_offsets"] = labels.offsets
    return manifest | {
        "undirected": bool(undirected),
        "node_ids": {"first": 0},
        "class_names": labels.names,
        "features": features.entries,
    }


def meta_of(arrays: dict[str, Array], nodes: int, classes: int) -> dict[str, object]:
    blocks = arrays.get("feat", np.empty((nodes, 0)))
    meta: dict[str, object] = {"NUM_NODE": nodes, "NUM_EDGE": len(arrays["indices"])}
    meta |= {"FEAT_DIM": blocks.shape[1], "NUM_CLASS": classes or 2}
    meta |= {f"NUM_{name.upper()}": len(arrays[name]) for name in arrays if name.endswith("_set")}
    return meta | ({"FEAT_DATA_TYPE": "F16"} if blocks.dtype == np.float16 else {})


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
    require(task in ("classification", "multilabel", "regression"), f"there is no task {task!r}")
    require(
        not isinstance(edges, list) or not all(isinstance(edge, tuple) for edge in edges),
        "edges is a list of pairs, and must be 2 x E. Pass numpy.array(edges).T.",
    )
    ends, given = array_of(edges), {"train": train, "valid": valid, "test": test}
    masks = {name: split for name, split in given.items() if array_of(split).dtype == bool}
    check_indexes({"features": features, "labels": labels} | masks, ends)
    table = read_features(features)
    weight = None if weights is None else array_of(weights)
    arrays = graph_arrays(ends, weight, table.nodes, undirected) | table.arrays
    labelled = read_labels(labels, task, class_names, table.nodes)
    splits = read_splits(given, labelled.classes, seed)
    require(len(splits["train"]), "train has no labelled node")
    arrays |= labelled.arrays | {f"{name}_set": ids.astype("<u4") for name, ids in splits.items()}
    manifest = manifest_of(table, labelled, task, undirected)
    meta = meta_of(arrays, table.nodes, len(labelled.names))

    with new_folder(Path(folder)) as staged:
        for name, array in arrays.items():
            array.tofile(staged / f"{name}.bin")
        (staged / "manifest.json").write_text(json.dumps(manifest, indent=2) + "\n")
        (staged / "meta.txt").write_text("".join(f"{k}\t{v}\n" for k, v in meta.items()))
    return Path(folder).resolve()


def write_pyg(folder: str | Path, data: object, **options: Any) -> Path:  # noqa: ANN401
    """Writes a PyG `Data`. The options are `write_dataset`'s, and win over its attributes."""
    attributes = {"edges": "edge_index", "features": "x", "labels": "y", "weights": "edge_weight"}
    attributes |= {"train": "train_mask", "valid": "val_mask", "test": "test_mask"}
    arguments: dict[str, Any] = {name: getattr(data, key, None) for name, key in attributes.items()}
    arguments |= options
    require(
        arguments["edges"] is not None and arguments["features"] is not None,
        "the graph needs an edge_index and an x. Convert a HeteroData with .to_homogeneous().",
    )
    return write_dataset(folder, **arguments)
