"""A batch as a CSC block for each layer, which needs no PyG."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import accumulate
from types import SimpleNamespace
from typing import Any

from millrace.arrays import Data
from millrace.loading.schema import EdgeType

EDGE_FIELDS = ("edge_attr", "edge_weight", "edge_time", "e_id")


@dataclass(frozen=True)
class Block:
    """Destination i reads the sources `indices[indptr[i] : indptr[i + 1]]`, which are int32.

    A layer reads the first `num_src` rows of its sources' type, and computes the first `num_dst` of
    its destinations'. The other fields have a row for each edge, where the dataset has them.
    """

    indptr: Data
    indices: Data
    num_src: int
    num_dst: int
    edge_attr: Data = None
    edge_weight: Data = None
    edge_time: Data = None
    e_id: Data = None


class Fields(SimpleNamespace):
    """Arrays or tensors, under the names that PyG has for them."""


class Batch(Fields):
    """`blocks` starts with the input layer's.

    A typed batch has each type's Fields as `batch[type]`, and a layer's blocks by edge type.
    """

    blocks: list[Any]

    def __getitem__(self, key: str | EdgeType) -> Fields:
        found: Fields = self.types[key]
        return found


def cut_blocks(edges: Mapping[str, Data], sources: list[int], targets: list[int]) -> list[Block]:
    """Edges are in the order of their hops, so each block is the start of the one before it.

    `sources` and `targets` count the nodes that each hop added.
    """
    blocks = [
        Block(
            edges["indptr"][: num_dst + 1],
            edges["indices"][:count],
            num_src,
            num_dst,
            *(edges[name][:count] if name in edges else None for name in EDGE_FIELDS),
        )
        for count, num_src, num_dst in zip(
            accumulate(edges["num_sampled_edges"]),
            list(accumulate(sources))[1:],
            accumulate(targets[:-1]),
            strict=True,
        )
    ]
    return blocks[::-1]


def blocks_batch(stores: Mapping[Any, dict[str, Data]], typed: bool) -> Batch:
    """`stores` has the fields of each node type and edge type."""
    by_type = {}
    for key, fields in stores.items():
        if "indptr" in fields:
            counts = (stores[end]["num_sampled_nodes"] for end in key[::2])
            by_type[key] = cut_blocks(fields, *counts)
            for name in ("indptr", "indices", *EDGE_FIELDS):
                fields.pop(name, None)
    if typed:
        layers = zip(*by_type.values(), strict=True)
        blocks = [dict(zip(by_type, layer, strict=True)) for layer in layers]
        return Batch(blocks=blocks, types={key: Fields(**each) for key, each in stores.items()})
    merged = {name: value for fields in stores.values() for name, value in fields.items()}
    return Batch(blocks=next(iter(by_type.values())), **merged)
