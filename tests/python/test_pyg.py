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


@pytest.mark.parametrize(
    ("flags", "kind", "options"),
    [
        ("--model sage", nn.GraphSAGE, {}),
        ("--aggregation max --layer-norm", nn.GraphSAGE, {"aggr": "max", **LAYER_NORM}),
        ("--model gcn", nn.GCN, {}),
        ("--model gat --heads 2", nn.GAT, {"heads": 2}),
    ],
)
def test_a_model_loads_into_pyg_and_gives_there_what_predict_writes(flags, kind, options):
    """The graph is directed, with self-loops, parallel edges and isolated nodes."""
    torch.manual_seed(0)
    x, tested = torch.randn(200, 9), torch.arange(200) % 2 == 0
    edges = torch.cat([torch.randint(180, (2, 900)), torch.tensor([[3, 3, 4, 4], [3, 3, 5, 5]])], 1)
    data = Data(x, edges, y=x[:, :4].argmax(1), train_mask=~tested, test_mask=tested)
    command = [PROGRAM, "train", millrace.write_pyg("graph", data), *flags.split(), "--json"]
    command += ["--fanout=3,3,3", "--eval-fanout=-1", "--hidden=16", "--lr=0.03", "--epochs=20"]
    result = json.loads(subprocess.run(command, check=True, capture_output=True, env={}).stdout)

    about = safe_open(result["model"], "pt").metadata()
    sizes = ("in_channels", "hidden_channels", "num_layers", "out_channels")
    model = kind(**{name: int(about[name]) for name in sizes}, **options).eval()
    model.load_state_dict(load_file(result["model"]))
    loss = torch.nn.functional.cross_entropy(model(x, edges)[tested], data.y[tested])
    assert loss.item() == pytest.approx(result["test_measures"]["loss"], abs=1e-5)
    command = [PROGRAM, "predict", result["model"], "--output=raw", "--out=raw.npy"]
    subprocess.run(command, check=True, capture_output=True, env={})
    np.testing.assert_allclose(np.load("raw.npy"), model(x, edges).detach(), rtol=0, atol=1e-4)
