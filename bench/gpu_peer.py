"""Time an epoch of PyG's layers on ready-made batches; print one JSON line.

The peer gets every advantage: its batches are sampled beforehand and lie on the device, as do all
the features; each node is sampled once and each layer is trimmed, as PyG's own sampler has it; TF32
is allowed; and the faster of its two forms of adjacency counts.
"""

import argparse
import itertools
import json
import time
from pathlib import Path

import torch
import torch.nn.functional as F
import torch_geometric
from peer import Data, load

FANOUT, BATCH_SIZE, HIDDEN = [10, 10, 10], 1024, 256

# The input nodes, and for each layer its adjacency and its number of destinations.
Batch = tuple[torch.Tensor, list[tuple[torch.Tensor, int]]]


def sample(data: Data, seeds: torch.Tensor, as_csr: bool) -> Batch:
    """Takes a run of each new node's neighbours, from a random start and without replacement."""
    device = seeds.device
    local = torch.full((len(data["y"]),), -1, device=device)
    nodes, first_new = seeds.long(), 0
    local[nodes] = torch.arange(len(nodes), device=device)
    edges = torch.empty((2, 0), dtype=torch.long, device=device)
    layers = []
    for fanout in reversed(FANOUT):
        known = len(nodes)
        start = data["indptr"][nodes[first_new:]].long()
        degree = data["indptr"][nodes[first_new:] + 1].long() - start
        row, turn = (torch.arange(fanout, device=device) < degree[:, None]).nonzero(as_tuple=True)
        shift = torch.randint(2**31, degree.shape, device=device)
        sources = data["indices"][start[row] + (shift[row] + turn) % degree[row]].long()
        nodes = torch.cat([nodes, sources[local[sources] < 0].unique()])
        local[nodes[known:]] = torch.arange(known, len(nodes), device=device)
        edges = torch.cat([edges, torch.stack([local[sources], first_new + row])], dim=1)
        adjacency = edges
        if as_csr:
            rows = torch._convert_indices_from_coo_to_csr(edges[1], known)
            ones = torch.ones(edges.size(1), device=device)
            adjacency = torch.sparse_csr_tensor(rows, edges[0], ones, (known, len(nodes)))
        layers.append((adjacency, known))
        first_new = known
    return nodes, layers[::-1]


def epoch_seconds(data: Data, batches: list[Batch]) -> list[float]:
    """Three epochs, after one to warm up."""
    device = data["x"].device
    widths = [data["x"].size(1), *[HIDDEN] * (len(FANOUT) - 1), data["classes"]]
    convs = torch.nn.ModuleList(
        torch_geometric.nn.SAGEConv(a, b) for a, b in itertools.pairwise(widths)
    ).to(device)
    optimizer = torch.optim.Adam(convs.parameters(), 0.003, fused=True)
    seconds = []
    for _ in range(4):
        start = time.perf_counter()
        for nodes, layers in batches:
            h = data["x"].index_select(0, nodes)
            for conv, (adjacency, rows) in zip(convs, layers, strict=True):
                h = conv((h, h[:rows]), adjacency)
                if conv is not convs[-1]:
                    h = F.dropout(F.relu(h), 0.5)
            loss = F.cross_entropy(h, data["y"][nodes[: len(h)]])
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        loss.item()  # Waits for the device.
        seconds.append(time.perf_counter() - start)
    return seconds[1:]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", type=Path)
    parser.add_argument("--device", default="cuda:0")
    args = parser.parse_args()
    torch.manual_seed(0)
    torch.backends.cuda.matmul.allow_tf32 = True
    data = {
        name: value.to(args.device) if torch.is_tensor(value) else value
        for name, value in load(args.dataset).items()
    }
    chunks = data["train"][torch.randperm(len(data["train"]))].split(BATCH_SIZE)
    runs = []
    for as_csr in (True, False):
        batches = [sample(data, seeds, as_csr) for seeds in chunks]
        runs.append(epoch_seconds(data, batches))
    edges = sum(adjacency.size(1) for _, layers in batches for adjacency, _ in layers)
    report = {"epoch_seconds": min(runs, key=sum), "edges_per_batch": edges / len(batches)}
    print(json.dumps(report | {"steps": len(batches), "version": torch_geometric.__version__}))


if __name__ == "__main__":
    main()
