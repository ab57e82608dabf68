"""PyG scores new nodes in its own process, with a model of Millrace's. It prints one line of JSON.

A new node reads all its neighbours, and each further hop draws 10, as in training.
"""

import argparse
import json
import statistics
import time
from pathlib import Path
from typing import Any

import torch
from loader_peer import plain_data
from peer import keep_freed_memory
from safetensors.torch import load_file
from torch_geometric.nn import GraphSAGE
from torch_geometric.sampler import NeighborSampler, NodeSamplerInput


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("dataset", "model", "requests"):
        parser.add_argument(name, type=Path)
    args = parser.parse_args()
    data, model = plain_data(args.dataset), GraphSAGE(100, 256, 3, 47).eval()
    model.load_state_dict(load_file(args.model))
    nodes = [json.loads(line)["nodes"][0] for line in args.requests.read_text().splitlines()]

    def score(node: dict[str, Any], sampler: NeighborSampler) -> torch.Tensor:
        count = len(node["neighbors"])
        found = sampler.sample_from_nodes(NodeSamplerInput(None, torch.tensor(node["neighbors"])))
        x = torch.cat([torch.tensor([node["features"]]), data.x.index_select(0, found.node)])
        own = torch.stack([torch.arange(1, count + 1), torch.zeros(count, dtype=torch.long)])
        out: torch.Tensor = model(
            x,
            torch.cat([own, torch.stack([found.row, found.col]) + 1], 1),
            num_sampled_nodes_per_hop=[1, *found.num_sampled_nodes],
            num_sampled_edges_per_hop=[count, *found.num_sampled_edges],
        )
        return out[0]

    exact = score(nodes[0], NeighborSampler(data, [-1, -1], is_sorted=True)).tolist()
    sampler, medians = NeighborSampler(data, [10, 10], is_sorted=True), []
    keep_freed_memory()
    for threads in (1, 2):
        torch.set_num_threads(threads)
        times = []
        for node in nodes:
            started = time.perf_counter()
            score(node, sampler).softmax(0).tolist()
            times.append(1000 * (time.perf_counter() - started))
        medians.append(statistics.median(times))
    print(json.dumps({"median_ms": min(medians), "exact": exact}))


if __name__ == "__main__":
    with torch.inference_mode():
        main()
