"""One PyG script, with PyG's loader or with Millrace's. It prints one line of JSON.

PyG gets its leanest documented input: an `edge_index` that is sorted by destination, so that its
sampler makes no copy. Both get `--keep-memory`, which tells malloc to keep what is freed.
"""

import argparse
import itertools
import json
import sys
import time
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch_geometric.loader
from peer import keep_freed_memory
from torch.nn.functional import cross_entropy
from torch_geometric.data import Data, HeteroData
from torch_geometric.nn import GraphSAGE, to_hetero

warnings.filterwarnings("ignore")


def plain_data(folder: Path) -> Data:
    def read(name: str, dtype: type) -> np.ndarray[Any, Any]:
        return np.fromfile(folder / f"{name}.bin", dtype)

    degrees = np.diff(read("indptr", np.uint32))
    edges = np.empty((2, int(degrees.sum())), np.int64)
    edges[0] = read("indices", np.uint32)
    edges[1] = np.repeat(np.arange(len(degrees), dtype=np.uint32), degrees)
    x = read("feat", np.float32).reshape(len(degrees), -1)
    data = Data(
        torch.from_numpy(x), torch.from_numpy(edges), y=torch.from_numpy(read("label", int))
    )
    for name in ("train", "test"):
        data[f"{name}_mask"] = torch.zeros(len(x), dtype=torch.bool)
        data[f"{name}_mask"][read(f"{name}_set", np.uint32).astype(int)] = True
    return data


def typed_data(folder: Path) -> HeteroData:
    """The whole of a typed dataset, as one batch of Millrace's has it."""
    import millrace

    data, (types, edge_types) = (
        HeteroData(),
        millrace.NeighborLoader(folder, [1], split="train").metadata(),
    )
    for name in types:
        (whole,) = millrace.NeighborLoader(folder, [-1], name, batch_size=10_000_000)
        count = data[name].num_nodes = whole[name].batch_size
        for field in {"x", "y", "train_mask", "test_mask"} & set(whole[name].keys()):
            data[name][field] = whole[name][field][:count].clone()
        for key in (key for key in edge_types if key[2] == name):
            sources, targets = whole[key].edge_index
            data[key].edge_index = torch.stack([whole[key[0]].n_id[sources], targets])
    return data


def loaders(args: argparse.Namespace) -> list[Any]:
    """For training and for the test. This is all that differs."""
    options = {"num_neighbors": args.num_neighbors, "batch_size": args.batch_size}
    splits: list[Any] = ["train", "test"] if args.measure == "accuracy" else ["train"]
    if args.loader != "pyg":
        import millrace

        form: Any = "torch" if args.loader == "blocks" else "pyg"
        options |= {"seed": args.seed, "format": form}
        return [
            millrace.NeighborLoader(args.dataset, split=s, shuffle=True, **options) for s in splits
        ]
    data = typed_data(args.dataset) if args.type else plain_data(args.dataset)
    masks = [data[args.type][f"{s}_mask"] if args.type else data[f"{s}_mask"] for s in splits]
    seeds = [(args.type, mask) if args.type else mask for mask in masks]
    options |= {"is_sorted": True, "num_workers": args.workers, "shuffle": True}
    return [
        torch_geometric.loader.NeighborLoader(data, input_nodes=each, **options) for each in seeds
    ]


class Script:
    def __init__(self, args: argparse.Namespace, loader: Any) -> None:  # noqa: ANN401
        self.type = args.type
        self.model = GraphSAGE(-1, args.hidden, len(args.num_neighbors), args.classes, dropout=0.5)
        if self.type:
            self.model = to_hetero(self.model, next(iter(loader)).metadata())
        self.forward(next(iter(loader)))  # It gives the lazy layers their sizes.
        self.optimizer = torch.optim.Adam(self.model.parameters(), 0.01, weight_decay=5e-4)

    def forward(self, batch: Data) -> tuple[torch.Tensor, torch.Tensor]:
        if self.type:
            x = {
                name: each.get("x", torch.ones(each.num_nodes, 1))
                for name, each in batch.node_items()
            }
            out, seeds = self.model(x, batch.edge_index_dict)[self.type], batch[self.type]
        else:
            hops = {"num_sampled_nodes_per_hop": batch.num_sampled_nodes}
            hops["num_sampled_edges_per_hop"] = batch.num_sampled_edges
            out, seeds = self.model(batch.x, batch.edge_index, **hops), batch
        return out[: seeds.batch_size], seeds.y[: seeds.batch_size]

    def step(self, batch: Data) -> None:
        self.optimizer.zero_grad()
        cross_entropy(*self.forward(batch)).backward()
        self.optimizer.step()


def accuracy(args: argparse.Namespace) -> float:
    torch.manual_seed(args.seed)
    train, test = loaders(args)
    script = Script(args, train)
    for _ in range(args.epochs):
        for batch in train:
            script.step(batch)
    script.model.eval()
    with torch.no_grad():
        right = [out.argmax(1) == y for out, y in map(script.forward, test)]
    return float(torch.cat(right).float().mean())


def time_batches(args: argparse.Namespace) -> dict[str, float]:
    """Workers prefetch, so the clock starts once the first batches have used that up."""
    (loader,) = loaders(args)
    if args.keep_memory:  # Only now, or the peer would keep what its loading has freed.
        keep_freed_memory()
    script = Script(args, loader) if args.measure == "step" else None
    warm_up, started, rows = 2 if script else 5, 0.0, 0
    for number, batch in enumerate(itertools.islice(loader, warm_up + args.batches), 1):
        if script:
            script.step(batch)
        if number == warm_up:
            print("running", file=sys.stderr, flush=True)
            started = time.perf_counter()
        rows, seconds = rows + len(batch.x), time.perf_counter() - started
    return {"ms": 1000 * seconds / args.batches, "rows": rows / (warm_up + args.batches)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("loader", choices=["pyg", "millrace", "blocks"])
    parser.add_argument("dataset", type=Path)
    parser.add_argument("measure", choices=["batches", "step", "accuracy"])
    parser.add_argument("--num-neighbors", type=int, nargs="+", default=[10, 10, 10])
    parser.add_argument("--type", help="of the labelled nodes, in a typed dataset")
    parser.add_argument("--keep-memory", action="store_true")
    parser.add_argument("--seeds", type=int, default=10)
    numbers = {"batch-size": 1024, "batches": 30, "hidden": 256, "classes": 47, "epochs": 20}
    for name, default in (numbers | {"workers": 0, "seed": 0}).items():
        parser.add_argument(f"--{name}", type=int, default=default)
    args = parser.parse_args()
    if args.measure != "accuracy":
        print(json.dumps(time_batches(args)))
        return
    runs = (argparse.Namespace(**vars(args) | {"seed": seed}) for seed in range(args.seeds))
    print(json.dumps({"accuracies": [accuracy(each) for each in runs]}))


if __name__ == "__main__":
    main()
