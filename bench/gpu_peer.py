"""Time an epoch of PyG's layers on ready-made batches; print one JSON line.

The peer gets every advantage: its batches are sampled beforehand and lie on the device, as do all
the features and embeddings; each node is sampled once and each layer is trimmed, as PyG's own
sampler has it; TF32 is allowed; and the faster of its two forms of adjacency counts.
"""

import argparse
import itertools
import json
import statistics
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
import torch_geometric
from make_typed_graph import CLASSES, NODES
from peer import HEADS, load
from torch_geometric import nn
from typed_peer import ByType, Relation, read_edges

BATCH_SIZE, HIDDEN, EMBEDDING, LATEST = 1024, 256, 64, 1 << 12
SEEDS = "paper"

# For each layer, the rows of its output by type, and each relation's adjacency.
Layers = list[tuple[dict[str, int], dict[Relation, torch.Tensor]]]


@dataclass
class Graph:
    x: ByType
    y: torch.Tensor
    train: torch.Tensor
    classes: int
    # Each relation's sources, by rising key. An edge's is its target times LATEST, plus its time.
    edges: dict[Relation, tuple[torch.Tensor, torch.Tensor]]
    times: torch.Tensor | None = None


def read_graph(root: Path, timed: bool, device: str) -> Graph:
    if (root / "meta.txt").exists():
        data = {k: v.to(device) if torch.is_tensor(v) else v for k, v in load(root).items()}
        keys = torch.repeat_interleave(data["indptr"].long().diff()) * LATEST
        edges = {(SEEDS, "links", SEEDS): (keys, data["indices"].long())}
        return Graph({SEEDS: data["x"]}, data["y"], data["train"].long(), data["classes"], edges)

    def read(name: str) -> torch.Tensor:
        return torch.from_numpy(np.load(root / f"{name}.npy")).to(device)

    y, times, edges = read("label"), read("time"), {}
    for key, ends in read_edges(root).items():
        source, target = ends.to(device)
        keys, order = (target * LATEST + (times[source] if key[0] == SEEDS else 0)).sort()
        edges[key] = keys, source[order]
    train = torch.arange(len(y), device=device)
    return Graph({k: read(k) for k in NODES}, y, train, CLASSES, edges, times if timed else None)


def sample(
    graph: Graph, seeds: torch.Tensor, fanouts: list[int], csr: bool
) -> tuple[ByType, Layers]:
    """Takes a run of each new node's neighbours: with times the latest, and no row is shared."""
    device, timed = seeds.device, graph.times is not None
    nodes = {kind: seeds if kind == SEEDS else seeds[:0] for kind in graph.x}
    limit = graph.times[seeds] if graph.times is not None else torch.full_like(seeds, LATEST - 1)
    until = {kind: limit[: len(ids)] for kind, ids in nodes.items()}
    local = {kind: torch.full((len(x),), -1, device=device) for kind, x in graph.x.items()}
    local[SEEDS][seeds] = torch.arange(len(seeds), device=device)
    edges = {key: seeds.new_empty((2, 0)) for key in graph.edges}
    done, layers = dict.fromkeys(nodes, 0), []
    for fanout in fanouts:
        known = {kind: len(ids) for kind, ids in nodes.items()}
        for (source, name, target), (keys, neighbors) in graph.edges.items():
            new = slice(done[target], known[target])
            first = torch.searchsorted(keys, nodes[target][new] * LATEST)
            latest = nodes[target][new] * LATEST + until[target][new]
            degree = torch.searchsorted(keys, latest, right=True) - first
            row, turn = (torch.arange(fanout, device=device) < degree[:, None]).nonzero().T
            shift = (degree - fanout).clamp(0) if timed else torch.randint_like(degree, 2**31)
            drawn = neighbors[first[row] + (shift[row] + turn) % degree[row]]
            added = drawn if timed else drawn[local[source][drawn] < 0].unique()
            places = len(nodes[source]) + torch.arange(len(added), device=device)
            local[source][added] = places
            nodes[source] = torch.cat([nodes[source], added])
            theirs = until[target][new][row] if timed else torch.full_like(added, LATEST - 1)
            until[source] = torch.cat([until[source], theirs])
            ends = torch.stack([places if timed else local[source][drawn], done[target] + row])
            edges[source, name, target] = torch.cat([edges[source, name, target], ends], dim=1)
        adjacency = {key: ends for key, ends in edges.items() if ends.numel()}
        for key, ends in adjacency.items() if csr else ():
            starts = torch._convert_indices_from_coo_to_csr(ends[1], known[key[2]])
            ones, shape = (
                torch.ones(ends.size(1), device=device),
                (known[key[2]], len(nodes[key[0]])),
            )
            adjacency[key] = torch.sparse_csr_tensor(starts, ends[0], ones, shape)
        layers.append((known, adjacency))
        done = known
    return nodes, layers[::-1]


def make_conv(model: str, before: int, after: int, last: bool, root: bool) -> torch.nn.Module:
    if model == "gat":
        width = after if last else after // HEADS
        return nn.GATConv(before, width, HEADS, concat=not last, add_self_loops=False)
    if model == "gin":
        return nn.GINConv(nn.MLP([before, after, after], norm=None))
    if model == "lightgcn":
        return nn.SimpleConv("mean")
    return nn.SAGEConv(before, after, root_weight=root and model == "sage")


def epoch_seconds(
    graph: Graph, batches: list[tuple[ByType, Layers]], args: argparse.Namespace
) -> list[float]:
    """Two epochs, after one to warm up. A type's own rows are multiplied once."""
    light = args.model == "lightgcn"
    inputs = (0 if light else graph.x[SEEDS].size(1)) + (EMBEDDING if args.embeddings else 0)
    widths = [inputs, *[HIDDEN] * (args.layers - 1), graph.classes]
    roots = {key[2]: key for key in reversed(graph.edges)}.values()
    layers = [
        torch.nn.ModuleDict(
            {k[1]: make_conv(args.model, a, b, b != HIDDEN, k in roots) for k in graph.edges}
        )
        for a, b in itertools.pairwise(widths)
    ]
    head = torch.nn.Linear(inputs, graph.classes) if light else torch.nn.Identity()
    model = torch.nn.ModuleList([*layers, head]).to(args.device)
    rows = len(graph.y) if args.embeddings else 1
    table = torch.nn.Embedding(rows, EMBEDDING, sparse=True, device=args.device)
    optimizers = [torch.optim.Adam(model.parameters(), 0.003, fused=True)]
    optimizers += [torch.optim.Adagrad(table.parameters(), 0.1)] if args.embeddings else []
    seconds = []
    for _ in range(3):
        start = time.perf_counter()
        for nodes, blocks in batches:
            h = {
                kind: graph.x[kind].index_select(0, ids) for kind, ids in nodes.items() if not light
            }
            if args.embeddings:
                h[SEEDS] = torch.cat([*h.values(), table(nodes[SEEDS])], dim=1)
            for convs, (known, adjacencies) in zip(layers, blocks, strict=True):
                out: ByType = {}
                for (source, name, target), adjacency in adjacencies.items():
                    term = convs[name]((h[source], h[target][: known[target]]), adjacency)
                    out[target] = out[target] + term if target in out else term
                plain = light or convs is layers[-1]
                h = out if plain else {k: F.dropout(F.relu(v), 0.5) for k, v in out.items()}
            loss = F.cross_entropy(head(h[SEEDS]), graph.y[nodes[SEEDS][: len(h[SEEDS])]])
            loss.backward()
            for optimizer in optimizers:
                optimizer.step()
                optimizer.zero_grad()
        loss.item()  # Waits for the device.
        seconds.append(time.perf_counter() - start)
    return seconds[1:]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", type=Path, help="in GNNLab's layout, or make_typed_graph.py's")
    parser.add_argument("--device", default="cuda:0")
    parser.add_argument(
        "--model", choices=["sage", "gcn", "gat", "gin", "lightgcn"], default="sage"
    )
    parser.add_argument("--layers", type=int, default=3)
    parser.add_argument("--fanout", type=int, default=10)
    parser.add_argument("--embeddings", action="store_true")
    parser.add_argument("--timed", action="store_true")
    args = parser.parse_args()
    torch.manual_seed(0)
    torch.backends.cuda.matmul.allow_tf32 = True
    graph = read_graph(args.dataset, args.timed, args.device)
    chunks = graph.train[torch.randperm(len(graph.train))].split(BATCH_SIZE)
    if args.device == "cpu":  # A rehearsal.
        chunks = (chunks[0][:64],)
    runs = []
    for csr in (False,) if args.model == "gat" else (True, False):
        batches = [sample(graph, seeds, [args.fanout] * args.layers, csr) for seeds in chunks]
        runs.append(statistics.mean(epoch_seconds(graph, batches, args)))
    edges = sum(a.size(1) for _, layers in batches for _, each in layers for a in each.values())
    report = {"seconds": min(runs), "edges_per_batch": edges / len(batches), "steps": len(batches)}
    print(json.dumps(report | {"version": torch_geometric.__version__}))


if __name__ == "__main__":
    main()
