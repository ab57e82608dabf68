"""The loaders against PyG's own, which with all neighbours must give the same batches."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import millrace
import pytest
import torch
from history import DAY, START, import_shop, shop_tables
from torch_geometric import loader as pyg
from torch_geometric.data import Data, HeteroData
from torch_geometric.sampler import NegativeSampling
from torch_geometric.transforms import ToUndirected
from torch_geometric.utils import coalesce, subgraph

WRITES, BOUGHT = ("author", "to", "paper"), ("users", "bought", "items")
NODE_FIELDS = ("x", "y", "time", "train_mask", "val_mask", "test_mask")
EDGE_FIELDS = ("edge_attr", "edge_weight", "edge_time")


def random_edges(sources, targets, count):
    return coalesce(torch.stack([torch.randint(size, (count,)) for size in (sources, targets)]))


def plain():
    torch.manual_seed(0)
    side, edges = torch.arange(200) % 3, random_edges(180, 180, 500)
    masks = {"train_mask": side == 0, "val_mask": side == 1, "test_mask": side == 2}
    weights = torch.rand(edges.size(1))
    data = Data(
        torch.randn(200, 9), edges, y=torch.randint(4, (200,)), edge_weight=weights, **masks
    )
    return data, millrace.write_pyg("graph", data)


def typed():
    torch.manual_seed(0)
    data, side = HeteroData(), torch.arange(80) % 3
    data["author"].num_nodes = 50
    data["paper"].x, data["paper"].y = torch.randn(80, 4), torch.randint(3, (80,))
    for k, mask in enumerate(NODE_FIELDS[3:]):
        data["paper"][mask] = side == k
    data["venue"].x = torch.randn(5, 2)
    data[WRITES].edge_index = random_edges(50, 80, 120)
    data[WRITES].edge_attr = torch.randn(data[WRITES].num_edges, 3)
    data["paper", "cites", "paper"].edge_index = random_edges(80, 80, 90)
    data["paper", "to", "venue"].edge_index = random_edges(80, 5, 20)
    data = ToUndirected()(data)
    return data, millrace.write_pyg("graph", data)


def timed():
    users, items, orders = shop_tables()
    orders = orders.drop_duplicates(["user", "time"]).drop_duplicates(["item", "time"])
    data = HeteroData()
    data["users"].num_nodes, data["items"].num_nodes = 40, 30
    data[BOUGHT].edge_index = torch.tensor(orders[["user", "item"]].to_numpy().T)
    data[BOUGHT].edge_time = torch.tensor(orders.time.to_numpy("datetime64[us]").astype(int))
    folder = import_shop(users[["id"]], items[["id"]], orders[["user", "item", "time"]])
    return ToUndirected()(data), folder


def rows_of(store, names):
    columns = [store[name].tolist() for name in names if name in store]
    return [repr(row) for row in zip(*columns, strict=True)] if columns else None


def by_hop(rows, counts):
    return [sorted(rows[sum(counts[:k]) : sum(counts[: k + 1])]) for k in range(len(counts))]


def canonical(batch):
    """All of a batch, but for the order within each hop."""
    stores = dict(batch.node_items() + batch.edge_items()) if isinstance(batch, HeteroData) else {}
    found = {}
    for key, store in (stores or {None: batch}).items():
        if "n_id" in store:
            rows = rows_of(store, ("n_id", "batch", *NODE_FIELDS))
            counts = store.num_sampled_nodes if "num_sampled_nodes" in store else [len(rows)]
            found[key, "nodes"] = by_hop(rows, counts), store.num_nodes
            found[key, "seeds"] = rows[: counts[0]] if len(counts) > 1 else None
        if "edge_index" in store:
            ends = [rows_of(stores[key[k]] if key else batch, ("n_id", "batch")) for k in (0, 2)]
            values = rows_of(store, EDGE_FIELDS) or [""] * store.edge_index.size(1)
            pairs = zip(store.edge_index.T.tolist(), values, strict=True)
            rows = [ends[0][source] + ends[1][target] + value for (source, target), value in pairs]
            counts = store.num_sampled_edges if "num_sampled_edges" in store else [len(rows)]
            found[key, "edges"] = by_hop(rows, counts)
        for name, value in store.items():
            own = name in ("input_id", "seed_time") or name.startswith("edge_label")
            if name != "e_id" and torch.is_tensor(value):
                found[key, name] = value.dtype, value.shape, value.tolist() if own else None
            elif name == "batch_size":
                found[key, name] = value
    return found


def assert_same(kind, data, folder, *arguments, **options):
    theirs = getattr(pyg, kind)(data, *arguments, batch_size=16, **options)
    ours = getattr(millrace, kind)(folder, *arguments, batch_size=16, **options)
    assert len(ours) == len(theirs) > 1
    for own, other in zip(ours, theirs, strict=True):
        assert type(own) is type(other)
        assert own.validate()
        assert canonical(own) == canonical(other)


@pytest.mark.parametrize(
    "options", [{}, {"disjoint": True}, {"drop_last": True}, {"subgraph_type": "bidirectional"}]
)
def test_nodes_of_a_plain_graph(options):
    data, folder = plain()
    if "subgraph_type" in options:  # Of an edge and its reverse, PyG keeps either's weight.
        del data.edge_weight
        folder = millrace.write_pyg("unweighted", data)
    for seeds in (None, data.val_mask, torch.randperm(200)[:50]):
        assert_same("NeighborLoader", data, folder, [-1, -1, -1], seeds, **options)


@pytest.mark.parametrize("disjoint", [False, True])
def test_nodes_of_a_typed_graph(disjoint):
    data, folder = typed()
    some = {key: [-1, 0] if key == WRITES else [-1, -1] for key in data.edge_types}
    for fanout, seeds in [([-1, -1], "author"), (some, ("paper", data["paper"].train_mask))]:
        assert_same("NeighborLoader", data, folder, fanout, seeds, disjoint=disjoint)
    batch = next(iter(millrace.NeighborLoader(folder, [3], split="train", batch_size=9)))
    assert torch.equal(batch[WRITES].edge_attr, data[WRITES].edge_attr[batch[WRITES].e_id])


@pytest.mark.parametrize(("fanout", "strategy"), [([-1, -1], "uniform"), ([3, 2], "last")])
def test_nodes_and_links_at_given_times(fanout, strategy):
    data, folder = timed()
    options = {"time_attr": "edge_time", "temporal_strategy": strategy}
    times = int(START.astype(int)) + int(DAY.astype(int)) * torch.arange(40)
    assert_same("NeighborLoader", data, folder, fanout, "users", times, **options)
    links, times = data[BOUGHT].edge_index[:, 100:140], data[BOUGHT].edge_time[100:140] - 1
    assert_same("LinkNeighborLoader", data, folder, fanout, (BOUGHT, links), None, times, **options)


@pytest.mark.parametrize("disjoint", [False, True])
def test_links(disjoint):
    data, folder = plain()
    links, labels = data.edge_index[:, :40], torch.rand(40)
    assert_same("LinkNeighborLoader", data, folder, [-1, -1], links, labels, disjoint=disjoint)
    Path("graph").rename("plain")
    data, folder = typed()
    for key in (WRITES, ("paper", "cites", "paper")):
        links = key, data[key].edge_index
        assert_same("LinkNeighborLoader", data, folder, [-1, -1], links, disjoint=disjoint)


@pytest.mark.parametrize(
    ("negatives", "labels"),
    [
        (NegativeSampling("binary", 1.5), None),
        ({"mode": "binary"}, torch.arange(40) % 3),
        ("triplet", None),
        (NegativeSampling("triplet", 3), None),
    ],
)
def test_false_pairs_have_pygs_form(negatives, labels):
    data, folder = plain()
    arguments = [1], data.edge_index[:, :40], labels
    own, other = (
        next(
            iter(
                module.LinkNeighborLoader(source, *arguments, neg_sampling=negatives, batch_size=9)
            )
        )
        for module, source in ((millrace, folder), (pyg, data))
    )
    assert set(own.keys()) == set(other.keys()) - {"e_id"}
    for name in {"src_index", "dst_pos_index", "edge_label_index"} & set(own.keys()):
        assert torch.equal(own.n_id[own[name]][..., :9], other.n_id[other[name]][..., :9])
    for name in {"edge_label_index", "dst_neg_index"} & set(own.keys()):
        assert own[name].shape == other[name].shape
    if "edge_label" in other:
        torch.testing.assert_close(own.edge_label, other.edge_label)


def test_an_induced_subgraph_has_every_edge_between_its_nodes():
    data, folder = plain()
    for batch in millrace.NeighborLoader(folder, [2, 1], batch_size=50, subgraph_type="induced"):
        edges, weights = subgraph(batch.n_id, data.edge_index, data.edge_weight, num_nodes=200)
        own = coalesce(batch.n_id[batch.edge_index], batch.edge_weight)
        assert torch.equal(own[0], edges)
        assert torch.equal(own[1], weights)


def test_one_type_with_features_of_edges_is_a_data():
    data, _ = plain()
    data.edge_attr = torch.randn(data.num_edges, 2)
    with pytest.warns(UserWarning, match="to_heterogeneous"):
        millrace.write_pyg("without", data)
    folder = millrace.write_pyg("with", data.to_heterogeneous())
    assert_same("NeighborLoader", data, folder, [-1, -1])


@pytest.mark.parametrize("device", ["meta", "cuda"])
def test_batches_arrive_on_the_device(device):
    _, folder = plain()
    if device == "cuda" and not torch.cuda.is_available():
        with pytest.raises(ValueError, match="no GPU"):
            millrace.NeighborLoader(folder, [3], device=device)
        pytest.skip("there is no GPU")
    here, there = (
        millrace.NeighborLoader(folder, [3], batch_size=30, device=each) for each in ("cpu", device)
    )
    for expected, batch in zip(here, there, strict=True):
        assert batch.x.device.type == batch.edge_index.device.type == device
        assert (batch.x.shape, batch.batch_size) == (expected.x.shape, expected.batch_size)
        assert device == "meta" or canonical(batch) == canonical(expected)


def test_the_example_learns_under_torchrun():
    torch.manual_seed(0)
    y = torch.randint(3, (900,))
    edges = random_edges(900, 900, 20_000)
    x = torch.randn(900, 3) + torch.eye(3)[y]
    millrace.write_dataset("graph", edges[:, y[edges[0]] == y[edges[1]]], x, y, undirected=True)
    script = Path(__file__).parents[2] / "examples/pyg_sage.py"
    command = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    command += ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    env = os.environ | {"GLOO_SOCKET_IFNAME": "lo"}
    done = subprocess.run([*command, script, "graph"], capture_output=True, text=True, env=env)
    assert done.returncode == 0, done.stderr
    result = json.loads(done.stdout)
    assert result["tested"] == Path("graph/test_set.bin").stat().st_size // 4
    assert result["accuracy"] > 0.9


def test_the_guide_to_a_model_of_ones_own_learns_the_tutorials_tables():
    docs = Path(__file__).parents[2] / "docs"
    tables = re.search(r"```sh\n(.*?)```", (docs / "tutorial.md").read_text(), re.S)[1]
    subprocess.run(["bash", "-c", tables], check=True)
    script = "".join(re.findall(r"```python\n(.*?)```", (docs / "own-model.md").read_text(), re.S))
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert min(map(float, done.stdout.splitlines()[-1].split())) > 0.8
