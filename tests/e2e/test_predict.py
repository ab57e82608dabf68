import json
import re
import shutil
from pathlib import Path

import numpy as np
import pyarrow.csv
import pyarrow.parquet as pq
import pytest
from harness import SMALL, millrace, train
from imports import imported, refusal, write
from reference import Reference

BRIEF = ["--fanout", "3,3,3", "--hidden", 12, "--max-steps", 5, "--lr", 0.03, "--no-eval"]


def predict(run, out, *flags, **options):
    return json.loads(
        millrace("predict", run, "--out", out, "--overwrite", "--json", *flags, **options).stdout
    )


def table(run, *flags):
    predict(run, "out.parquet", *flags)
    return pq.read_table("out.parquet").to_pydict()


def array(run, *flags):
    predict(run, "out.npy", *flags)
    return np.load("out.npy")


@pytest.mark.parametrize(
    "flags",
    [
        "--aggregation max --residual",
        "--model gcn --layer-norm",
        "--model gat --heads 2 --residual",
        "--model pinsage --sample-type labor",
    ],
)
def test_outputs_are_the_definitions_and_a_lists_are_among_the_whole_graphs(graph, flags):
    expected = Reference(
        train(graph, *BRIEF, *flags.split(), "--out", "run")["model"], graph
    ).outputs()
    np.testing.assert_allclose(array("run", "--output", "raw"), expected, atol=1e-4)
    np.save("some.npy", [4999, 7, 7, 300])
    np.testing.assert_allclose(
        array("run", "--output", "raw", "--nodes", "some.npy"),
        expected[[4999, 7, 7, 300]],
        atol=1e-4,
    )


def test_a_nodes_random_walks_are_the_same_in_any_list(graph):
    train(graph, *BRIEF, "--model", "pinsage", "--out", "run")
    listed = array("run", "--output", "embeddings", "--nodes", write("some.txt", "9\n4000\n"))
    np.testing.assert_allclose(listed, array("run", "--output", "embeddings")[[9, 4000]], atol=1e-5)
    np.testing.assert_allclose(np.linalg.norm(listed, axis=1), 1, atol=1e-5)


def test_layers_that_do_not_fit_go_through_files_and_give_the_same_rows():
    millrace("dataset", "generate", "big", "--nodes", 100_000, "--degree", 2, "--features", 64)
    train("big", *SMALL, "--max-steps", 1, "--no-eval", "--feature-dtype", "f16", "--out", "run")
    error = predict("run", "out.npy", "--memory-limit", "10M", status=2)["error"]
    needed = int(re.search(r"needs (\d+) MB", error)[1])
    np.testing.assert_array_equal(array("run", "--memory-limit", f"{needed + 2}M"), array("run"))
    assert sorted(path.name for path in Path().iterdir()) == [
        "big",
        "out.npy",
        "out.rows.csv",
        "run",
    ]


@pytest.fixture
def shop():
    write("edges.csv", "src,dst\nann,bob\nbob,=cy\n=cy,dee\n")
    write("nodes.csv", "id,age,debt,label\nann,1,0,new\nbob,0,1,old\n=cy,1,0,new\ndee,0,1,old\n")
    imported("edges.csv", "--features", "nodes.csv", "--split", "1,0,0")
    train(shutil.move("out", "shop"), *SMALL, "--lr", 0.05, "--epochs", 30, "--out", "run")


def test_every_format_has_the_users_ids_and_class_names(shop):
    rows = table("run", "--output", "probabilities")
    assert dict(zip(rows["id"], rows["class"], strict=True)) == {
        "ann": "new",
        "bob": "old",
        "=cy": "new",
        "dee": "old",
    }
    np.testing.assert_allclose(np.add(rows["new"], rows["old"]), 1, atol=1e-6)
    assert "formulas" in predict("run", "out.CSV")["warnings"][0]
    text = pyarrow.csv.read_csv("out.CSV").to_pydict()
    assert (text["id"], text["class"]) == (["'=cy", "ann", "bob", "dee"], rows["class"])
    np.testing.assert_allclose(text["probability"], np.maximum(rows["new"], rows["old"]), atol=1e-6)
    assert array("run", "--output", "probabilities").T.tolist() == [rows["new"], rows["old"]]
    assert pyarrow.csv.read_csv("out.rows.csv").to_pydict() == {k: text[k] for k in ("id", "class")}
    for listing in ("dee\nann\n", "ID\r\ndee\r\n\r\nann\r\n", "note;node_id\nx;dee\ny;ann\n"):
        assert table("run", "--nodes", write("some.csv", listing))["id"] == ["dee", "ann"]


def test_another_dataset_needs_the_same_features_and_no_labels(shop):
    write("more.csv", "src,dst\n70,-5\n")
    imported("more.csv", "--features", write("new.csv", "id,age,debt\n70,1,0\n-5,0,1\n"))
    rows = table("run", "--dataset", "out", "--nodes", write("some.txt", "70\n-5\n"))
    assert (rows["id"], rows["class"]) == ([70, -5], ["new", "old"])
    imported("more.csv", "--features", write("new.csv", "id,debt,age\n70,0,1\n-5,1,0\n"))
    assert table("run", "--dataset", "out", "--nodes", "some.txt") == rows
    imported("more.csv", "--features", write("new.csv", "id,debt,years\n70,0,1\n-5,1,0\n"))
    error = predict("run", "p.csv", "--dataset", "out", status=2)["error"]
    assert 'lacks the column "age"' in error


def test_a_later_dataset_takes_the_categories_that_the_model_knows():
    write("edges.csv", "src,dst\nann,bob\nbob,cy\n")
    write("then.csv", "id,town,label\nann,Ely,a\nbob,Rye,b\ncy,Hull,a\n")
    imported("edges.csv", "--features", "then.csv", "--one-hot", "town", "--split", "1,0,0")
    shutil.move("out", "then")
    train("then", *BRIEF, "--out", "run")
    now = ["--features", write("now.csv", "id,town\nann,Rye\nbob,Bath\ncy,Rye\n")]
    imported("edges.csv", *now, "--one-hot", "town")
    by_name = table("run", "--dataset", "out")
    later = imported("edges.csv", *now, "--one-hot", "town", "--categories-from", "then")
    assert later.features == {"ann": [0, 0, 1], "bob": [0, 0, 0], "cy": [0, 0, 1]}
    assert 'has 1 value that then lacks, such as "Bath"' in later.stderr
    assert table("run", "--dataset", "out") == by_name
    some = write("some.csv", "customer_id\ncy\nann\n")
    assert table("run", "--dataset", "out", "--nodes", some)["id"] == ["cy", "ann"]
    for flags, cause in [
        (["--drop-columns", "town", "--categories-from", "then"], 'made "town" one-hot'),
        (["--one-hot", "town", "--categories-from", "run"], "no imported dataset"),
    ]:
        assert cause in refusal("edges.csv", *now, *flags)
    assert "--features" in refusal("edges.csv", "--categories-from", "then")
    write("now.csv", "id,town\nann,RYE\n")
    assert "Spell them" in refusal(
        "edges.csv", *now, "--one-hot", "town", "--categories-from", "then"
    )
    write("some.csv", "DAVID\nann\n")
    assert (
        "DAVID" in predict("run", "q.csv", "--dataset", "then", "--nodes", some, status=2)["error"]
    )


def test_each_fault_is_named_and_nothing_is_written(shop, graph):
    write("strangers.csv", "id\nann\neve\n")
    for flags, cause in [
        (["--nodes", "strangers.csv"], r'line 3: .* has no node "eve"'),
        (["--nodes", ""], "empty"),
        (["--pairs", "edges.csv"], "--task link"),
        (["--output", "values"], "gives classes, probabilities"),
        (["--dataset", graph], "takes 2 features"),
        (["--out", "p.xlsx"], r"\.parquet or \.npy"),
        (["--out", "absent/p.csv"], "nothing can be written"),
        (["--device", "cuda"], "no GPU"),
    ]:
        assert re.search(cause, predict("run", "p.csv", *flags, status=2)["error"])
    assert not list(Path().glob("p.*"))
    assert "--overwrite" in millrace("predict", "run", "--out", "edges.csv", status=2).stderr
    shutil.move("shop", "moved")
    assert "Give --dataset" in predict("run", "p.csv", status=2)["error"]


def test_a_list_is_never_taken_from_a_count_of_its_rows_or_from_a_mask(graph):
    train(graph, *BRIEF, "--task", "link", "--batch-size", 64, "--out", "run")
    assert table("run", "--nodes", write("series.csv", ",0\n0,50\n1,60\n"))["id"] == [50, 60]
    assert "header" in predict("run", "p.csv", "--nodes", write("a.csv", "0\n50\n"))["warnings"][0]
    np.save("mask.npy", np.arange(5000) < 3)
    for flags, cause in [
        (["--nodes", write("ranked.csv", "rank,customer\n1,50\n2,60\n")], "--id-column"),
        (["--nodes", "mask.npy"], "a mask"),
        (["--pairs", write("counted.csv", "0,50,51\n1,60,61\n")], "--src-column"),
    ]:
        assert cause in predict("run", "p.csv", *flags, status=2)["error"]


def test_a_regression_gives_values_and_a_model_of_links_scores(graph):
    np.save("y.npy", 500 + 40 * np.fromfile(graph / "feat.bin", "f4").reshape(5000, -1)[:, :2])
    imported(graph, "--labels", "y.npy", "--task", "regression")
    model = train("out", *BRIEF, "--out", "values")["model"]
    np.testing.assert_allclose(array("values"), Reference(model, "out").outputs(), rtol=1e-5)

    links = ["--task", "link", "--loss", "logistic", "--batch-size", 64, "--out", "links"]
    model = train(graph, *BRIEF, *links)["model"]
    embeddings = Reference(model, graph).outputs()
    np.testing.assert_allclose(array("links"), embeddings, atol=1e-4)
    rows = table("links", "--pairs", write("pairs.tsv", "from\tto\n3\t4000\n8\t3\n"))
    assert (rows["source"], rows["target"]) == ([3, 8], [4000, 3])
    np.testing.assert_allclose(rows["score"], embeddings[[4000, 8]] @ embeddings[3], atol=1e-4)
