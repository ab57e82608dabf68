"""What a dataset's folder holds: a graph, features and labels, each with its lines of metadata."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from millrace.arrays import Array, Data, require
from millrace.features import Features
from millrace.labels import Labels, Task
from millrace.splits import read_splits

# What a manifest may require, and the format version that can hold it.
CAPABILITIES = {"targets": 1, "target_offsets": 2, "columns": 2, "types": 3}


@dataclass(frozen=True)
class Part:
    """A plain dataset is three of these in one folder. A typed one has a folder for each."""

    arrays: dict[str, Array] = field(default_factory=dict)
    meta: dict[str, object] = field(default_factory=dict)
    manifest: dict[str, object] = field(default_factory=dict)
    requires: frozenset[str] = frozenset()

    def __or__(self, other: "Part") -> "Part":
        return Part(
            self.arrays | other.arrays,
            self.meta | other.meta,
            self.manifest | other.manifest,
            self.requires | other.requires,
        )

    def write(self, folder: Path) -> None:
        manifest = {
            "format": "millrace-dataset",
            "format_version": max((CAPABILITIES[name] for name in self.requires), default=1),
            "requires": [name for name in CAPABILITIES if name in self.requires],
        } | self.manifest
        # GNNLab's own keys come first, as import writes them.
        meta = dict(sorted(self.meta.items(), key=lambda line: line[0] == "FEAT_DATA_TYPE"))
        folder.mkdir(parents=True, exist_ok=True)
        for name, array in self.arrays.items():
            array.tofile(folder / f"{name}.bin")
        (folder / "manifest.json").write_text(json.dumps(manifest, indent=2) + "\n")
        (folder / "meta.txt").write_text("".join(f"{k}\t{v}\n" for k, v in meta.items()))


def check_edges(edges: Array) -> None:
    require(
        edges.ndim == 2 and len(edges) == 2,
        f"edges is {edges.shape}, and must be 2 x E: the sources, then the targets. Pass edges.T?",
    )


def check_weights(weights: Array, edges: Array) -> Array:
    weights = weights.astype("<f4")
    require(
        weights.shape == edges.shape[1:], f"weights is {weights.shape}, and edges {edges.shape}"
    )
    require(np.isfinite(weights).all() and (weights >= 0).all(), "weights must be finite and >= 0")
    return weights


def graph_part(
    edges: Array,
    values: Mapping[str, Array],
    targets: int,
    undirected: bool,
    drop_duplicates: bool = False,
) -> Part:
    """Stores edges by target, and with them the arrays in `values`, which have a value an edge.

    Of duplicates, the heaviest comes first, and is the one that stays if the others are dropped.
    """
    ties = [-values["edge_weight"]] if "edge_weight" in values else []
    order = np.lexsort((*ties, *edges))
    if drop_duplicates and len(order):
        order = order[np.append(True, np.diff(edges[:, order]).any(axis=0))]
    offsets = np.append(0, np.bincount(edges[1, order], minlength=targets).cumsum())
    name, dtype = ("indptr64", "<u8") if offsets[-1] >= 2**32 else ("indptr", "<u4")
    arrays = {name: offsets.astype(dtype), "indices": edges[0, order].astype("<u4")}
    return Part(
        arrays | {name: array[order] for name, array in values.items()},
        {"NUM_NODE": targets, "NUM_EDGE": len(order)},
        {"undirected": bool(undirected), "node_ids": {"first": 0}},
    )


def features_part(features: Features) -> Part:
    blocks = features.arrays.get("feat", np.empty((features.nodes, 0)))
    meta: dict[str, object] = {"NUM_NODE": features.nodes, "FEAT_DIM": blocks.shape[1]}
    return Part(
        features.arrays,
        meta | ({"FEAT_DATA_TYPE": "F16"} if blocks.dtype == np.float16 else {}),
        {"node_ids": {"first": 0}, "features": features.entries},
        frozenset(["columns"] if features.raw else []),
    )


def target_part(labels: Labels, task: Task, given: Mapping[str, Data], seed: int) -> Part:
    """`given` has each split, or None for it."""
    splits = read_splits(given, labels.classes, seed)
    require(len(splits["train"]), "train has no labelled node")
    sets = {f"{name}_set": ids.astype("<u4") for name, ids in splits.items()}
    meta: dict[str, object] = {"NUM_NODE": len(labels.classes), "NUM_CLASS": len(labels.names) or 2}
    meta |= {f"NUM_{name.upper()}": len(ids) for name, ids in sets.items()}
    part = Part(labels.arrays | sets, meta, {"class_names": labels.names})
    if "targets" in labels.arrays:
        part |= Part(manifest={"task": task}, requires=frozenset(["targets"]))
    if labels.offsets:
        offsets = "target_offsets"
        part |= Part(manifest={offsets: labels.offsets}, requires=frozenset([offsets]))
    return part
