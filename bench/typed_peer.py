"""Time a relational GraphSAGE in DGL GraphBolt or PyG on make_typed_graph.py's arrays.

Every relation has its reverse. A layer sums, for each type, its own rows' product and the product
of each relation's mean: the cheapest form of the model, and not the libraries' slower stock
modules. The allocator is as in peer.py. With --timed, which only PyG has, a seed sees the most
recent papers up to its own time. Prints one JSON line.
"""

import argparse
import itertools
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import NamedTuple, TypeAlias

import numpy as np
import torch
import torch.nn.functional as F
from make_typed_graph import CLASSES, EDGES, FEATURES, NODES
from peer import keep_freed_memory, print_report, time_batches

Relation: TypeAlias = tuple[str, str, str]  # The source type, its name and the target type.
Edges: TypeAlias = dict[Relation, torch.Tensor]
ByType: TypeAlias = dict[str, torch.Tensor]


class Block(NamedTuple):
    rows: dict[str, int]  # Of the layer's output, by type.
    csc: dict[Relation, tuple[torch.Tensor, torch.Tensor]]


class Batch(NamedTuple):
    seeds: torch.Tensor
    inputs: ByType
    blocks: list[Block]


def read_edges(root: Path) -> Edges:
    edges = {}
    for name, (source, target, _) in EDGES.items():
        ends = torch.from_numpy(np.load(root / f"{name}.npy")).long()
        edges[source, name, target], edges[target, f"rev_{name}", source] = ends, ends.flip(0)
    return edges


class GraphBolt:
    def __init__(self, edges: Edges, counts: dict[str, int]) -> None:
        import dgl
        import dgl.graphbolt as gb

        pairs = {key: tuple(ends) for key, ends in edges.items()}
        self.gb, self.graph = gb, gb.from_dglgraph(dgl.heterograph(pairs, counts, torch.int32))
        self.graph.node_type_offset = self.graph.node_type_offset.int()
        self.graph.type_per_edge = self.graph.type_per_edge.to(torch.uint8)

    def batches(self, seeds: torch.Tensor, fanout: list[int], size: int) -> Iterable[Batch]:
        items = self.gb.ItemSetDict({"paper": self.gb.ItemSet(seeds.int(), names="seeds")})
        each = [torch.full((len(self.graph.edge_type_to_id),), n) for n in fanout]
        pipe = self.gb.ItemSampler(items, size, shuffle=True).sample_neighbor(self.graph, each)
        for batch in self.gb.DataLoader(pipe):
            blocks = []
            for part in batch.sampled_subgraphs:
                rows = {kind: len(ids) for kind, ids in part.original_column_node_ids.items()}
                csc = {
                    tuple(key.split(":")): (arrays.indptr.int(), arrays.indices.int())
                    for key, arrays in part.sampled_csc.items()
                }
                blocks.append(Block(rows, csc))
            yield Batch(batch.seeds["paper"], batch.input_nodes, blocks)


class PyG:
    def __init__(self, edges: Edges, counts: dict[str, int], times: torch.Tensor | None) -> None:
        import pyg_lib

        self.sample, self.timed = pyg_lib.sampler.hetero_neighbor_sample, times is not None
        if self.timed:
            self.sample = partial(
                self.sample,
                node_time_dict={"paper": times},
                disjoint=True,
                temporal_strategy="last",
            )
        self.starts, self.sources = {}, {}
        for key, (source, target) in edges.items():
            rank = times[source] if times is not None and key[0] == "paper" else source
            order = torch.from_numpy(np.lexsort((rank.numpy(), target.numpy())))
            self.starts[key] = torch._convert_indices_from_coo_to_csr(target[order], counts[key[2]])
            self.sources[key] = source[order]

    def batches(self, seeds: torch.Tensor, fanout: list[int], size: int) -> Iterable[Batch]:
        fanouts = dict.fromkeys(self.starts, fanout[::-1])
        for chunk in seeds[torch.randperm(len(seeds))].split(size):
            source, target, nodes, _, node_counts, edge_counts = self.sample(
                self.starts, self.sources, {"paper": chunk}, fanouts, csc=True, return_edge_id=False
            )
            blocks = []
            for hops in range(len(fanout), 0, -1):
                rows, csc = {kind: sum(n[:hops]) for kind, n in node_counts.items()}, {}
                for key, n in edge_counts.items():
                    end = sum(n[:hops])
                    starts = torch._convert_indices_from_coo_to_csr(target[key][:end], rows[key[2]])
                    csc[key] = starts, source[key][:end]
                blocks.append(Block(rows, csc))
            if self.timed:  # A row is then an example and a node.
                nodes = {kind: rows[:, 1] for kind, rows in nodes.items()}
            yield Batch(chunk, nodes, blocks)


def make_layer(relations: Iterable[Relation], before: int, after: int) -> torch.nn.ModuleDict:
    """A product for each type's own rows and for each relation, by their names."""
    own = {kind: torch.nn.Linear(before, after) for kind in NODES}
    theirs = {name: torch.nn.Linear(before, after, bias=False) for _, name, _ in relations}
    return torch.nn.ModuleDict(own | theirs)


def forward(layer: torch.nn.ModuleDict, h: ByType, block: Block) -> ByType:
    out = {kind: layer[kind](h[kind][:n]) for kind, n in block.rows.items() if n}
    for (source, name, target), (starts, sources) in block.csc.items():
        if len(sources):
            shape = block.rows[target], len(h[source])
            matrix = torch.sparse_csr_tensor(starts, sources, torch.ones(len(sources)), shape)
            out[target] += layer[name](torch.sparse.mm(matrix, h[source], "mean"))
    return out


def count_edges(batch: Batch) -> int:
    return sum(len(sources) for block in batch.blocks for _, sources in block.csc.values())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer", choices=["graphbolt", "pyg"])
    parser.add_argument("graph", type=Path)
    parser.add_argument("--fanout", type=int, nargs="+", default=[10, 10])
    parser.add_argument("--batch-size", type=int, default=1024)
    parser.add_argument("--hidden", type=int, default=256)
    parser.add_argument("--steps", type=int, default=20, help="timed steps, after 5 untimed ones")
    parser.add_argument("--stock-allocator", action="store_true")
    parser.add_argument("--timed", action="store_true")
    args = parser.parse_args()

    if not args.stock_allocator:
        keep_freed_memory()
    x = {kind: torch.from_numpy(np.load(args.graph / f"{kind}.npy")) for kind in NODES}
    y, edges = torch.from_numpy(np.load(args.graph / "label.npy")), read_edges(args.graph)
    counts = {kind: len(rows) for kind, rows in x.items()}
    times = torch.from_numpy(np.load(args.graph / "time.npy")) if args.timed else None
    peer = GraphBolt(edges, counts) if args.peer == "graphbolt" else PyG(edges, counts, times)
    widths = [FEATURES, *[args.hidden] * (len(args.fanout) - 1), CLASSES]
    model = torch.nn.ModuleList([make_layer(edges, a, b) for a, b in itertools.pairwise(widths)])
    optimizer = torch.optim.Adam(model.parameters(), 0.003)
    del edges

    def step(batch: Batch) -> None:
        h = {kind: x[kind].index_select(0, ids) for kind, ids in batch.inputs.items()}
        for layer, block in zip(model, batch.blocks, strict=True):
            h = forward(layer, h, block)
            if layer is not model[-1]:
                h = {kind: F.dropout(F.relu(values), 0.5) for kind, values in h.items()}
        optimizer.zero_grad()
        F.cross_entropy(h["paper"], y[batch.seeds.long()]).backward()
        optimizer.step()

    epoch = partial(peer.batches, torch.arange(len(y)), args.fanout, args.batch_size)
    sample_ms, sizes = time_batches(epoch, count_edges, 5, args.steps)
    report = {"peer": args.peer, "sample_ms": sample_ms, "edges_per_batch": np.mean(sizes)}
    print_report(report | {"step_ms": time_batches(epoch, step, 5, args.steps)[0]})


if __name__ == "__main__":
    main()
