"""Writes a PyG `HeteroData` as a typed dataset: a folder for each table, relation and target."""

import warnings
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from millrace.arrays import Array, Data, array_of, errors_in, require
from millrace.features import Features, read_features
from millrace.files import new_folder
from millrace.labels import read_labels
from millrace.parts import Part, features_part, graph_part, target_part
from millrace.relations import Pair, pair_relations, place_of, read_relations
from millrace.splits import MASKS, split_array

# The engine's limits, from engine/graph/schema.h.
MOST = {"node_types": 100, "relations": 400, "targets": 100}
LONGEST_NAME = 200
DEFAULTS: dict[str, Any] = {"task": "classification", "class_names": (), "seed": 0}


@dataclass
class TypedDataset:
    options: Mapping[str, Any]
    counts: dict[str, int] = field(default_factory=dict)  # Of each type's nodes.
    edges: int = 0
    parts: dict[str, Part] = field(default_factory=dict)  # By folder.
    schema: dict[str, list[dict[str, object]]] = field(
        default_factory=lambda: {key: [] for key in MOST}
    )

    def add_node_type(self, name: str, store: Data) -> None:
        with warnings.catch_warnings(action="ignore"):  # PyG warns where it finds no count.
            count = store.num_nodes
        require(count, "there are no nodes. Set x or num_nodes, or delete the type.")
        self.parts[f"nodes/{len(self.counts)}"] = table_part(store.get("x"), int(count))
        self.counts[name] = int(count)
        self.schema["node_types"].append({"name": name})
        if "y" in store:
            masks = {side: store.get(attribute) for side, attribute in MASKS.items()}
            self.add_target(name, store["y"], masks, np.arange(count))

    def add_pair(self, pair: Pair) -> None:
        forward, columns, entries = pair.forward, pair.forward.columns, self.schema["relations"]
        first = len(entries)
        for relation in filter(None, (forward, pair.reverse)):
            values = {"edge_rows": pair.rows.astype("<u4")} if columns else {}
            values |= {} if relation.weights is None else {"edge_weight": relation.weights}
            self.parts[f"relations/{len(entries)}"] = graph_part(
                relation.edges, values, self.counts[relation.target], pair.reverse is None
            )
            self.edges += len(pair.rows)
            entries.append(
                {"name": relation.name, "source": relation.source, "target": relation.target}
            )
        entries[-1]["reverse_of"] = forward.name
        if columns:
            entries[first]["has_table"] = True
            sources, targets = forward.edges.astype("<u4")
            ends = Part({"edge_sources": sources, "edge_targets": targets})
            self.parts[f"edges/{first}"] = table_part(columns.get("edge_attr"), len(sources)) | ends
        if "labels" in columns:
            masks = {side: columns.get(side) for side in MASKS}
            self.add_target(forward.name, columns["labels"], masks, pair.rows)
            warn_of_labels_in_features(pair)

    def add_target(self, name: str, labels: Data, masks: dict[str, Data], rows: Array) -> None:
        """Row i stands for row rows[i]. Only those that stand for themselves are examples."""
        task = self.option("task", name)
        read = read_labels(labels, task, self.option("class_names", name), len(rows))
        read = replace(read, classes=np.where(rows == np.arange(len(rows)), read.classes, -1))
        given = dict(masks)
        for side, mask in masks.items():
            if mask is not None:
                given[side] = np.zeros(len(rows), bool)
                given[side][rows[split_array(side, array_of(mask), len(rows))]] = True
        part = target_part(read, task, given, self.options["seed"])
        self.parts[f"targets/{len(self.schema['targets'])}"] = part
        self.schema["targets"].append({"name": name, "for": name})

    def option(self, key: str, target: str) -> Data:
        value = self.options[key]
        return value.get(target, DEFAULTS[key]) if isinstance(value, Mapping) else value

    def check_names(self) -> None:
        names = {key: [str(each["name"]) for each in self.schema[key]] for key in MOST}
        for key, most in MOST.items():
            require(
                len(names[key]) <= most,
                f"there are {len(names[key])} {key.replace('_', ' ')}, and there can be {most}",
            )
        for name, uses in Counter(names["node_types"] + names["relations"]).items():
            require(uses == 1, f"two types or relations would be named {name!r}. Rename one.")
            require(
                0 < len(name.encode()) <= LONGEST_NAME,
                f"the name {name!r} must have 1 to {LONGEST_NAME} bytes",
            )
        for key, value in self.options.items():
            for name in value if isinstance(value, Mapping) else ():
                require(
                    name in names["targets"],
                    f"{key} names {name!r}, and the targets are {names['targets']}",
                )

    def write(self, folder: Path) -> None:
        for name, part in self.parts.items():
            part.write(folder / name)
        meta: dict[str, object] = {"NUM_NODE": sum(self.counts.values()), "NUM_EDGE": self.edges}
        Part({}, meta, dict(self.schema), frozenset(["types"])).write(folder)


def table_part(features: Data, rows: int) -> Part:
    table = Features(rows, {}, [], raw=False) if features is None else read_features(features)
    require(table.nodes == rows, f"x has {table.nodes:,} rows, and num_nodes is {rows:,}")
    return features_part(table)


def warn_of_labels_in_features(pair: Pair) -> None:
    columns = pair.forward.columns
    features = columns["edge_attr"].T if "edge_attr" in columns else ()
    if any(np.array_equal(feature, label) for feature in features for label in columns["labels"].T):
        message = f"a column of the edge_attr of {place_of(pair.forward.key)} equals its labels"
        warnings.warn(f"{message}. Drop it, or the model can read them.", stacklevel=5)


def write_typed(folder: Path, data: Data, options: Mapping[str, Any]) -> Path:
    for key in options:
        require(
            key in DEFAULTS,
            f"a HeteroData takes no {key}, only {', '.join(DEFAULTS)}. The rest comes from its "
            "types' attributes.",
        )
    for key, store in [*data.node_items(), *data.edge_items()]:
        for attribute in ("time", "edge_time"):
            require(
                attribute not in store,
                f"{place_of(key)}.{attribute} would be lost, and a model would read the future. "
                "Save the arrays and import a schema that has `times`, or delete the attribute.",
            )
    dataset = TypedDataset(DEFAULTS | dict(options))
    # Reading data[key] adds an empty type, so those are passed over.
    for name, store in data.node_items():
        if len(store):
            with errors_in(place_of(name)):
                dataset.add_node_type(name, store)
    stores = {key: store for key, store in data.edge_items() if len(store)}
    require(stores, "the graph needs an edge type with an edge_index")
    for pair in pair_relations(read_relations(stores, dataset.counts)):
        with errors_in(place_of(pair.forward.key)):
            dataset.add_pair(pair)
    dataset.check_names()
    with new_folder(folder) as staged:
        dataset.write(staged)
    return folder.resolve()
