"""PyG's own classes, as an independent check of the models."""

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
from torch_geometric.data import Data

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
