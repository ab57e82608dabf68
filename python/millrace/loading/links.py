"""Batches of links."""

import os
import warnings
from collections.abc import Mapping
from typing import Unpack

import numpy as np

from millrace.arrays import Array, Data, array_of, require
from millrace.loading.epoch import Parts
from millrace.loading.loader import Loader
from millrace.loading.nodes import node_numbers
from millrace.loading.options import NumNeighbors, Options, Split, choice

NEGATIVE_KEYS = ("mode", "amount", "src_weight", "dst_weight")


def type_and_edges(given: Data) -> tuple[Data, Data]:
    """In any of the forms of PyG's edge_label_index."""

    def is_type(value: Data) -> bool:
        is_key = (
            isinstance(value, tuple | list) and value and all(isinstance(v, str) for v in value)
        )
        return bool(is_key) or isinstance(value, str)

    if not is_type(given) and not (isinstance(given, tuple | list) and given and is_type(given[0])):
        return None, given
    key, edges = (given, None) if is_type(given) else given
    return key if isinstance(key, str) else tuple(key), edges


def negatives_of(given: Data, ratio: float | None) -> dict[str, Data]:
    """Of PyG's NegativeSampling, or of its arguments. Empty for none."""
    if ratio:
        return {"mode": "binary", "amount": ratio}
    if given is None:
        return {}
    if isinstance(given, Mapping):
        require(given.keys() <= set(NEGATIVE_KEYS), f"neg_sampling takes only {NEGATIVE_KEYS}")
        return dict(given)
    if hasattr(given, "mode"):
        return {key: getattr(given, key, None) for key in NEGATIVE_KEYS}
    return dict(zip(NEGATIVE_KEYS, given if isinstance(given, tuple) else [given], strict=False))


class LinkNeighborLoader(Loader):
    """PyG's LinkNeighborLoader, on a dataset's folder.

    The examples are `edge_label_index`, or a `split` of a relation's edges, or else all of those.
    With `hide_edges`, a batch lacks the edges that it is about. A split of links has that on.
    """

    def __init__(
        self,
        data: str | os.PathLike[str],
        num_neighbors: NumNeighbors,
        edge_label_index: Data = None,
        edge_label: Data = None,
        edge_label_time: Data = None,
        *,
        neg_sampling: Data = None,
        neg_sampling_ratio: float | None = None,
        split: Split | None = None,
        target: str | None = None,
        hide_edges: bool | None = None,
        **options: Unpack[Options],
    ) -> None:
        self._type, edges = type_and_edges(edge_label_index)
        self._edges = None if edges is None else array_of(edges)
        self._labels = None if edge_label is None else array_of(edge_label)
        self._times, self._hides = edge_label_time, hide_edges
        self._negatives = negatives_of(neg_sampling, neg_sampling_ratio)
        super().__init__(data, num_neighbors, split, target, options)

    def _choose_examples(self) -> None:
        request = self._request
        self._typed = self._typed or self._type is not None
        self._choose_relation()
        if self._negatives:
            self._choose_negatives()
        if self._edges is not None:
            self._list_edges(self._edges)
        else:
            require(
                self._labels is None and self._times is None,
                "edge_label and edge_label_time need an edge_label_index, since a dataset keeps "
                "its edges in an order of its own",
            )
            request["sees_own_time"] = False  # Each example is an edge of that time.
        splits_links = request["split"] >= 0 and request["target"] < 0 and not request["timed"]
        request["hides_edges"] = splits_links if self._hides is None else bool(self._hides)
        if request["hides_edges"] and self._edges is not None and not request["shuffle"]:
            warnings.warn(
                "if edge_label_index is sorted, a batch hides all of a node's edges, which shows "
                "the model the true pairs. To train, pass shuffle=True.",
                stacklevel=4,
            )

    def _choose_relation(self) -> None:
        schema, request = self._schema, self._request
        relations = [schema.tables[target.table].edges_of for target in schema.targets]
        wanted = schema.forward if self._type is None else [schema.relation_of(self._type)]
        fitting = [place for place, relation in enumerate(relations) if relation in wanted]
        if request["target"] < 0 and request["split"] >= 0 and fitting and not self._negatives:
            request["target"] = schema.only_target(fitting)
        if request["target"] < 0:
            request["relation"] = schema.relation_of(self._type)
            return
        require(request["target"] in fitting, "that target is not for these edges")
        require(request["split"] >= 0, "a target needs a split")
        require(not self._negatives, "a target has its own labels. Leave neg_sampling out.")
        request["relation"] = relations[request["target"]]

    def _ends(self) -> tuple[int, int]:
        relation = self._schema.relations[self._request["relation"]]
        return relation.source, relation.target

    def _choose_negatives(self) -> None:
        triplets = choice(self._negatives, "mode", "binary", "triplet") == "triplet"
        amount = self._negatives.get("amount", 1)
        require(
            0 < amount <= 10_000 and (amount == int(amount) or not triplets),
            f"neg_sampling's amount is {amount}. It must be above 0, at most 10,000, and for "
            "triplets whole.",
        )
        require(self._labels is None or not triplets, "triplets take no edge_label")
        self._request |= {"negatives": float(amount), "triplets": triplets}
        sides = {"src_weight": "source_sums", "dst_weight": "target_sums"}
        for (key, name), table in zip(sides.items(), self._ends(), strict=True):
            if self._negatives.get(key) is None:
                continue
            weights, nodes = array_of(self._negatives[key]), self._schema.tables[table].rows
            require(
                weights.shape == (nodes,) and weights.min() >= 0 and 0 < weights.sum() < np.inf,
                f"{key} needs a weight of 0 or more for each of the {nodes:,} nodes, and not all 0",
            )
            self._arrays[name] = np.cumsum(weights, dtype="<f8")
        # As in PyG, 0 is then for the false pairs.
        if self._labels is not None and self._labels.size and self._labels.min() == 0:
            self._labels = self._labels + 1

    def _list_edges(self, edges: Array) -> None:
        request = self._request
        require(request["split"] < 0, "a split has its own edges. Name only the edge type.")
        require(
            edges.ndim == 2 and len(edges) == 2,
            f"edge_label_index has the shape {edges.shape}, and must be 2 x E",
        )
        self._warn_of_dealing("edge_label_index")
        count = edges.shape[1]
        for name, row, table in zip(("sources", "targets"), edges, self._ends(), strict=True):
            nodes = self._schema.tables[table].rows
            self._arrays[name] = node_numbers("edge_label_index", row, nodes)
        require(
            self._labels is None or self._labels.shape[:1] == (count,),
            f"edge_label needs a row for each of the {count:,} edges",
        )
        require(
            (self._times is not None) == request["timed"],
            "edge_label_index needs an edge_label_time if the dataset has times, and takes none "
            "otherwise. With ignore_times=True, each link sees its future.",
        )
        if self._times is not None:
            self._arrays["times"] = self._schema.read_times("edge_label_time", self._times, count)

    def _name_examples(self, parts: Parts) -> None:
        examples = parts.pop("examples")
        links = parts[f"relation {self._request['relation']}"]
        sources, targets = (parts[f"table {table}"] for table in self._ends())
        ends, times = examples.pop("ends"), examples.pop("times", None)
        places = examples["input_id"]
        labels = examples.pop("labels", None if self._labels is None else self._labels[places])
        if self._edges is None and self._request["split"] < 0 and "e_id" not in links:
            del examples["input_id"]  # PyG's would be a place in an order that the dataset lacks.
        links |= examples
        if self._request["triplets"]:
            true = len(places)
            false = np.ascontiguousarray(ends[2 * true :].reshape(-1, true).T)
            sources["src_index"], targets["dst_pos_index"] = ends[:true], ends[true : 2 * true]
            targets["dst_neg_index"] = false[:, 0] if false.shape[1] == 1 else false
            if times is not None:
                sources["seed_time"] = targets["seed_time"] = times
            return
        links["edge_label_index"] = ends.reshape(2, -1)
        if self._negatives:
            labels = np.ones(len(places), np.float32) if labels is None else labels
            zeros = np.zeros((len(ends) // 2 - len(places), *labels.shape[1:]), labels.dtype)
            labels = np.concatenate([labels, zeros])
        optional = {"edge_label": labels, "edge_label_time": times}
        links |= {name: array for name, array in optional.items() if array is not None}
