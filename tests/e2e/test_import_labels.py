"""Labels and splits that give figures which can be trusted."""

import re
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from harness import millrace
from imports import fnv1a, imported, refusal, write


def labelled(labels):
    """Writes a graph of these nodes, and returns the arguments that import it."""
    write("edges", "from,to\n" + "".join(f"{node},{node}\n" for node in labels))
    write("labels", "id,label\n" + "".join(f"{node},{it}\n" for node, it in labels.items()))
    return ["edges", "--labels", "labels"]


def position(node, seed):
    z = (fnv1a(str(node)) + 0x9E3779B97F4A7C15 * (seed + 1)) % 2**64
    z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    z = (z ^ z >> 27) * 0x94D049BB133111EB % 2**64
    return ((z ^ z >> 31) >> 11) / 2**53


def sides(result):
    return {node: side for side, nodes in enumerate(result.splits) for node in nodes}


@pytest.mark.parametrize("name", [lambda k: 7 * k - 50, "user{}".format], ids=["numbers", "names"])
@pytest.mark.parametrize("task", ["classification", "regression", "multilabel"])
def test_a_node_keeps_its_side_when_others_are_added(name, task):
    flags = ["--task", task, "--seed", 3]
    few = sides(imported(*labelled({name(k): k // 3 % 2 for k in range(0, 900, 3)}), *flags))
    many = sides(imported(*labelled({name(k): k // 3 % 2 for k in range(900)}), *flags))
    assert few.items() < many.items()
    assert many == {node: np.searchsorted([0.6, 0.8], position(node, 3)) for node in many}


def test_only_a_class_that_a_side_lacks_is_repaired():
    order = sorted(range(300), key=lambda node: position(node, 0))
    early, late, lone = order[:4], order[-3:-1], order[-1]
    labels = dict.fromkeys(range(300), "common") | dict.fromkeys(early, "early")
    labels |= dict.fromkeys(late, "late") | {lone: "lone"}
    drawn = {node: np.searchsorted([0.6, 0.8], position(node, 0)) for node in labels}
    moved = {early[3]: 1, early[2]: 2, late[0]: 0, lone: 0}
    assert sides(imported(*labelled(labels))) == drawn | moved
    no_test = imported(*labelled(labels), "--split", "0.8,0.2,0")
    assert no_test.splits[2] == []


def test_no_side_is_empty_if_there_are_enough_nodes():
    for seed in range(5):
        assert (
            list(map(len, imported(write("edges", "0 1\n1 2\n"), "--seed", seed).splits)) == [1] * 3
        )


def test_splits_that_overlap_are_refused():
    flags = [*labelled({"a": 0, "b": 1, "c": 0}), "--train", write("train", "id\na\nb\n")]
    message = refusal(*flags, "--test", write("test", "id\nc\nb\n"))
    assert 'test, line 3: node "b" is in both the training and the test split' in message


def test_a_class_for_each_node_is_refused_and_many_classes_are_not():
    message = refusal(*labelled({node: f"Book {node}" for node in range(30)}))
    assert re.search("30 classes for 30 .*--label-column.*--task regression", message, re.S)
    pairs = imported(*labelled({node: f"whale {node // 2}" for node in range(400)}))
    assert pairs.summary["classes"] == 200
    assert len(re.findall("^classes:", pairs.stderr, re.M)) == 7


def test_classes_are_counted_by_split_and_one_that_training_lacks_is_named():
    write("nodes", "id,label,split\n0,a,train\n1,a,train\n2,a,test\n3,b,valid\n")
    stderr = imported(write("edges", "0 1\n2 3\n"), "--labels", "nodes").stderr
    assert '"a": 2 to train, 0 to validate, 1 to test' in stderr
    assert 'no training node has the class "b"' in stderr


def test_a_dataset_without_labels_says_how_to_get_them():
    done = millrace("dataset", "import", write("edges", "0 1\n"), "out")
    assert "no features, no labels" in done.stdout
    assert re.search("no labels.*--task link.*--label-column", done.stderr)
    assert "random" not in done.stdout + done.stderr


def test_a_table_whose_labels_are_not_known_yet_imports_without_them():
    flags = [write("edges", "0 1\n"), "--features", write("nodes", "id,a,label\n0,5,\n1,6,\n")]
    result = imported(*flags)
    assert (result.summary["has_labels"], result.features) == (False, {0: [5], 1: [6]})
    assert "gives no node a label" in refusal(*flags, "--label-column", "label")


def test_targets_may_be_amounts():
    def prices(*cells):
        return [*labelled({k: f'"{cell}"' for k, cell in enumerate(cells)}), "--task", "regression"]

    assert imported(*prices("$1,200.50", "($3)")).array("targets").tolist() == [[1200.5], [-3]]
    assert "thousands or decimals" in refusal(*prices("1,200", "30"))
    assert "in $ and in €" in refusal(*prices("$5", "€5"))


@pytest.mark.parametrize("source", ["y.csv", "y.parquet", "y.npy"])
def test_targets_far_from_zero_keep_their_spread(source):
    values = np.stack([1_700_000_000.0 + np.arange(60), 1e9 * np.arange(60)], axis=1)
    ids = np.arange(60)
    np.savetxt("y.csv", np.c_[ids, values], "%d", ",", header="id,a,b", comments="")
    pq.write_table(pa.table({"id": ids, "a": values[:, 0], "b": values[:, 1]}), "y.parquet")
    np.save("y.npy", values)
    result = imported(write("edges", "0 1\n"), "--labels", source, "--task", "regression")
    manifest = result.manifest
    assert (manifest["format_version"], manifest["requires"]) == (2, ["targets", "target_offsets"])
    assert manifest["target_offsets"] == [1_700_000_000, 0]
    assert result.array("targets")[:, 0].tolist() == list(range(60))
    assert imported(Path("out").rename("first")).manifest == manifest
