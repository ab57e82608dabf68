"""The tasks, their import, and the controls of training."""

import shutil
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from harness import SMALL, checkpoints, history, millrace, model_bytes, train
from imports import imported, refusal, write
from reference import Reference, cross_entropy, roc_auc

EXACT = [*SMALL, "--lr", 0.02, "--epochs", 4, "--eval-fanout=-1"]


def relabelled(graph, labels, *flags):
    """`labels` makes them from the features. Returns the test nodes, and their labels."""
    values = labels(np.fromfile(graph / "feat.bin", "f4").reshape(5000, -1))
    np.save("y.npy", values)
    nodes = imported(graph, "--labels", "y.npy", *flags).array("test_set")
    return nodes, values[nodes]


def test_a_regression_reports_its_error_in_the_users_units(graph):
    def prices(x):
        values = np.stack([1e5 + 3e3 * x[:, 0], x[:, 1] - x[:, 2]], 1)
        values[::3, 1] = np.nan
        return values

    nodes, y_true = relabelled(graph, prices, "--task", "regression")
    result = train("out", *EXACT, "--dropout", 0)
    errors = np.sqrt(
        np.nanmean((Reference(result["model"], "out").outputs()[nodes] - y_true) ** 2, 0)
    )
    assert result["test_measures"]["rmse"] == pytest.approx(errors.mean(), rel=1e-3)
    assert (errors < np.nanstd(y_true, 0) / 3).all()
    assert result["test_accuracy"] is None
    assert result["valid_measures"]["rmse"] == min(
        e["valid_measures"]["rmse"] for e in history(result["options"]["out"])
    )


def test_several_trainers_measure_several_labels_over_the_whole_split(graph):
    nodes, y_true = relabelled(graph, lambda x: x[:, :3] > 0.5, "--task", "multilabel")
    result = train("out", *EXACT, "--trainers", 3, "--balance-classes")
    logits = Reference(result["model"], "out").outputs()[nodes]
    expected = np.mean([roc_auc(logits[:, k], y_true[:, k]) for k in range(3)])
    assert result["test_measures"]["roc_auc"] == pytest.approx(expected, abs=1e-4)
    assert expected > 0.85


def test_rare_positives_are_found_with_weights_or_with_downsampling(graph):
    nodes, y_true = relabelled(graph, lambda x: x[:, 0] > np.quantile(x[:, 0], 0.96))
    flags = [*EXACT, "--lr", 0.003, "--epochs", 8, "--select-metric", "pr_auc"]

    def recall(*more):
        result = train("out", *flags, *more)
        logits = Reference(result["model"], "out").outputs()[nodes]
        return (logits.argmax(1) == 1)[y_true].mean(), logits, result

    assert recall()[0] < 0.2
    assert recall("--balance-classes")[0] > 0.5
    assert recall("--downsample", 0.04, "--epochs", 40)[0] > 0.5
    _, logits, result = recall("--class-weights", "1,25")
    losses = cross_entropy(logits, y_true.astype(int)) * np.where(y_true, 25, 1)
    assert result["test_measures"]["loss"] == pytest.approx(losses.mean(), rel=1e-4)


def test_links_need_no_labels(own_graph):
    (own_graph / "label.bin").unlink()
    done = millrace(
        "train", own_graph, *SMALL, "--task", "link", "--max-steps", 5, "--negatives", 3
    )
    assert "valid roc_auc 0." in done.stderr
    assert "hits@50   test" in done.stderr
    assert "label.bin" not in done.stderr


@pytest.mark.parametrize("workers", ["--queue-slots 1", "--queue-slots 50 --samplers 2"])
def test_stopping_early_gives_the_model_and_the_test_of_a_run_that_ends_there(graph, workers):
    flags = [*SMALL, "--lr", 0.05, "--trainers", 2, "--eval-every", 2, *workers.split()]
    stopped = train(graph, *flags, "--epochs", 1000000, "--patience", 2, "--out", "stopped")
    assert stopped["epochs"] == stopped["best_epoch"] + 4
    assert [e["valid_loss"] is not None for e in history("stopped")][:4] == [False, True] * 2
    for again in (
        train(graph, *flags, "--epochs", stopped["epochs"]),
        train(graph, *flags, "--epochs", 1000000, "--patience", 2, "--out", "stopped", "--resume"),
    ):
        assert again["steps"] == stopped["steps"]
        assert again["test_measures"] == stopped["test_measures"]
        assert model_bytes(again) == model_bytes(stopped)


def test_a_run_with_every_control_resumes_to_the_same_bytes_and_with_no_other_flags(graph):
    flags = [*SMALL, "--task", "link", "--model", "gat", "--lr-schedule", "cosine"]
    flags += ["--warmup-steps", 3, "--clip-norm", 0.1, "--max-steps", 12, "--checkpoint-steps", 5]
    whole = train(graph, *flags, "--out", "whole")
    Path("cut").mkdir()
    shutil.copy(checkpoints("whole")[0], "cut")
    for change in (["--max-steps", 20], ["--input-dropout", 0.1], ["--negatives", 2]):
        error = train(graph, *flags, *change, "--out", "cut", "--resume", status=2)["error"]
        assert f"{change[0]} " in error
    assert model_bytes(train(graph, *flags, "--out", "cut", "--resume")) == model_bytes(whole)


def targets(source, *flags):
    dataset = imported(source, "--split", "1,0,0", *flags)
    rows = [[None if np.isnan(v) else v for v in row] for row in dataset.array("targets").tolist()]
    return dataset.manifest["class_names"], dict(zip(dataset.ids.tolist(), rows, strict=True))


@pytest.fixture
def edges():
    return write("edges.csv", "src,dst\nann,bob\nbob,cy\n")


def test_several_labels_import_from_columns_from_tags_and_from_a_dataset(edges):
    expected = ["art", "gym"], {"ann": [1, 1], "bob": [None, None], "cy": [0, 1]}
    write("columns.csv", "id;art;gym\r\ncy;0;1\r\nann;TRUE;1\r\n")
    write("tags.csv", "id,tags\ncy,gym\nbob,\nann,gym | art\n")
    write("lists.csv", "id,tags\ncy,['gym']\nann,\"['gym', 'art']\"\n")
    pq.write_table(
        pa.table({"id": ["cy", "ann"], "art": [False, True], "gym": [1, 1]}), "t.parquet"
    )
    lists = {"id": ["cy", "bob", "ann"], "tags": [["gym"], None, ["gym", "art"]]}
    pq.write_table(pa.table(lists), "lists.parquet")
    write("rows.csv", "id,tag\nann,gym\ncy,gym\nann,art\nann,art\n")
    for name in ("columns.csv", "tags.csv", "lists.csv", "t.parquet", "lists.parquet", "rows.csv"):
        assert targets(edges, "--labels", name, "--task", "multilabel") == expected, name
    shutil.move("out", "first")
    assert targets("first", "--undirected") == expected
    write("wrong.csv", "id,art,age\nann,1,31\n")
    assert 'line 2: "age" has "31"' in refusal(
        edges, "--labels", "wrong.csv", "--task", "multilabel"
    )


def test_values_import_beside_the_features_and_are_not_among_them(edges):
    write("nodes.csv", "id,age,spend,debt\nann,30,1.5,-2\nbob,40,NA,7\ncy,50,,\n")
    flags = ["--features", "nodes.csv", "--task", "regression"]
    assert targets(edges, *flags, "--label-column", "debt, Spend") == (
        ["debt", "spend"],
        {"ann": [-2, 1.5], "bob": [7, None], "cy": [None, None]},
    )
    assert np.fromfile("out/feat.bin", "f4").tolist() == [30, 40, 50]
    assert "--label-column" in refusal(edges, *flags)
    assert "no labels for that" in refusal(edges, "--task", "regression")
    assert "--task regression" in refusal(edges, "--labels", "nodes.csv", "--label-column", "spend")
    np.array([1, 2, np.inf, 4, 5, 6], "f4").tofile("out/targets.bin")
    assert "node 1 the value inf" in millrace("dataset", "check", "out", status=2).stderr


@pytest.mark.parametrize(
    ("both", "second", "none"),
    [
        ("[1, 1]", "[0, 1]", "[0, 0]"),
        ("[1. 1.]", "[0. 1.]", "[0. 0.]"),
        ("['a' 'b c']", "['b c']", "[]"),
        ("('a', 'b')", "('b',)", "()"),
        ("{'b', 'a'}", "{'b'}", "set()"),
        ("[np.str_('a'), np.str_('b')]", "[np.str_('b')]", "[]"),
        ("[3 7]", "[7]", "[]"),
    ],
)
def test_labels_as_python_prints_them_are_the_same_labels(edges, both, second, none):
    write("y.csv", f'id,tags\nann,"{both}"\nbob,"{none}"\ncy,"{second}"\n')
    _, rows = targets(edges, "--labels", "y.csv", "--task", "multilabel")
    assert rows == {"ann": [1, 1], "bob": [0, 0], "cy": [0, 1]}


def test_labels_may_be_numbered_in_lists_of_any_length_or_in_a_row_each(edges):
    expected = ["3", "7"], {"ann": [1, 1], "bob": [None, None], "cy": [0, 1]}
    pq.write_table(pa.table({"id": ["ann", "cy"], "groups": [[3, 7], [7]]}), "lists.parquet")
    write("rows.csv", "id,group\ncy,7\nann,7.0\nann,3\n")
    for name in ("lists.parquet", "rows.csv"):
        assert targets(edges, "--labels", name, "--task", "multilabel") == expected, name
    names = {"id": ["ann", "cy"], "tags": [["a, b", "it's"], ["it's", 'the "c"']]}
    pq.write_table(pa.table(names), "names.parquet")
    found, rows = targets(edges, "--labels", "names.parquet", "--task", "multilabel")
    assert (found, rows["cy"]) == (["a, b", "it's", 'the "c"'], [0, 1, 1])


def lists_of(*rows):
    pq.write_table(pa.table({"id": ["ann", "bob", "cy"], "y": list(rows)}), "y.parquet")
    return ["--labels", "y.parquet", "--task", "multilabel"]


def test_a_missing_item_is_no_label_and_a_number_has_one_spelling(edges):
    expected = ["3", "7"], {"ann": [1, 1], "bob": [0, 0], "cy": [0, 1]}
    assert targets(edges, *lists_of([3, None, 7], [None], [7])) == expected
    assert targets(edges, *lists_of(["3", None, "7"], [""], ["7"])) == expected
    write("y.csv", "id,y\nann,3.0|7.0\nbob,[]\ncy,7\n")
    assert targets(edges, "--labels", "y.csv", "--task", "multilabel") == expected


def test_lists_of_values_are_not_taken_for_the_numbers_of_labels(edges):
    for rows, cause in [
        (([True, False], [], [False, True]), "holds a list of 0"),
        (([1, None, 0], [], [0, 1, 1]), "holds a list of 0"),
        (([1, -1, 0], [], [0, 1, 1]), "a label is 0 or 1"),
        (([2, 0, 0], [], [0, 1, 3]), "has 0 twice"),
    ]:
        assert cause in refusal(edges, *lists_of(*rows)), rows


def test_lists_of_unequal_length_are_no_ids_classes_or_categories(edges):
    lists_of(["bob", "cy"], ["cy"], ["ann"])
    assert "explode" in refusal("y.parquet", "--src-column", "id", "--dst-column", "y")
    assert "lists, so it cannot hold the labels" in refusal(edges, "--labels", "y.parquet")
    assert "holds lists" in refusal(edges, "--features", "y.parquet", "--one-hot", "y")


def test_a_row_for_each_label_is_joined_by_its_ids_and_not_by_the_index():
    flags = [write("e.csv", "1,0\n1,2\n"), "--labels", "y.csv", "--task", "multilabel"]
    rows = "0,2,art\n0,2,gym\n1,0,art\n2,1,gym\n"
    write("y.csv", ",user_id,tag\n" + rows)
    assert list(targets(*flags)[1].values()) == [[1, 0], [0, 1], [1, 1]]
    write("y.csv", ",user,tag\n" + rows)
    assert "--id-column" in refusal(*flags, "--label-column", "tag")
    write("y.csv", "user_id,group_id\n2,0\n2,1\n0,2\n")
    assert "--id-column" in refusal(*flags)


def test_numbered_labels_may_first_repeat_a_node_late():
    write("e.csv", "".join(f"{(i + 1) % 1500},{i}\n" for i in range(1500)))
    write("y.csv", "id,group\n" + "".join(f"{i},{1 + i // 800}\n" for i in range(1500)) + "0,3\n")
    names, rows = targets("e.csv", "--labels", "y.csv", "--task", "multilabel")
    assert (names, next(iter(rows.values()))) == (["1", "2", "3"], [1, 0, 1])


def test_doubtful_labels_are_pointed_out(edges):
    write("y.csv", 'id,y\nann,"[0, 1, 0]"\nbob,"[1, 0]"\n')
    assert 'line 3: "y" holds a list of 2' in refusal(
        edges, "--labels", "y.csv", "--task", "multilabel"
    )
    write("y.csv", "id,tags\nann,art gym\nbob,art\ncy,gym\n")
    assert "If spaces divide" in refusal(edges, "--labels", "y.csv", "--task", "multilabel")
    write("nodes.csv", "id,age,target,target_2\nann,30,1,2\nbob,40,3,4\ncy,50,5,6\n")
    stderr = refusal(edges, "--features", "nodes.csv", "--task", "regression")
    assert '"target_2" of nodes.csv is named like a label' in stderr


def test_the_loss_chooses_where_validation_has_no_positives(graph):
    labels = np.zeros((5000, 2))
    labels[np.fromfile(graph / "train_set.bin", np.uint32)[:100]] = 1
    relabelled(graph, lambda _: labels, "--task", "multilabel")
    result = train("out", *SMALL, "--epochs", 2)
    assert (result["best_epoch"], "has no roc_auc" in result["warnings"][0]) == (2, True)


def test_a_first_model_that_records_no_links_allows_no_other_split_of_the_edges(graph):
    flags = [*SMALL, "--task", "link", "--loss", "logistic", "--max-steps", 1, "--no-eval"]
    train(graph, *flags, "--out", "first")
    again = [*flags, "--init-from", "first", "--dry-run"]
    assert train(graph, *again, "--seed", 1)["warnings"] == []
    refused = train(graph, *again, "--edge-split", "0.5,0.2,0.3", status=2)["error"]
    assert "has seen edges that another split would test on" in refused


def test_a_code_for_no_value_is_found_however_it_is_written_and_an_empty_column_is_refused():
    write("edges.csv", "1,2\n2,3\n3,4\n")
    write("values.csv", "id,price,age\n1,2.5,\n2,-999.0,\n3,-999,\n4,1.5,\n")
    words = ["dataset", "import", "edges.csv", "out", "--labels", "values.csv", "--split", "1,0,0"]
    words += ["--task", "regression", "--unlabelled=-999"]
    refused = millrace(*words, "--label-column", "price,age", status=2)
    assert 'no node a value for "age"' in refused.stderr
    millrace(*words, "--label-column", "price")
    np.testing.assert_equal(np.fromfile("out/targets.bin", "f4"), [2.5, np.nan, np.nan, 1.5])


def test_text_ids_that_look_like_numbers_stay_text_when_a_dataset_is_imported_again():
    write("edges.csv", "1,10\n10,2\n")
    millrace("dataset", "import", "edges.csv", "first", "--id-type", "text")
    millrace("dataset", "import", "first", "second")
    assert Path("second/node_ids.txt").read_text() == Path("first/node_ids.txt").read_text()
