import json
import statistics
from pathlib import Path

import numpy as np
import pytest
from harness import SMALL, millrace, model_bytes, train
from safetensors import safe_open
from safetensors.numpy import load_file

RECIPE = "--fanout 10 10 --hidden 64 --lr 0.01 --weight-decay 0.0005 --batch-size 64 --epochs 50"


def test_the_cora_recipe_reaches_79_percent_in_f32_and_f16(cora):
    f32, f16 = (
        statistics.mean(
            train(cora, *RECIPE.split(), "--seed", seed, "--feature-dtype", dtype)["test_accuracy"]
            for seed in range(5)
        )
        for dtype in ("f32", "f16")
    )
    assert f32 >= 0.79
    assert abs(f16 - f32) <= 0.01


def test_two_trainers_match_one_with_two_batches_a_step_on_cora(cora):
    two = train(cora, *RECIPE.split(), "--samplers", 1, "--trainers", 2)
    one = train(cora, *RECIPE.split(), "--batches-per-step", 2)
    assert two["steps"] == one["steps"] == 100
    assert two["test_accuracy"] > 0.77
    expected = load_file(one["model"])
    for name, weights in load_file(two["model"]).items():
        np.testing.assert_allclose(weights, expected[name], atol=1e-4)


def test_a_generated_graph_is_learnt_from_its_edges(own_graph):
    flags = [*SMALL, "--epochs", 8, "--lr", 0.01]
    with_edges = train(own_graph, *flags)["test_accuracy"]
    np.zeros(5001, np.uint32).tofile(own_graph / "indptr.bin")
    (own_graph / "indices.bin").write_bytes(b"")
    meta = own_graph / "meta.txt"
    kept = [line for line in meta.read_text().splitlines() if "NUM_EDGE" not in line]
    meta.write_text("\n".join([*kept, "NUM_EDGE 0"]))
    without = train(own_graph, *flags)
    assert without["edges_per_batch"] == 0
    assert with_edges > 0.9
    assert 0.3 < without["test_accuracy"] < with_edges - 0.15


def full_graph_logits(folder, weights):
    """GraphSAGE as PyG defines it, in NumPy."""
    degrees = np.diff(np.fromfile(folder / "indptr.bin", np.uint32)).astype(np.int64)
    sources = np.fromfile(folder / "indices.bin", np.uint32)
    h = np.fromfile(folder / "feat.bin", np.float32).reshape(len(degrees), -1)
    for layer in range(len(weights) // 3):
        h = np.maximum(h, 0) if layer else h
        mean = np.zeros_like(h)
        np.add.at(mean, np.repeat(np.arange(len(degrees)), degrees), h[sources])
        mean /= np.maximum(degrees, 1)[:, None]
        conv = f"convs.{layer}"
        h = mean @ weights[f"{conv}.lin_l.weight"].T + h @ weights[f"{conv}.lin_r.weight"].T
        h += weights[f"{conv}.lin_l.bias"]
    return h


def test_the_saved_model_is_the_best_epochs_and_gives_the_reported_accuracies(graph):
    # A rate this high makes an early epoch the best.
    result = train(
        graph,
        "--fanout",
        "-1,-1",
        "--hidden",
        16,
        "--batch-size",
        100,
        "--lr",
        0.3,
        "--epochs",
        12,
        "--trainers",
        2,
        "--out",
        "run",
    )
    history = [json.loads(line) for line in Path("run/history.jsonl").read_text().splitlines()]
    best = max(history, key=lambda epoch: epoch["valid_accuracy"])
    assert [epoch["epoch"] for epoch in history] == list(range(1, 13))
    assert result["best_epoch"] == best["epoch"] < 12
    assert json.loads(Path("run/result.json").read_text()) == result

    logits = full_graph_logits(graph, load_file("run/model.safetensors"))
    labels = np.fromfile(graph / "label.bin", np.int64)
    valid, test = (np.fromfile(graph / f"{name}_set.bin", np.uint32) for name in ("valid", "test"))
    right = logits.argmax(1) == labels
    assert right[valid].mean() == pytest.approx(result["valid_accuracy"])
    assert right[test].mean() == pytest.approx(result["test_accuracy"])
    losses = np.logaddexp.reduce(logits, axis=1) - logits[np.arange(len(labels)), labels]
    assert losses[valid].mean() == pytest.approx(best["valid_loss"], rel=1e-3)
    with safe_open("run/model.safetensors", "numpy") as file:
        expected = {"format_version": "2", "in_channels": "20", "num_layers": "2"}
        assert expected.items() <= file.metadata().items()


def test_max_steps_ends_training_in_mid_epoch_and_no_eval_reports_no_accuracy(graph):
    result = train(graph, *SMALL, "--max-steps", 11, "--no-eval")
    assert (result["steps"], result["epochs"], result["model_steps"]) == (11, 2, 11)
    assert result["trainers"]["batches"] == result["samplers"]["batches"] == 11
    assert result["valid_accuracy"] is None
    assert result["test_accuracy"] is None
    assert result["restarts"] == 0


def test_gnnlabs_flags_give_the_model_that_ours_do(graph):
    their_flags = """
        --num-epoch 5 --batch-size 1000 --num-train-worker 2 --num-sample-worker 1
        --fanout 20 15 10 --num-hidden 32 --sample-type khop2 --pipeline
        --cache-policy pre_sample --cache-percentage 0.1"""
    our_flags = "--epochs 5 --batch-size 1000 --trainers 2 --hidden 32 --fanout 20,15 10"
    theirs = train("--root-path", graph.parent, "--dataset", graph.name, *their_flags.split())
    ours = train(*our_flags.split(), graph)
    assert theirs["options"]["fanout"] == [20, 15, 10]
    assert model_bytes(theirs) == model_bytes(ours)


def test_a_model_is_replaced_only_when_asked(graph):
    flags = [graph, *SMALL, "--epochs", 1, "--out", "run"]
    first = model_bytes(train(*flags))
    assert "--overwrite" in millrace("train", *flags, "--seed", 1, status=2).stderr
    train(*flags, "--overwrite", "--slot-bytes", 1000, status=1)
    assert Path("run/model.safetensors").read_bytes() == first
    assert json.loads(Path("run/result.json").read_text())["state"] == "succeeded"
    second = train(*flags, "--epochs", 3, "--overwrite")
    assert model_bytes(second) != first
    assert json.loads(Path("run/result.json").read_text()) == second
    assert len(Path("run/history.jsonl").read_text().splitlines()) == 3


def test_numbers_are_decimal_even_with_leading_zeros(graph):
    flags = ["--seed", "08", "--batch-size", "0100", "--slot-bytes", "010k", "--dropout", "0.25"]
    result = train(graph, *flags, "--dry-run")
    assert [result["options"][key] for key in ("seed", "batch_size", "dropout")] == [8, 100, 0.25]
    assert result["plan"]["slot_bytes"] == 10_000


def test_a_comma_in_a_number_is_taken_only_where_it_must_be_between_thousands(graph):
    assert train(graph, "--batch-size", "12,500", "--dry-run")["options"]["batch_size"] == 12_500
    for flags in ("--lr 0,01", "--lr 1,000", "--hidden 1,5", "--seed 0,100", "--memory-limit 1,5G"):
        assert "has a comma" in train(graph, *flags.split(), status=2)["error"]


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--fanout", "10", "ten"], '--fanout has "ten"'),
        (["--lr", "nan"], "--lr is nan"),
        (["--trainers", "0"], "--trainers is 0"),
        (["--dropout", ""], "--dropout"),
        (["--batchsize", "4"], "--batchsize"),
        (["--device", "cuda"], "--device auto trains on the CPU"),
        (["--trainer-devices", "0"], "there is no cuda:0"),
        (["--samplers", "many"], "Give a number, or auto"),
        (["--sample-type", "khop9"], "this release has uniform, "),
        (["--metrics-listen", "9400"], "HOST:PORT"),
        (["--worker-metrics-ports", "9400-9400"], "has 1 port, and the job has 2 workers"),
        (["--out", "/dev/null/run"], "/dev/null"),
    ],
)
def test_a_wrong_flag_is_refused_by_name(graph, flags, cause):
    assert cause in train(graph, *flags, status=2)["error"]
    assert not Path("millrace-runs").exists()


def test_bf16_on_the_cpu_rounds_and_learns_as_well(graph):
    exact = train(graph, *SMALL, "--epochs", 3)
    rounded = train(graph, *SMALL, "--epochs", 3, "--precision", "bf16")
    assert model_bytes(rounded) != model_bytes(exact)
    assert rounded["test_accuracy"] == pytest.approx(exact["test_accuracy"], abs=0.01)
    helps = rounded["plan"]["matrix_library"].endswith("bf16")
    assert any("will not help" in warning for warning in rounded["warnings"]) != helps
