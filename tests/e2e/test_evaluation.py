"""A run's figures can be trusted, and a job that can give none is refused."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
from accounts import QUICK, accounts, column, import_table, predicted, roc_auc
from harness import SMALL, millrace, train


def noise(count=2000, **columns):
    return {"id": range(count), "x": np.random.default_rng(1).normal(size=count), **columns}


def refusal(*args):
    return millrace("train", *args, status=2).stderr


@pytest.mark.parametrize(("flags", "positive"), [([], "fraud"), (["--positive=LEGIT"], "legit")])
def test_the_positive_class_is_named_and_its_column_ranks_as_the_test_did(flags, positive):
    dataset = import_table(accounts(), "data")
    done = millrace("train", "data", *QUICK, *flags, "--out", "run", "--json")
    result = json.loads(done.stdout)
    assert result["positive_class"] == positive
    assert f'for "{positive}"' in done.stderr
    assert positive in Path("run/history.jsonl").read_text()
    test, labels = dataset.splits[2], dataset.labels
    y_true = np.array([labels[node] == positive for node in test])
    scores = column(predicted("run"), f"probability_{positive}", test)
    assert roc_auc(scores, y_true) == pytest.approx(result["test_measures"]["roc_auc"], abs=1e-3)
    assert result["test_baseline"]["pr_auc"] == pytest.approx(y_true.mean())
    assert result["test_baseline"]["accuracy"] == pytest.approx(
        max(y_true.mean(), 1 - y_true.mean())
    )


def test_top_keeps_the_likeliest_positives_in_order():
    import_table(accounts(), "data")
    train("data", *QUICK, "--out", "run")
    everyone = predicted("run")
    ranked = sorted(everyone, key=lambda node: -float(everyone[node]["probability_fraud"]))
    top = predicted("run", "--top", 20)
    assert list(top.items()) == [(node, everyone[node]) for node in ranked[:20]]


@pytest.mark.parametrize("flag", ["--balance-classes", "--downsample=0.15", "--class-weights=8,1"])
def test_probabilities_stay_calibrated_when_training_favours_the_rare_class(flag):
    import_table(noise(label=np.where(np.arange(2000) % 10, "legit", "fraud")), "data")
    train("data", flag, "--epochs", 20, "--lr-schedule=cosine", "--no-eval", "--out", "run")
    assert column(predicted("run"), "probability_fraud").mean() == pytest.approx(0.1, abs=0.03)


def test_a_model_that_does_not_beat_the_baseline_is_called_out():
    import_table(noise(label=np.where(np.arange(2000) % 10, "legit", "fraud")), "data")
    done = millrace("train", "data", *QUICK, "--json")
    result = json.loads(done.stdout)
    assert result["test_measures"]["pr_auc"] < 0.2
    assert result["beats_baseline"] is False
    assert "does not beat the baseline" in result["warnings"][-1]
    assert "; baseline " in done.stderr


def test_targets_far_from_zero_keep_their_spread():
    table = noise(600, label=1_700_000_000 + np.arange(600) * 7 % 60)
    import_table(table, "noise", "--task", "regression")
    result = train("noise", *QUICK)
    assert result["test_measures"]["rmse"] == pytest.approx(17.3, abs=2)
    assert result["test_baseline"]["rmse"] == pytest.approx(17.3, abs=2)
    table["x"] = table["label"] % 10**6 + table["x"]
    import_table(table, "signal", "--task", "regression")
    train("signal", *QUICK, "--out", "run")
    values = column(predicted("run"), "label", list(map(str, range(600))))
    assert np.abs(values - table["label"]).mean() < 4


@pytest.mark.parametrize(
    ("copy", "flags"),
    [
        (lambda label: label, []),
        (lambda label: np.array(["no", "yes", "maybe"])[label], []),
        (lambda label: label, ["--task", "regression"]),
    ],
)
def test_a_feature_that_copies_the_label_is_refused_by_name(copy, flags):
    label = np.arange(200) % 3
    import_table(noise(200, outcome=copy(label), label=label), "data", *flags)
    assert 'column "outcome"' in refusal("data")


def test_training_nodes_of_one_class_are_refused(own_graph):
    np.zeros(5000, np.int64).tofile(own_graph / "label.bin")
    assert "is of one class" in refusal(own_graph)


def test_a_class_for_nearly_each_node_is_refused(own_graph):
    np.arange(5000).tofile(own_graph / "label.bin")
    meta = own_graph / "meta.txt"
    meta.write_text(re.sub(r"(NUM_CLASS\s+)5", r"\g<1>5000", meta.read_text()))
    assert "--task regression" in refusal(own_graph)


def test_splits_that_overlap_are_refused(own_graph):
    test = np.fromfile(own_graph / "test_set.bin", np.uint32)
    test[:3] = np.fromfile(own_graph / "train_set.bin", np.uint32, 3)
    test.tofile(own_graph / "test_set.bin")
    assert "test_set.bin shares 3 nodes with train_set.bin" in refusal(own_graph)


def test_a_class_that_training_lacks_is_named():
    label = np.array(["a", "b", "a", "b", "late"])[np.arange(200) % 5]
    split = np.where(label == "late", "test", np.array(["train", "valid"])[np.arange(200) % 2])
    import_table(noise(200, label=label, split=split), "data")
    assert any('class "late"' in each for each in train("data", "--epochs", 1)["warnings"])


def test_a_forgotten_label_column_trains_only_for_timing_and_leaves_nothing_to_predict_with():
    import_table(noise(200, churned=np.arange(200) % 2), "data")
    assert "--label-column" in refusal("data")
    train("data", "--timing-only", "--max-steps", 2, "--out", "run")
    assert "random labels" in millrace("predict", "run", "--out", "x.csv", status=2).stderr


def test_a_loss_that_blows_up_fails_the_job(graph):
    result = train(graph, *SMALL, "--epochs", 3, "--lr", 1000, status=1)
    assert result["state"] == "failed"
    assert "Lower --lr" in result["error"]


def test_a_label_that_is_copied_into_empty_cells_or_one_hot_columns_is_refused():
    table = accounts()
    import_table(table | {"ban": ["yes" * (each == "fraud") for each in table["label"]]}, "empty")
    assert 'column "ban" of' in train("empty", status=2)["error"]
    table["label"] = table.pop("country")
    flags = {name: [int(each == name) for each in table["label"]] for name in ("DE", "FR", "US")}
    import_table(table | flags, "one-hot")
    assert 'column "DE" with column "FR" of' in train("one-hot", status=2)["error"]
    import_table(table | {"DE": flags["DE"]}, "part")
    assert train("part", "--max-steps", 1)["steps"] == 1


def test_a_test_with_a_handful_of_positives_is_called_luck():
    import_table(accounts(200), "data")
    assert 'of the class "fraud", so its' in train("data", "--max-steps", 1)["warnings"][0]


def test_timing_on_random_features_does_not_speak_of_embeddings():
    Path("edges.txt").write_text("".join(f"{n} {(7 * n + 1) % 200}\n" for n in range(200)))
    assert "embedding" in millrace("dataset", "import", "edges.txt", "bare").stderr
    warnings = train("bare", "--timing-only", "--dry-run")["warnings"]
    assert not any("embedding" in warning for warning in warnings)
