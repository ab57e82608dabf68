"""A batch as PyG's Data or HeteroData."""

from collections.abc import Mapping
from typing import Any

from millrace.arrays import Data
from millrace.loading.blocks import EDGE_FIELDS
from millrace.loading.schema import EdgeType


def make_bidirectional(
    stores: Mapping[Any, dict[str, Data]], turned: Mapping[EdgeType, EdgeType]
) -> None:
    """Each edge type also gets the edges of the one that `turned` names, turned round."""
    import torch
    from torch_geometric.utils import coalesce

    sampled = {key: dict(fields) for key, fields in stores.items()}
    for key, other in turned.items():
        own, back = sampled[key], sampled[other]
        edges = torch.cat([own["edge_index"], back["edge_index"].flip(0)], 1)
        places = torch.arange(edges.size(1), device=edges.device)
        edges, places = coalesce(edges, places, reduce="min", sort_by_row=False)
        stores[key]["edge_index"] = edges
        for name in own.keys() & EDGE_FIELDS:
            stores[key][name] = torch.cat([own[name], back[name]])[places]


def pyg_batch(stores: Mapping[Any, dict[str, Data]], typed: bool, has_hops: bool) -> Data:
    """`stores` has the fields of each node type and edge type."""
    import torch_geometric.data

    batch = torch_geometric.data.HeteroData() if typed else torch_geometric.data.Data()
    for key, fields in stores.items():
        store = batch[key] if typed else batch
        if "n_id" in fields and "x" not in fields:
            store.num_nodes = len(fields["n_id"])
        for name, value in fields.items():
            if has_hops or not name.startswith("num_sampled_"):
                store[name] = value
    return batch
