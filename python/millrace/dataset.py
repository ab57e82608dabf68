"""Writes a dataset from arrays that are in memory."""

import json
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from millrace.files import new_folder

Array: TypeAlias = NDArray[Any]
Task: TypeAlias = Literal["classification", "multilabel", "regression"]
MOST_CLASSES = 2**20


def require(condition: object, complaint: str) -> None:
    if not condition:
        raise ValueError(complaint)


def array_of(value: object) -> Array:
    """Also of a torch tensor, on any device."""
    if hasattr(value, "detach"):
        value = value.detach().cpu().to_dense().numpy()
    if isinstance(value, np.ma.MaskedArray) and np.ma.is_masked(value):
        return np.asarray(np.ma.filled(value.astype(float), np.nan))
    return np.asarray(sorted(value) if isinstance(value, set) else value)


def check_ids(name: str, ids: Array, nodes: int) -> Array:
    require(ids.size == 0 or ids.dtype.kind in "iu", f"{name} must be integers, not {ids.dtype}")
    if ids.size and (ids.min() < 0 or ids.max() >= nodes):
        raise ValueError(
            f"{name} has ids from {ids.min()} to {ids.max()}, and the {nodes:,} rows of features "
            "are numbered from 0. For ids of your own, use `millrace dataset import`."
        )
    return ids.astype(np.int64)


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


def feature_array(features: Array) -> Array:
    require(
        features.ndim == 2 and features.size and features.dtype.kind in "biuf",
        f"features is {features.shape} of {features.dtype}, and needs a row of numbers for each "
        "node. Make a sparse matrix dense with .toarray().",
    )
    with np.errstate(over="ignore"):
        table = features.astype("<f2" if features.dtype == np.float16 else "<f4", copy=False)
    if not (np.isfinite(table.min()) and np.isfinite(table.max())):
        row, column = np.argwhere(~np.isfinite(table))[0]
        raise ValueError(
            f"features has {features[row, column]} at row {row}, column {column}. Fill it in, as "
            "numpy.nan_to_num does."
        )
    return table


def class_array(labels: Array, names: list[str]) -> tuple[Array, list[str]]:
    require(
        labels.shape[1] == 1,
        f"labels has {labels.shape[1]} values a node. If they are one-hot, pass labels.argmax(1). "
        'Otherwise pass task="multilabel" or task="regression".',
    )
    values = np.nan_to_num(labels[:, 0].astype(float), nan=-1, posinf=0.5, neginf=0.5)
    require((values % 1 == 0).all(), 'labels has fractions. For values, pass task="regression".')
    known = np.unique(values)
    require(
        known[0] >= -1 and not (len(known) == 2 and known[0] == -1),
        "labels has negative classes, and -1 means no label. Number the classes from 0.",
    )
    most = len(names) or MOST_CLASSES
    require(known[-1] < most, f"labels has class {known[-1]:.0f}, and there can be {most:,}")
    return values.astype("<i8"), names or [str(number) for number in range(int(known[-1]) + 1)]


def target_array(labels: Array, names: list[str], task: Task) -> tuple[Array, list[str]]:
    with np.errstate(over="ignore"):
        values = labels.astype("<f4")
    known = values[~np.isnan(values)]
    if task == "multilabel":
        require(np.isin(known, (0, 1)).all(), "each of labels must be 0 or 1, or NaN for none")
    require(np.isfinite(known).all(), "each of labels must be finite, or NaN for none")
    names = names or [str(number) for number in range(values.shape[1])]
    require(
        len(names) == values.shape[1], f"there are {len(names)} names for {values.shape} labels"
    )
    return values, names


def split_array(name: str, given: Array, nodes: int) -> Array:
    require(given.ndim == 1, f"{name} is {given.shape}. Of several splits, pass one: {name}[:, 0]")
    if given.dtype == bool or (len(given) == nodes > 2 and np.isin(given, (0, 1)).all()):
        require(len(given) == nodes, f"the mask {name} has {len(given):,} of {nodes:,} entries")
        given = np.flatnonzero(given)
    return np.unique(check_ids(name, given, nodes)).astype("<u4")


def names_in(given: Sequence[str]) -> list[str]:
    require(not isinstance(given, dict | set), "class_names must be a list, in the classes' order")
    names = [given] if isinstance(given, str) else [str(name) for name in given]
    require(len(set(names)) == len(names), "class_names has a name twice")
    return names


def draw_splits(labelled: Array, seed: int) -> list[Array]:
    order = np.random.default_rng(seed).permutation(np.flatnonzero(labelled))
    return np.split(order, [round(0.6 * len(order)), round(0.8 * len(order))])


def write_dataset(
    folder: str | Path,
    edges: ArrayLike,
    features: ArrayLike,
    labels: ArrayLike | None = None,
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

    `edges` is 2 x E, of rows of `features`. A class is a number from 0, with -1 or NaN for none;
    the other tasks have a row of values for each node. Each split is a list of rows, or a mask.
    Without any, `seed` draws 60, 20 and 20 % of the labelled nodes. `undirected` adds each edge's
    reverse, and drops duplicates.
    """
    require(task in ("classification", "multilabel", "regression"), f"there is no task {task!r}")
    require(
        not isinstance(edges, list) or not all(isinstance(edge, tuple) for edge in edges),
        "edges is a list of pairs, and must be 2 x E. Pass numpy.array(edges).T.",
    )
    table = feature_array(array_of(features))
    nodes = len(table)
    weight = None if weights is None else array_of(weights)
    arrays = graph_arrays(array_of(edges), weight, nodes, undirected) | {"feat": table}
    manifest: dict[str, object] = {
        "format": "millrace-dataset",
        "format_version": 1,
        "requires": [],
    }
    names, labelled = names_in(class_names), np.ones(nodes, bool)
    if labels is not None:
        values = array_of(labels)
        require(values.shape[:1] == (nodes,), f"labels is {values.shape}, for {nodes:,} nodes")
        require(values.dtype.kind in "biuf", "labels must be numbers. Name them in class_names.")
        if task == "classification":
            arrays["label"], names = class_array(values.reshape(nodes, -1), names)
            labelled = arrays["label"] >= 0
        else:
            arrays["targets"], names = target_array(values.reshape(nodes, -1), names, task)
            labelled = ~np.isnan(arrays["targets"]).all(axis=1)
            manifest |= {"requires": ["targets"], "task": task}

    splits: Sequence[object] = (train, valid, test)
    if all(split is None for split in splits):
        splits = draw_splits(labelled, seed)
    meta: dict[str, object] = {"NUM_NODE": nodes, "NUM_EDGE": len(arrays["indices"])}
    meta |= {"FEAT_DIM": table.shape[1], "NUM_CLASS": len(names) or 2}
    for name, split in zip(("train", "valid", "test"), splits, strict=True):
        ids = split_array(name, array_of([] if split is None else split), nodes)
        if left_out := np.count_nonzero(~labelled[ids]):
            warnings.warn(f"{name} has {left_out:,} unlabelled nodes, left out", stacklevel=2)
        arrays[f"{name}_set"] = ids = ids[labelled[ids]]
        if name != "train" and np.isin(ids, arrays["train_set"]).any():
            warnings.warn(f"{name} shares nodes with train, so it will read too high", stacklevel=2)
        meta[f"NUM_{name.upper()}_SET"] = len(ids)
    require(len(arrays["train_set"]), "train has no labelled node")
    if table.dtype == np.float16:
        meta["FEAT_DATA_TYPE"] = "F16"
    manifest |= {"undirected": bool(undirected), "node_ids": {"first": 0}, "class_names": names}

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
