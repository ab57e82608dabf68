"""The options that a job chooses from its dataset."""

import json
import re
import shlex
from pathlib import Path

import numpy as np
import pytest
from accounts import accounts, column, import_table, predicted
from harness import checkpoints, millrace, model_bytes, train
from imports import imported, write


def plan(*args):
    return train(*args, "--dry-run")


def test_a_raw_table_gives_a_good_model_with_no_flag():
    import_table(accounts(), "data")
    result = train("data")
    assert result["options"]["select_metric"] == "roc_auc"
    assert result["test_measures"]["roc_auc"] > 0.93
    assert result["test_accuracy"] > result["test_baseline"]["accuracy"]
    assert (result["beats_baseline"], result["warnings"]) == (True, [])


def test_the_printed_choices_and_the_results_options_each_repeat_the_run(graph):
    done = millrace("train", graph, "--max-steps", 30, "--json")
    result = json.loads(done.stdout)
    assert {"fanout", "hidden", "batch_size", "degree_input"} <= set(result["chosen"])
    flags = shlex.split(re.search(r"^chosen +(.*)", done.stderr, re.M)[1])
    assert model_bytes(train(graph, "--max-steps", 30, *flags)) == model_bytes(result)
    write("job.json", json.dumps(result["options"] | {"out": None}))
    assert model_bytes(train("job.json")) == model_bytes(result)


@pytest.mark.parametrize(
    ("flag", "key", "value"),
    [
        ("--batch-size=77", "batch_size", 77),
        ("--lr=0.5", "lr", 0.5),
        ("--dropout=0", "dropout", 0),
        ("--layer-norm=false", "layer_norm", False),
        ("--degree-input=false", "degree_input", False),
        ("--lr-schedule=constant", "lr_schedule", "constant"),
        ("--patience=0", "patience", 0),
    ],
)
def test_a_flag_wins_over_a_choice_and_leaves_the_architecture_automatic(graph, flag, key, value):
    chosen, given = plan(graph)["options"], plan(graph, flag)["options"]
    assert chosen[key] != value
    assert given[key] == value
    assert (given["fanout"], given["hidden"]) == (chosen["fanout"], chosen["hidden"])


@pytest.mark.parametrize("flag", ["--model=sage", "--fanout=25,10", "--hidden=256"])
def test_a_flag_of_the_architecture_gives_the_plain_model(graph, flag):
    planned = plan(graph, flag)
    options = planned["options"]
    assert (options["fanout"], options["hidden"]) == ([25, 10], 256)
    assert not options["layer_norm"]
    assert (planned["plan"]["inputs"], plan(graph)["plan"]["inputs"]) == (20, 21)


@pytest.mark.parametrize(
    ("model", "fanout", "decay"),
    [("sage", [25, 10], 0), ("gcn", [5, 10, 15], 0.0005), ("pinsage", [5, 5, 5], 0)],
)
def test_a_command_in_gnnlabs_form_keeps_gnnlabs_defaults(graph, model, fanout, decay):
    options = plan("--root-path", graph.parent, "--dataset", graph.name, "--model", model)[
        "options"
    ]
    expected = {"fanout": fanout, "weight_decay": decay, "batch_size": 8000, "hidden": 256}
    expected |= {"epochs": 10, "lr": 0.003, "dropout": 0.5, "degree_input": False}
    assert {key: options[key] for key in expected} == expected


def test_guarantee_3_chosen_options_give_one_model_whatever_the_plumbing():
    import_table(accounts(), "data")
    flags = ["data", "--max-steps", 60]
    model = model_bytes(train(*flags))
    assert model_bytes(train(*flags, "--samplers", 3, "--queue-slots", 2)) == model
    assert model_bytes(train(*flags, "--feature-store", "mapped")) == model


def test_a_run_with_chosen_options_resumes_to_the_same_model():
    import_table(accounts(300), "data")
    model = model_bytes(train("data", "--out", "run", "--checkpoint-steps", 50))
    for path in [*checkpoints("run")[1:], Path("run/model.safetensors")]:
        path.unlink()
    result = train("data", "--out", "run", "--resume")
    assert 0 < result["trainers"]["batches"] < result["steps"]
    assert model_bytes(result) == model


def test_the_degree_tells_apart_nodes_whose_features_are_alike():
    random = np.random.default_rng(0)
    busy = random.random(600) < 0.3
    pairs = ((s, t) for t in range(600) for s in random.integers(600, size=40 if busy[t] else 20))
    edges = write("edges.csv", "src,dst\n" + "".join(f"{s},{t}\n" for s, t in pairs))
    write("nodes.csv", "id,x,label\n" + "".join(f"{i},1,{int(b)}\n" for i, b in enumerate(busy)))
    imported(edges, "--features", "nodes.csv")
    assert train("out", "--epochs", 10, "--out", "run")["test_measures"]["roc_auc"] > 0.99
    assert column(predicted("run"), "probability_1")[busy].min() > 0.5
    without = train("out", "--epochs", 10, "--degree-input=false")
    assert without["test_accuracy"] == without["test_baseline"]["accuracy"]


def test_imported_weights_count_with_no_flag():
    """A node's class is the sign of the feature at the end of its one heavy edge."""
    random = np.random.default_rng(0)
    x, sources = random.normal(size=1000), random.integers(1000, size=(1000, 10))
    rows = (f"{s},{t},{1 if i else 500}\n" for t in range(1000) for i, s in enumerate(sources[t]))
    edges = write("edges.csv", "src,dst,weight\n" + "".join(rows))
    nodes = (f"{i},{x[i]},{int(x[sources[i, 0]] > 0)}\n" for i in range(1000))
    imported(edges, "--features", write("nodes.csv", "id,x,label\n" + "".join(nodes)))
    assert train("out", "--epochs", 10)["test_accuracy"] > 0.9
    assert train("out", "--epochs", 10, "--sample-type", "uniform")["test_accuracy"] < 0.75


def test_a_flag_that_needs_a_depth_gets_it(graph):
    def fanout(*flags):
        return train(graph, *flags, "--dry-run")["options"]["fanout"]

    assert fanout("--task", "link") == [15, 15]
    assert fanout("--task", "link", "--residual") == [10, 10, 10]
    assert fanout("--eval-fanout", "5,5") == [15, 15]
    assert fanout("--eval-fanout", "5,5,5,5") == [10, 10, 10, 10]
