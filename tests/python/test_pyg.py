"""PyG's own classes, as an independent check of the models and of typed datasets."""

import json
import subprocess
from pathlib import Path

import millrace
import numpy as np
import pytest
import torch
from safetensors import safe_open
from safetensors.torch import load_file
from torch_geometric import nn
from torch_geometric.data import Data, HeteroData
from torch_geometric.transforms import ToUndirected

PROGRAM = Path(__file__).resolve().parents[2] / "build" / "bin" / "millrace"
LAYER_NORM = {"norm": "layer_norm", "norm_kwargs": {"mode": "node"}}


def random_graph():
    """It is directed, with self-loops, parallel edges and isolated nodes."""
    torch.manual_seed(0)
    x, tested = torch.randn(200, 9), torch.arange(200) % 2 == 0
    edges = torch.cat([torch.randint(180, (2, 900)), torch.tensor([[3, 3, 4, 4], [3, 3, 5, 5]])], 1)
    return Data(x, edges, y=x[:, :4].argmax(1), train_mask=~tested, test_mask=tested)


def train(data, flags):
    command = [PROGRAM, "train", millrace.write_pyg("graph", data), *flags.split(), "--json"]
    command += ["--fanout=3,3,3", "--hidden=16", "--lr=0.03"]
    return json.loads(subprocess.run(command, check=True, capture_output=True, env={}).stdout)


def load(path, kind, options):
    """By the documented steps."""
    about = safe_open(path, "pt").metadata()
    sizes = ("in_channels", "hidden_channels", "num_layers", "out_channels")
    model = kind(**{name: int(about[name]) for name in sizes}, **options).eval()
    model.load_state_dict(load_file(path))
    return model


@pytest.mark.parametrize(
    ("flags", "kind", "options"),
    [
        ("--model sage", nn.GraphSAGE, {}),
        ("--aggregation max --layer-norm", nn.GraphSAGE, {"aggr": "max", **LAYER_NORM}),
        ("--aggregation sum --sample-type labor", nn.GraphSAGE, {"aggr": "sum"}),
        ("--model gcn --layer-norm --input-dropout 0.2", nn.GCN, LAYER_NORM),
        ("--model gat --heads 2", nn.GAT, {"heads": 2}),
        ("--model gin", nn.GIN, {"jk": "last"}),
        ("--model gin --layer-norm", nn.GIN, {"jk": "last", **LAYER_NORM}),
    ],
)
def test_a_model_loads_into_pyg_and_gives_there_what_predict_writes(flags, kind, options):
    data = random_graph()
    result = train(data, f"{flags} --eval-fanout=-1 --epochs=20")
    outputs = load(result["model"], kind, options)(data.x, data.edge_index).detach()
    loss = torch.nn.functional.cross_entropy(outputs[data.test_mask], data.y[data.test_mask])
    assert loss.item() == pytest.approx(result["test_measures"]["loss"], abs=1e-5)
    command = [PROGRAM, "predict", result["model"], "--output=raw", "--out=raw.npy"]
    subprocess.run(command, check=True, capture_output=True, env={})
    np.testing.assert_allclose(np.load("raw.npy"), outputs, rtol=0, atol=1e-4)


@pytest.mark.parametrize(
    ("flags", "kind", "options", "cause"),
    [
        ("--residual", nn.GraphSAGE, {}, "needs_residual_connections"),
        ("--model gcn --residual", nn.GCN, {}, "needs_residual_connections"),
        ("--sample-type weighted_replace", nn.GraphSAGE, {}, "needs_weighted_sampling"),
        ("--model gat --sample-type weighted", nn.GAT, {"heads": 4}, "needs_weighted_sampling"),
        ("--model sage --sample-type random_walk", nn.GraphSAGE, {}, "needs_random_walks"),
        ("--model pinsage --sample-type uniform", nn.GraphSAGE, {}, "Q.weight"),
        ("--layer-norm", nn.GraphSAGE, {}, "norms.0.weight"),
    ],
)
def test_a_model_that_pygs_class_cannot_compute_does_not_load(flags, kind, options, cause):
    data = random_graph()
    if "weighted" in flags:
        data.edge_weight = torch.rand(data.num_edges)
    with pytest.raises(RuntimeError, match=f"Unexpected key.*{cause}"):
        load(train(data, f"{flags} --epochs=1")["model"], kind, options)


@pytest.mark.parametrize(
    ("flags", "kind", "options"),
    [
        ("--model sage", nn.GraphSAGE, {}),
        ("--aggregation max --layer-norm", nn.GraphSAGE, {"aggr": "max", **LAYER_NORM}),
        ("--model gat --heads 2", nn.GAT, {"heads": 2, "add_self_loops": False, "residual": True}),
    ],
)
def test_a_typed_model_loads_into_to_hetero_and_gives_there_what_predict_writes(
    flags, kind, options
):
    torch.manual_seed(0)
    data = HeteroData()
    for name, count, width in [("paper", 120, 9), ("author", 70, 5), ("venue", 6, 3)]:
        data[name].x = torch.randn(count, width)
    data["paper"].y = data["paper"].x[:, :4].argmax(1)
    for key in [
        ("author", "writes", "paper"),
        ("paper", "cites", "paper"),
        ("paper", "in", "venue"),
    ]:
        ends = [torch.randint(data[end].num_nodes - 2, (300,)) for end in key[::2]]
        data[key].edge_index = torch.stack(ends)
    data = ToUndirected(merge=False)(data)
    result = train(data, f"{flags} --eval-fanout=-1 --epochs=20")

    about = safe_open(result["model"], "pt").metadata()
    sizes = {name: int(about[name]) for name in ("hidden_channels", "num_layers", "out_channels")}
    model = nn.to_hetero(kind((-1, -1), **sizes, **options), data.metadata()).eval()
    unused = model.load_state_dict(load_file(result["model"]), strict=False)
    assert not unused.unexpected_keys
    outputs = model(data.x_dict, data.edge_index_dict)["paper"].detach()
    command = [PROGRAM, "predict", result["model"], "--output=raw", "--out=raw.npy"]
    subprocess.run(command, check=True, capture_output=True, env={})
    np.testing.assert_allclose(np.load("raw.npy"), outputs, rtol=0, atol=1e-4)


RATES, KNOWS = ("user", "rates", "movie"), ("user", "knows", "user")


def films():
    """Its ratings have parallel edges, and its users no features."""
    torch.manual_seed(0)
    data = HeteroData()
    data["user"].num_nodes = 12
    data["movie"].x = torch.randn(7, 3).half()
    data[RATES].edge_index = torch.stack([torch.randint(12, (60,)), torch.randint(7, (60,))])
    return data


def array(folder, name, dtype="u4"):
    return np.fromfile(folder / f"{name}.bin", dtype)


def meta(folder):
    return dict(line.split() for line in (folder / "meta.txt").read_text().splitlines())


def manifest(folder):
    return json.loads((folder / "manifest.json").read_text())


def reverses(folder):
    return [(each["name"], each.get("reverse_of")) for each in manifest(folder)["relations"]]


def stored_edges(folder):
    degrees = np.diff(array(folder, "indptr"))
    return np.stack([array(folder, "indices"), np.arange(len(degrees)).repeat(degrees)])


def files(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*.*")}


def test_a_typed_dataset_has_its_types_features_and_targets():
    data = films()
    data["user"].y, data["user"].train_mask = torch.arange(12) % 3, torch.arange(12) < 8
    data["user"].test_mask = ~data["user"].train_mask
    data["movie"].y = torch.rand(7, 2)
    options = {"task": {"movie": "regression"}, "class_names": {"user": ["a", "b", "c"]}}
    out = millrace.write_pyg("out", data, **options)
    assert manifest(out) == {
        "format": "millrace-dataset",
        "format_version": 3,
        "requires": ["types"],
        "node_types": [{"name": "user"}, {"name": "movie"}],
        "relations": [
            {"name": "rates", "source": "user", "target": "movie"},
            {"name": "rev_rates", "source": "movie", "target": "user", "reverse_of": "rates"},
        ],
        "targets": [{"name": "user", "for": "user"}, {"name": "movie", "for": "movie"}],
    }
    assert meta(out) == {"NUM_NODE": "19", "NUM_EDGE": "120"}
    assert meta(out / "nodes/0") == {"NUM_NODE": "12", "FEAT_DIM": "0"}
    assert meta(out / "nodes/1") == {"NUM_NODE": "7", "FEAT_DIM": "3", "FEAT_DATA_TYPE": "F16"}
    assert meta(out / "relations/0") == {"NUM_NODE": "7", "NUM_EDGE": "60"}
    assert array(out / "nodes/1", "feat", "f2").tolist() == data["movie"].x.flatten().tolist()
    assert array(out / "targets/0", "label", "i8").tolist() == data["user"].y.tolist()
    assert array(out / "targets/0", "test_set").tolist() == [8, 9, 10, 11]
    assert manifest(out / "targets/0")["class_names"] == ["a", "b", "c"]
    assert array(out / "targets/1", "targets", "f4").tolist() == data["movie"].y.flatten().tolist()
    assert manifest(out / "targets/1")["task"] == "regression"
    assert not (out / "edges").exists()


def test_an_edge_finds_its_features_weight_and_label_from_either_end():
    data = films()
    rates = data[RATES]
    rates.edge_attr, rates.edge_weight = torch.randn(60, 2), torch.rand(60)
    rates.edge_label = torch.arange(60) % 2
    out = millrace.write_pyg("out", data)
    ends = np.stack([array(out / "edges/0", name) for name in ("edge_sources", "edge_targets")])
    np.testing.assert_array_equal(ends, rates.edge_index)
    np.testing.assert_array_equal(array(out / "edges/0", "feat", "f4"), rates.edge_attr.flatten())
    np.testing.assert_array_equal(array(out / "targets/0", "label", "i8"), rates.edge_label)
    assert manifest(out)["targets"] == [{"name": "rates", "for": "rates"}]
    assert [each.get("has_table") for each in manifest(out)["relations"]] == [True, None]
    for folder, expected in ((out / "relations/0", ends), (out / "relations/1", ends[::-1])):
        rows, edges = array(folder, "edge_rows"), stored_edges(folder)
        assert sorted(rows) == list(range(60))
        assert np.lexsort(edges).tolist() == list(range(60))
        np.testing.assert_array_equal(edges, expected[:, rows])
        weights = array(folder, "edge_weight", "f4")
        np.testing.assert_array_equal(weights, rates.edge_weight.numpy()[rows])


def test_the_reverse_that_to_undirected_adds_changes_no_byte_in_any_order():
    data = films()
    data[RATES].update({"edge_attr": torch.randn(60), "y": torch.arange(60) % 3})
    data[RATES].train_mask = torch.arange(60) < 40
    data[RATES].edge_attr[5] = torch.nan
    both, order = ToUndirected()(data.clone()), torch.randperm(60)
    reverse = both["movie", "rev_rates", "user"]
    assert "y" in reverse
    reverse.update({name: values[..., order] for name, values in reverse.items()})
    assert files(millrace.write_pyg("both", both)) == files(millrace.write_pyg("one", data))


def test_relations_of_one_middle_name_are_named_whole_and_paired_by_their_edges():
    data = films()
    edges = data[RATES].edge_index
    del data[RATES]
    data["movie", "to", "user"].update(
        {"edge_index": edges.flip(0, 1), "edge_attr": torch.rand(60)}
    )
    data["user", "movie", "movie"].edge_index = edges[:, 1:]
    data["user", "to", "movie"].update({"edge_index": edges, "y": torch.arange(60) % 2})
    out = millrace.write_pyg("out", data)
    assert reverses(out) == [
        ("user__movie__movie", None),
        ("rev_user__movie__movie", "user__movie__movie"),
        ("user__to__movie", None),
        ("movie__to__user", "user__to__movie"),
    ]
    given = zip(
        *edges.tolist(), data["movie", "to", "user"].edge_attr.flip(0).tolist(), strict=True
    )
    stored = zip(*edges.tolist(), array(out / "edges/2", "feat", "f4").tolist(), strict=True)
    assert sorted(stored) == sorted(given)


def test_a_symmetric_relation_is_its_own_reverse_and_each_of_its_edges_one_example():
    data = films()
    data[KNOWS].edge_index = torch.tensor([[0, 1, 2, 3, 1, 2, 0], [1, 2, 0, 3, 0, 1, 2]])
    data[KNOWS].y = torch.tensor([0, 1, 1, 0, 0, 1, 0])  # 2 and 0 differ about each other.
    out = millrace.write_pyg("out", data)
    assert reverses(out)[2:] == [("knows", "knows")]
    assert manifest(out / "relations/2")["undirected"]
    assert array(out / "relations/2", "edge_rows").tolist() == [0, 2, 0, 1, 6, 1, 3]
    splits = [array(out / "targets/0", f"{side}_set") for side in ("train", "valid", "test")]
    assert sorted(np.concatenate(splits)) == [0, 1, 2, 3, 6]
    data[KNOWS].update({"train_mask": torch.arange(7) < 4, "test_mask": torch.arange(7) >= 4})
    with pytest.raises(ValueError, match="test shares 2"):
        millrace.write_pyg("leaky", data)


def test_a_directed_relation_within_one_type_gets_a_reverse_and_an_empty_one_is_kept():
    data = films()
    data[KNOWS].edge_index = torch.tensor([[0, 1, 0], [1, 0, 1]])
    data["user", "made", "movie"].update({"edge_index": torch.empty(2, 0), "y": torch.empty(0)})
    out = millrace.write_pyg("out", data)
    assert [name for name, _ in reverses(out)[2:]] == ["knows", "rev_knows", "made", "rev_made"]
    assert stored_edges(out / "relations/3").tolist() == [[1, 1, 0], [0, 0, 1]]
    assert array(out / "relations/4", "indptr").tolist() == [0] * 8


def test_labels_for_other_edges_and_labels_among_the_features_get_a_warning():
    data = films()
    data[RATES].edge_label = torch.arange(60) % 2
    data[RATES].edge_label_index = data[RATES].edge_index.flip(1)
    with pytest.warns(UserWarning, match="edge_label is not for the edges of edge_index"):
        assert manifest(millrace.write_pyg("other", data))["targets"] == []
    data[RATES].update({"y": torch.arange(60) % 2, "edge_attr": torch.arange(60.0) % 2})
    with pytest.warns(UserWarning, match="equals its labels"):
        millrace.write_pyg("leaky", data)


ONE_EDGE = {"edge_index": torch.tensor([[0], [1]])}
TURNED = {"edge_index": torch.tensor([[1], [0]])}


@pytest.mark.parametrize(
    ("changes", "options", "cause"),
    [
        ({"tag": {"y": torch.ones(3)}}, {}, r"data\['tag'\], there are no nodes"),
        ({"movie": {"num_nodes": 9}}, {}, "x has 7 rows, and num_nodes is 9"),
        ({"movie": {"y": torch.rand(7)}}, {}, r"data\['movie'\], labels has fractions"),
        ({("user", "has", "tag"): ONE_EDGE}, {}, "'tag' is no node type"),
        ({KNOWS: {"edge_attr": torch.ones(3)}}, {}, "there is no edge_index"),
        ({RATES: {"edge_index": torch.tensor([[0], [7]])}}, {}, "of 'movie', has ids from 7"),
        ({RATES: {"edge_index": torch.zeros(5, 2).long()}}, {}, "must be 2 x E"),
        ({RATES: {"edge_attr": torch.ones(3, 2)}}, {}, r"edge_attr is \(3, 2\), for 60 edges"),
        ({RATES: {"edge_weight": -torch.ones(60)}}, {}, "weights must be finite"),
        ({("movie", "rev_rates", "user"): ONE_EDGE}, {}, "named as the reverse.*other edges"),
        ({"rev_rates": {"num_nodes": 1}}, {}, "would be named 'rev_rates'"),
        ({"long" * 51: {"num_nodes": 1}}, {}, "1 to 200 bytes"),
        ({str(n): {"num_nodes": 1} for n in range(99)}, {}, "101 node types"),
        (
            {
                KNOWS: ONE_EDGE | {"edge_attr": torch.ones(1)},
                ("user", "known", "user"): TURNED | {"edge_attr": torch.zeros(1)},
            },
            {},
            "has another edge_attr",
        ),
        ({RATES: {"time": torch.arange(60)}}, {}, "would read the future"),
        ({}, {"undirected": True}, "takes no undirected"),
        ({}, {"task": {"film": "regression"}}, "task names 'film'"),
    ],
)
def test_wrong_typed_data_is_refused_and_leaves_nothing(changes, options, cause):
    data = films()
    for key, attributes in changes.items():
        data[key].update(attributes)
    with pytest.raises(ValueError, match=cause):
        millrace.write_pyg("out", data, **options)
    assert not list(Path().iterdir())
