"""The user's own held-out edges, and OGB's link datasets."""

import gzip
from pathlib import Path

import numpy as np
import pytest
from harness import millrace
from imports import Imported, imported, refusal, write

EDGES = "user,item\nann,10\nbob,11\ncy,12\nann,11\n"


def held_out(dataset, name="test_edges"):
    relation = Imported(dataset.folder / "relations/0")
    users, items = (Imported(dataset.folder / f"nodes/{k}").ids for k in (0, 1))
    return [(users[user], items[item]) for user, item in relation.array(name)]


@pytest.mark.parametrize(
    "text",
    [
        "user,item\nbob,10\ncy,11\n",
        "\ufeffITEM;Stars;User\r\n10;5;bob\r\n\r\n11.0;4;cy\r\n",
        "bob\t10\ncy\t11\n",
        "Held out in May\n\nuser,item\nbob,10\ncy,11\n",
    ],
)
def test_held_out_edges_are_read_however_they_were_saved(text):
    dataset = imported(write("edges.csv", EDGES), "--test-edges", write("test.csv", text))
    assert held_out(dataset) == [("bob", 10), ("cy", 11)]


def test_a_schema_names_them_and_an_unknown_id_is_counted():
    write("edges.csv", EDGES)
    write("valid.csv", "user,item\nbob,10\ndee,11\nbob,99\n")
    relation = "{file: edges.csv, source: user, target: item, valid_edges: valid.csv}"
    dataset = imported(
        write("s.yaml", f"nodes: {{user: {{}}, item: {{}}}}\nedges: {{b: {relation}}}")
    )
    assert held_out(dataset, "valid_edges") == [("bob", 10)]
    assert "2 of the 3 links in valid.csv have an id that the graph lacks" in " ".join(
        dataset.summary["warnings"]
    )
    plan = millrace("train", dataset.folder, "--dry-run")
    assert (
        "90.0% of the edges of b to train, 1 listed link to validate" in plan.stdout + plan.stderr
    )
    (dataset.folder / "relations/0/valid_edges.bin").unlink()
    assert "valid_edges.bin is missing" in millrace("train", dataset.folder, status=2).stderr


def test_held_out_edges_of_another_graph_or_of_events_are_refused():
    write("test.csv", "user,item\nzed,10\n")
    assert "no link between two of" in refusal(
        write("edges.csv", EDGES), "--test-edges", "test.csv"
    )
    dated = write("dated.csv", "user,item,date\nann,10,2024-01-01\nbob,11,2024-01-02\n")
    assert "holds out the latest" in refusal(dated, "--test-edges", "test.csv")


def ogbl(split, **more):
    Path("ogbl_x/raw").mkdir(parents=True)
    Path("ogbl_x/split", split).mkdir(parents=True)
    Path("ogbl_x/split", split, "train.pt").touch()
    files = {"edge": "0,1\n2,1\n3,0\n", "num-node-list": "5\n", "num-edge-list": "3\n"} | more
    for name, text in files.items():
        Path(f"ogbl_x/raw/{name}.csv.gz").write_bytes(gzip.compress(text.encode()))
    return "ogbl_x"


def test_ogbl_collab_is_undirected_with_weights_and_takes_its_test_edges_as_an_array():
    np.save("test.npy", np.array([[4, 0], [2, 3], [1, 4], [4, 2], [4, 3]]))
    folder = ogbl("time", edge_weight="2\n1\n7\n", edge_year="2001\n2002\n2003\n")
    dataset = imported(folder, "--test-edges", "test.npy")
    assert dataset.edges == [(0, 1, 2), (0, 3, 7), (1, 0, 2), (1, 2, 1), (2, 1, 1), (3, 0, 7)]
    assert dataset.array("test_edges").tolist() == [[4, 0], [2, 3], [1, 4], [4, 2], [4, 3]]


@pytest.mark.parametrize(
    ("split", "more", "edges"),
    [("throughput", {}, 6), ("target", {}, 6), ("time", {"node_year": "1\n" * 5}, 3)],
)
def test_the_other_ogbl_datasets_keep_their_direction(split, more, edges):
    dataset = imported(ogbl(split, **more))
    assert (len(dataset.edges), (2, 1) in dataset.edges) == (edges, True)
    assert "pickles" in " ".join(dataset.summary["warnings"])


def test_an_ogbl_dataset_of_unknown_direction_or_with_too_few_weights_is_refused():
    folder = ogbl("other", edge_weight="2\n1\n")
    assert "--undirected or --directed" in refusal(folder)
    assert "edge_weight.csv.gz has 2 rows" in refusal(folder, "--directed")


@pytest.mark.parametrize(
    "text", ["User,Item\nann,tea\nbob,jam\n", "stars,user,item\n5,ann,tea\n4,bob,jam\n"]
)
def test_a_log_of_users_and_items_needs_no_flag(text):
    assert list(imported(write("log.csv", text)).types) == ["user", "item"]
