"""Trains PyG's GraphSAGE on a dataset's folder: python pyg_sage.py DATASET, or with torchrun."""

import json
import os
import sys

import millrace
import torch
import torch.distributed as dist
from torch.nn.functional import cross_entropy
from torch_geometric.nn import GraphSAGE


def main(folder: str) -> None:
    device = torch.device("cpu")
    if torch.cuda.is_available():
        device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", "0")))
    train = millrace.NeighborLoader(
        folder, num_neighbors=[15, 10], batch_size=64, split="train", shuffle=True, device=device
    )
    test = millrace.NeighborLoader(
        folder, num_neighbors=[-1, -1], batch_size=256, split="test", device=device
    )
    model = GraphSAGE(train.num_features(), 64, 2, train.num_classes, dropout=0.5).to(device)
    if "RANK" in os.environ:
        dist.init_process_group("nccl" if device.type == "cuda" else "gloo")
        model = torch.nn.parallel.DistributedDataParallel(model)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)

    for _ in range(10):
        for batch in train:
            optimizer.zero_grad()
            out = model(batch.x, batch.edge_index)[: batch.batch_size]
            cross_entropy(out, batch.y[: batch.batch_size]).backward()
            optimizer.step()

    model.eval()
    counts = torch.zeros(2, dtype=torch.long, device=device)
    with torch.no_grad():
        for batch in test:
            right = model(batch.x, batch.edge_index).argmax(1) == batch.y
            counts[0] += right[: batch.batch_size].sum()
            counts[1] += batch.batch_size
    if dist.is_initialized():  # Each rank has tested its share.
        dist.all_reduce(counts)
        dist.destroy_process_group()
    if os.environ.get("RANK", "0") == "0":
        print(json.dumps({"accuracy": float(counts[0] / counts[1]), "tested": int(counts[1])}))


if __name__ == "__main__":
    main(sys.argv[1])
