"""The peers of recommend.py, each in an environment of its own. It prints one JSON object.

recommend_peer.py pyg EDGES OUT.npy SECONDS
recommend_peer.py faiss USERS.npy ITEMS.npy EDGES
"""

import json
import sys
import time

import numpy as np

K = 20


def pyg(edges_file: str, out: str, seconds: str) -> dict[str, float]:
    """As PyG's own example, but for what makes it faster: a higher rate, and one normalisation."""
    import torch
    from torch_geometric.nn import LightGCN
    from torch_geometric.nn.conv.gcn_conv import gcn_norm
    from torch_geometric.utils import to_torch_csr_tensor

    torch.manual_seed(0)
    pairs = torch.from_numpy(np.loadtxt(edges_file, np.int64, delimiter=",", skiprows=1)).T
    users, items = (int(ids.max()) + 1 for ids in pairs)
    links = torch.stack([pairs[0], pairs[1] + users])
    index, weights = gcn_norm(torch.cat([links, links.flip(0)], 1), add_self_loops=False)
    graph = to_torch_csr_tensor(index, weights, users + items)
    model = LightGCN(users + items, embedding_dim=64, num_layers=2, normalize=False)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    steps, started = 0, time.perf_counter()
    while time.perf_counter() - started < float(seconds):
        true = links[:, torch.randint(links.size(1), (32_768,))]
        false = torch.stack([true[0], users + torch.randint(items, (true.size(1),))])
        scored = torch.cat([true, false], 1)
        optimizer.zero_grad()
        scores = model(graph, scored).chunk(2)
        model.recommendation_loss(*scores, node_id=scored.unique()).backward()
        optimizer.step()
        steps += 1
    elapsed = time.perf_counter() - started

    rows, best = model.get_embedding(graph).detach(), []
    for first in range(0, users, 2048):
        products = rows[first : min(users, first + 2048)] @ rows[users:].T
        known = pairs[:, (pairs[0] >= first) & (pairs[0] < first + 2048)]
        products[known[0] - first, known[1]] = -torch.inf
        best.append(products.topk(K).indices)
    np.save(out, torch.cat(best).numpy())
    return {"seconds": elapsed, "steps": steps}


def faiss(users_file: str, items_file: str, edges_file: str) -> dict[str, float]:
    """Times the searches alone. Users with like numbers of known items are searched together."""
    from faiss import IndexFlatIP

    users, items = np.load(users_file), np.load(items_file)
    known = np.bincount(np.loadtxt(edges_file, np.int64, delimiter=",", skiprows=1)[:, 0])
    index = IndexFlatIP(items.shape[1])
    index.add(items)
    started = time.perf_counter()
    index.search(users, K)
    between = time.perf_counter()
    for group in np.array_split(np.argsort(known), 8):
        index.search(users[group], K + int(known[group].max()))
    return {"plain": between - started, "filtered": time.perf_counter() - between}


if __name__ == "__main__":
    print(json.dumps({"pyg": pyg, "faiss": faiss}[sys.argv[1]](*sys.argv[2:])))
