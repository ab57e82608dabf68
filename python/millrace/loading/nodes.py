"""Batches of nodes."""

import os
from typing import Unpack

import numpy as np

from millrace.arrays import Array, Data, array_of, require
from millrace.loading.epoch import Parts
from millrace.loading.loader import Loader
from millrace.loading.options import NumNeighbors, Options, Split


def node_numbers(name: str, numbers: Array, nodes: int) -> Array:
    advice = f"Nodes are numbered from 0 to {nodes - 1:,}, in the order of a loader's ids()."
    if numbers.size:
        require(numbers.dtype.kind in "iu", f"{name} holds {numbers.dtype}. {advice}")
        least, most = numbers.min(), numbers.max()
        require(least >= 0 and most < nodes, f"{name} runs from {least} to {most}. {advice}")
    return numbers.astype("<u4")


class NeighborLoader(Loader):
    """PyG's NeighborLoader, on a dataset's folder.

    The seeds are `input_nodes`, or a `split` of the dataset's `target`, or else all the nodes.
    """

    def __init__(
        self,
        data: str | os.PathLike[str],
        num_neighbors: NumNeighbors,
        input_nodes: Data = None,
        input_time: Data = None,
        *,
        split: Split | None = None,
        target: str | None = None,
        **options: Unpack[Options],
    ) -> None:
        if isinstance(input_nodes, str):
            input_nodes = (input_nodes, None)
        is_typed = isinstance(input_nodes, tuple | list) and len(input_nodes) == 2
        is_typed = is_typed and isinstance(input_nodes[0], str)
        self._type: str | None
        self._type, nodes = input_nodes if is_typed else (None, input_nodes)
        self._nodes = None if nodes is None else array_of(nodes)
        self._times = input_time
        super().__init__(data, num_neighbors, split, target, options)

    def _choose_examples(self) -> None:
        schema, request = self._schema, self._request
        self._typed = self._typed or self._type is not None
        has_split = request["split"] >= 0
        require(
            not has_split or (self._nodes is None and self._times is None),
            "a split has its own nodes and times. Leave out split, or input_nodes and input_time.",
        )
        tables = (
            range(len(schema.node_types)) if self._type is None else [schema.table_of(self._type)]
        )
        fitting = [place for place, each in enumerate(schema.targets) if each.table in tables]
        if request["target"] < 0 and (has_split or len(fitting) == 1):
            request["target"] = schema.only_target(fitting)
        if request["target"] < 0:
            request["table"] = schema.table_of(self._type)
        else:
            require(
                request["target"] in fitting,
                "that target is not for these nodes. One for edges needs LinkNeighborLoader.",
            )
            request["table"] = schema.targets[request["target"]].table
        count = schema.tables[request["table"]].rows
        if self._nodes is not None:
            count = self._list_nodes(self._nodes, count)
        if self._times is not None:
            require(request["timed"], "input_time needs a dataset with times, and no ignore_times")
            self._arrays["times"] = schema.read_times("input_time", self._times, count)
            request["sees_own_time"] = True
        require(
            not has_split or request["timed"] or not schema.targets[request["target"]].timed,
            "that target's examples are at times of their own. Leave ignore_times out.",
        )

    def _list_nodes(self, given: Array, nodes: int) -> int:
        require(given.ndim == 1, f"input_nodes has the shape {given.shape}, and must be a list")
        if given.dtype == bool:
            require(
                len(given) == nodes, f"input_nodes is a mask of {len(given):,} of {nodes:,} nodes"
            )
            given = np.flatnonzero(given)
        else:
            self._warn_of_dealing("input_nodes")
        self._arrays["sources"] = node_numbers("input_nodes", given, nodes)
        return len(given)

    def _name_examples(self, parts: Parts) -> None:
        examples, seeds = parts.pop("examples"), parts[f"table {self._request['table']}"]
        names = {"input_id": "input_id", "times": "seed_time", "labels": "y"}
        seeds |= {names[name]: array for name, array in examples.items()}
        # Those of a mask go by their place in it, as in PyG.
        if self._nodes is not None and self._nodes.dtype == bool:
            seeds["input_id"] = seeds["n_id"][: len(seeds["input_id"])].copy()
