"""The models and the samplers."""

import json
from pathlib import Path

import numpy as np
import pytest
from harness import SMALL, millrace, model_bytes, train
from imports import imported, write
from reference import Reference, cross_entropy

DEEP = ["--fanout", "3,3,3", "--hidden", 12, "--batch-size", 500, "--epochs", 2, "--lr", 0.02]


@pytest.mark.parametrize(
    "flags",
    [
        "--aggregation sum --layer-norm",
        "--aggregation max --residual --input-dropout 0.2",
        "--model gcn --sample-type labor",
        "--model gat --heads 3 --residual --layer-norm --sample-type khop1",
        "--model pinsage --sample-type uniform",
        "--model gin",
        "--model gin --residual --layer-norm",
    ],
)
def test_exact_evaluation_is_the_models_definition_over_the_whole_graph(graph, flags):
    result = train(graph, *DEEP, *flags.split(), "--eval-fanout=-1")
    reference = Reference(result["model"], graph)
    nodes = reference.read("test_set", "u4")
    losses = cross_entropy(reference.outputs()[nodes], reference.read("label", "i8")[nodes])
    assert result["test_measures"]["loss"] == pytest.approx(losses.mean(), rel=1e-4)


@pytest.mark.parametrize(
    "flags", ["--model gat", "--model gin", "--model pinsage", "--model gcn --task link"]
)
def test_each_learns_and_neither_the_samplers_nor_the_store_change_a_bit(graph, flags):
    flags = [*SMALL, *flags.split(), "--lr", 0.02, "--max-steps", 40]
    result = train(graph, *flags)
    assert result["test_measures"].get("roc_auc", result["test_accuracy"]) > 0.7
    others = ["--samplers", 2, "--queue-slots", 1, "--feature-store", "mapped"]
    Path("job.json").write_text(json.dumps(result["options"] | {"out": None}))
    again = train("job.json", *others, "--cache-percentage", 0.1)
    assert model_bytes(again) == model_bytes(result)


def test_gnnlabs_pinsage_flags_mean_the_same(graph):
    flags = "--sample-type random_walk --num-neighbor 7 --num-random-walk 6 --dry-run"
    options = train(graph, *flags.split())["options"]
    assert (options["model"], options["fanout"]) == ("pinsage", [7, 7, 7])
    assert (options["num_random_walk"], options["random_walk_length"]) == (6, 3)


def test_weighted_sampling_follows_the_weights_in_either_table():
    """Only a node's one heavy edge comes from a node whose feature is its class."""
    random = np.random.default_rng(0)
    sources, signs = random.integers(1000, size=(1000, 20)), random.choice([-1.0, 1.0], 1000)
    rows = [f"{s},{d},{1e-3 if k else 9}" for d in range(1000) for k, s in enumerate(sources[d])]
    write("edges.csv", "\n".join(["src,dst,weight", *rows]))
    np.save("x.npy", signs[:, None])
    np.save("y.npy", signs[sources[:, 0]] > 0)
    imported("edges.csv", "--features", "x.npy", "--labels", "y.npy")
    flags = ["--fanout", 1, "--batch-size", 50, "--lr", 0.05, "--epochs", 3, "--sample-type"]
    assert train("out", *flags, "khop2")["test_accuracy"] < 0.65
    assert train("out", *flags, "weighted_khop_hash_dedup")["test_accuracy"] > 0.98
    Path("out/edge_weight.bin").unlink()
    assert train("out", *flags, "weighted_khop_prefix")["test_accuracy"] > 0.98


def test_a_model_starts_from_an_earlier_one_of_its_architecture(graph):
    first = train(graph, *SMALL, "--epochs", 3, "--out", "first")
    barely = [*SMALL, "--init-from", "first", "--max-steps", 1, "--lr", 1e-9]
    assert train(graph, *barely)["test_accuracy"] == first["test_accuracy"]
    error = train(graph, *barely, "--hidden", 8, "--model", "gcn", status=2)["error"]
    assert '--model "sage" (now gcn)' in error
    assert '--hidden "32" (now 8)' in error
    millrace("dataset", "generate", "other", "--nodes", 500, "--features", 20, "--classes", 3)
    assert "the last layer starts afresh" in train("other", *barely)["warnings"][0]
    millrace("dataset", "generate", "wider", "--nodes", 500, "--features", 21)
    assert "takes 20 features" in train("wider", *barely, status=2)["error"]
    Path(first["model"]).write_bytes(model_bytes(first)[:-9])
    assert "damaged" in train(graph, *barely, status=2)["error"]


def test_a_server_reads_a_first_model_only_under_its_data_root(serve, graph):
    train(graph, *SMALL, "--max-steps", 1, "--out", "data/first")
    Path("outside").mkdir()
    Path("data/first/model.safetensors").rename("outside/model.safetensors")
    Path("data/first/model.safetensors").symlink_to(Path("outside/model.safetensors").resolve())
    submit = ["submit", "graph", *SMALL, "--max-steps", 1, "--server", serve().address, "--wait"]
    for path in ("../outside", "first"):
        assert "data root" in millrace(*submit, "--init-from", path, status=2).stderr
    Path("outside/model.safetensors").rename("data/first/model.safetensors")
    millrace(*submit, "--init-from", "first")


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--model mlp", "sage, gcn, gat, pinsage, gin"),
        ("--model gcn --heads 2", "--heads works only with --model gat"),
        ("--model gat --hidden 10", "a multiple of --heads"),
        ("--residual --fanout 5,5", "three numbers in --fanout"),
        ("--model gcn --sample-type random_walk", "Choose another --sample-type"),
        ("--model pinsage --num-random-walk 4000", "--num-random-walk times"),
        ("--sample-type weighted", "--weight-column"),
        ("--eval-fanout 1,2,3 --fanout 5,5", "Give as many"),
        ("--task regression", "Import it with --task regression"),
        ("--negatives 3", "only with --task link"),
        ("--task link --edge-split 0.8,0.1", "together 1"),
        ("--task link --balance-classes", "need classes"),
        ("--class-weights 1,2", "the dataset has 5 classes"),
        ("--class-weights 1,nan", "--class-weights is nan"),
        ("--select-metric roc_auc", "this task has accuracy, macro_f1, loss"),
        ("--patience 3 --no-eval", "need validation"),
    ],
)
def test_an_option_that_cannot_work_is_refused_by_name(graph, flags, cause):
    assert cause in train(graph, *flags.split(), status=2)["error"]
