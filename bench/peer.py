"""Time a model in DGL GraphBolt or PyG on a dataset in GNNLab's layout; print one JSON line.

Each peer runs on its fastest documented CPU path: GraphBolt's fused sampler with 32-bit ids;
pyg-lib's sampler with a CSR adjacency and per-layer trimming. `--fanout` has GNNLab's order: one
number per layer, the last for the seeds' own neighbours. Unless `--stock-allocator` is given,
malloc is told to keep freed memory, which makes the peers up to three times faster, and larger.
"""

import argparse
import ctypes
import itertools
import json
import os
import resource
import time
import warnings
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import torch
import torch.nn.functional as F

warnings.filterwarnings("ignore")
os.environ.setdefault("DGLBACKEND", "pytorch")

# Each peer has its own types for these, and neither is installed where this file is checked.
Batch: TypeAlias = Any
Blocks: TypeAlias = list[Any]
Data: TypeAlias = dict[str, Any]

HEADS = 4


def load(root: Path) -> Data:
    meta = dict(line.split() for line in (root / "meta.txt").read_text().splitlines() if line)

    def read(name: str, dtype: type) -> torch.Tensor:
        return torch.from_numpy(np.fromfile(root / f"{name}.bin", dtype))

    data = {name: read(name, np.int32) for name in ("indptr", "indices")}
    data |= {name: read(f"{name}_set", np.int32) for name in ("train", "valid", "test")}
    data["x"] = read(
        "feat", np.float16 if meta.get("FEAT_DATA_TYPE") == "F16" else np.float32
    ).view(int(meta["NUM_NODE"]), -1)
    data["y"] = read("label", np.int64)
    data["classes"] = int(meta["NUM_CLASS"])
    return data


class GraphBolt:
    def __init__(self, data: Data, widths: list[int], model: str) -> None:
        import dgl
        import dgl.graphbolt as gb

        self.gb, self.version = gb, dgl.__version__
        self.graph = gb.fused_csc_sampling_graph(data["indptr"], data["indices"])
        self.model = model
        self.layers = torch.nn.ModuleList()
        for a, b in itertools.pairwise(widths):
            if model == "gat":
                width = b if len(self.layers) == len(widths) - 2 else b // HEADS
                layer = dgl.nn.GATConv(a, width, HEADS, allow_zero_in_degree=True)
            elif model == "gcn":
                layer = dgl.nn.GraphConv(a, b, norm="right", allow_zero_in_degree=True)
            else:
                layer = dgl.nn.SAGEConv(a, b, "mean")
            self.layers.append(layer)

    def batches(self, seeds: torch.Tensor, fanout: list[int], size: int) -> Iterable[Batch]:
        items = self.gb.ItemSampler(self.gb.ItemSet(seeds, names="seeds"), size, shuffle=True)
        loader: Iterable[Batch] = self.gb.DataLoader(items.sample_neighbor(self.graph, fanout))
        return loader

    def ids(self, batch: Batch) -> tuple[torch.Tensor, torch.Tensor]:
        return batch.input_nodes, batch.seeds

    def edges(self, batch: Batch) -> int:
        return sum(len(s.sampled_csc.indices) for s in batch.sampled_subgraphs)

    def prepare(self, batch: Batch) -> Blocks:
        return list(batch.blocks)

    def layer(self, i: int, blocks: Blocks, h: torch.Tensor) -> torch.Tensor:
        h = self.layers[i](blocks[i], h)
        if self.model == "gat":
            h = h.mean(1) if i + 1 == len(self.layers) else h.flatten(1)
        return h

    def infer(self, x: torch.Tensor, size: int) -> torch.Tensor:
        """Layer by layer over every node and every neighbour, as DGL's examples do."""
        everyone = self.gb.ItemSet(torch.arange(len(x), dtype=torch.int32), names="seeds")
        for i, layer in enumerate(self.layers):
            items, rows = self.gb.ItemSampler(everyone, size), torch.empty(0)
            for batch in self.gb.DataLoader(items.sample_neighbor(self.graph, [-1])):
                h = layer(batch.blocks[0], x.index_select(0, batch.input_nodes))
                rows = rows if len(rows) else torch.empty(len(x), h.size(1))
                first = int(batch.seeds[0])
                rows[first : first + len(h)] = h if i + 1 == len(self.layers) else h.relu_()
            x = rows
        return x


class PyG:
    def __init__(self, data: Data, widths: list[int], model: str) -> None:
        import pyg_lib
        import torch_geometric

        self.sample, self.version = pyg_lib.sampler.neighbor_sample, torch_geometric.__version__
        self.dtype = data["dtype"]
        self.indptr, self.indices = data.pop("indptr").long(), data.pop("indices").long()
        self.model, nn = model, torch_geometric.nn
        self.layers = torch.nn.ModuleList()
        for a, b in itertools.pairwise(widths):
            if model == "gat":
                last = len(self.layers) == len(widths) - 2
                width = b if last else b // HEADS
                layer = nn.GATConv(a, width, HEADS, concat=not last, add_self_loops=False)
            else:
                # GCNConv takes no block, and multiplies every source before it sums.
                layer = nn.SAGEConv(a, b, root_weight=model == "sage")
            self.layers.append(layer)

    def batches(self, seeds: torch.Tensor, fanout: list[int], size: int) -> Iterable[Batch]:
        for chunk in seeds[torch.randperm(len(seeds))].long().split(size):
            yield (
                chunk,
                self.sample(
                    self.indptr, self.indices, chunk, fanout[::-1], csc=True, return_edge_id=False
                ),
            )

    def ids(self, batch: Batch) -> tuple[torch.Tensor, torch.Tensor]:
        return batch[1][2], batch[0]

    def edges(self, batch: Batch) -> int:
        return len(batch[1][0])

    def prepare(self, batch: Batch) -> Blocks:
        src, dst, _, _, nodes, edges = batch[1]
        nodes, edges = list(itertools.accumulate(nodes)), list(itertools.accumulate(edges))
        if self.model == "gat":
            return [
                (torch.stack([src[: edges[hop]], dst[: edges[hop]]]), nodes[hop])
                for hop in reversed(range(len(edges)))
            ]
        rows = torch._convert_indices_from_coo_to_csr(dst, nodes[-2])
        return [
            torch.sparse_csr_tensor(
                rows[: nodes[hop] + 1],
                src[: edges[hop]],
                torch.ones(edges[hop], dtype=self.dtype),
                (nodes[hop], nodes[hop + 1]),
            )
            for hop in reversed(range(len(edges)))
        ]

    def layer(self, i: int, blocks: Blocks, h: torch.Tensor) -> torch.Tensor:
        if self.model == "gat":
            return self.layers[i]((h, h[: blocks[i][1]]), blocks[i][0])
        return self.layers[i]((h, h[: blocks[i].size(0)]), blocks[i])


def forward(
    peer: GraphBolt | PyG, batch: Batch, data: Data, dropout: float
) -> tuple[torch.Tensor, torch.Tensor]:
    inputs, seeds = peer.ids(batch)
    blocks, h = peer.prepare(batch), data["x"].index_select(0, inputs).to(data["dtype"])
    for i in range(len(peer.layers)):
        h = peer.layer(i, blocks, h)
        if i + 1 < len(peer.layers):
            h = F.dropout(F.relu(h), dropout, peer.layers.training)
    return h, data["y"][seeds.long()]


def keep_freed_memory() -> None:
    m_trim_threshold, m_mmap_max, libc = -1, -4, ctypes.CDLL(None)
    libc.mallopt(m_trim_threshold, -1)
    libc.mallopt(m_mmap_max, 0)


def time_batches(
    epoch: Callable[[], Iterable[Batch]], work: Callable[[Batch], Any], untimed: int, steps: int
) -> tuple[float, list[Any]]:
    """The milliseconds that a batch takes to sample and work on, and what the work returned."""
    stream = itertools.chain.from_iterable(epoch() for _ in itertools.count())
    for batch in itertools.islice(stream, untimed):
        work(batch)
    start = time.perf_counter()
    results = [work(batch) for batch in itertools.islice(stream, steps)]
    return 1e3 * (time.perf_counter() - start) / steps, results


def print_report(report: dict[str, Any]) -> None:
    report = report | {"peak_rss_mib": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024}
    print(json.dumps({k: round(v, 4) if isinstance(v, float) else v for k, v in report.items()}))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer", choices=["graphbolt", "pyg"])
    parser.add_argument("dataset", type=Path)
    parser.add_argument("--model", choices=["sage", "gcn", "gat"], default="sage")
    parser.add_argument("--fanout", type=int, nargs="+", default=[10, 10, 10])
    parser.add_argument("--batch-size", type=int, default=1024)
    parser.add_argument("--hidden", type=int, default=256)
    parser.add_argument("--lr", type=float, default=0.003)
    parser.add_argument("--weight-decay", type=float, default=0.0)
    parser.add_argument("--dropout", type=float, default=0.5)
    parser.add_argument("--precision", choices=["f32", "bf16"], default="f32")
    parser.add_argument("--steps", type=int, default=20, help="timed steps, after 3 untimed ones")
    parser.add_argument("--sample", action="store_true", help="time the sampler alone too")
    parser.add_argument("--epochs", type=int, help="train whole epochs and report test accuracy")
    parser.add_argument("--infer", action="store_true", help="time exact inference, in GraphBolt")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--stock-allocator", action="store_true")
    args = parser.parse_args()

    if not args.stock_allocator:
        keep_freed_memory()
    torch.manual_seed(args.seed)
    data = load(args.dataset)
    if args.precision == "bf16":
        data["x"] = data["x"].bfloat16()
    data["dtype"] = torch.bfloat16 if args.precision == "bf16" else torch.float32
    widths = [data["x"].size(1), *[args.hidden] * (len(args.fanout) - 1), data["classes"]]
    peer = (GraphBolt if args.peer == "graphbolt" else PyG)(data, widths, args.model)
    optimizer = torch.optim.Adam(peer.layers.parameters(), args.lr, weight_decay=args.weight_decay)
    report = {"peer": args.peer, "version": peer.version, "threads": torch.get_num_threads()}

    def batches(split: str) -> Iterable[Batch]:
        return peer.batches(data[split], args.fanout, args.batch_size)

    def step(batch: Batch) -> None:
        optimizer.zero_grad()
        with torch.autocast("cpu", torch.bfloat16, enabled=args.precision == "bf16"):
            loss = F.cross_entropy(*forward(peer, batch, data, args.dropout))
        loss.backward()
        optimizer.step()

    def accuracy(split: str) -> float:
        peer.layers.eval()
        results = (forward(peer, batch, data, 0.0) for batch in batches(split))
        with torch.no_grad():
            right = sum(int((h.argmax(1) == y).sum()) for h, y in results)
        peer.layers.train()
        return right / len(data[split])

    def timed(work: Callable[[Batch], Any]) -> tuple[float, list[Any]]:
        return time_batches(lambda: batches("train"), work, 3, args.steps)

    if args.infer and isinstance(peer, GraphBolt):
        start = time.perf_counter()
        with torch.no_grad():
            report["rows"] = len(peer.infer(data["x"], args.batch_size))
        report["seconds"] = time.perf_counter() - start
    elif args.epochs:
        scores = []
        for _ in range(args.epochs):
            for batch in batches("train"):
                step(batch)
            scores.append((accuracy("valid"), accuracy("test")))
        report["test_accuracy_at_best_valid"] = max(scores, key=lambda s: s[0])[1]
    else:
        if args.sample:
            sample_ms, sizes = timed(lambda batch: (peer.edges(batch), len(peer.ids(batch)[0])))
            report["edges_per_batch"], report["inputs_per_batch"] = np.mean(sizes, axis=0)
            report["sample_ms"] = sample_ms
        report["step_ms"] = timed(step)[0]
    print_report(report)


if __name__ == "__main__":
    main()
