"""One edge list, or one of OGB's folders, makes a typed dataset with no schema."""

import numpy as np
import pytest
from imports import Typed, imported, refusal, write

PAIRS = [(1, 1), (1, 2), (3, 2)]
ROWS = "1,1\n1,2\n3,2\n"
RATINGS = "userId,movieId,rating,price\n1,1,0.5,7\n1,2,1.5,8\n3,2,2.5,9\n"


@pytest.mark.parametrize(
    ("header", "types"),
    [
        ("user_id,item_id", ["user", "item"]),
        (":START_ID(User),:END_ID(Movie)", ["user", "movie"]),
        ("u,i", ["u", "i"]),
    ],
)
def test_ends_that_are_named_for_two_kinds_become_two_types(header, types):
    data = imported(write("edges", f"{header}\n{ROWS}"), "--undirected")
    assert (list(data.types), data.summary["nodes"]) == (types, 4)
    assert data.edges("_".join(types)) == PAIRS
    assert imported("edges", "--accept", "shared-ids").edges == PAIRS


def test_flags_name_the_types_of_ends_that_have_no_names():
    flags = ["--src-type", "a", "--dst-type", "b"]
    assert imported(write("edges", "% bip\n1 1\n1 2\n3 2\n"), *flags).edges("a_b") == PAIRS
    matrix = "%%MatrixMarket matrix coordinate pattern general\n3 2 3\n1 1\n1 2\n3 2\n"
    assert imported(write("m.mtx", matrix), *flags).edges("a_b") == PAIRS


def test_flags_give_edges_features_and_labels():
    flags = ["--label-column", "rating", "--task", "regression", "--split", "1,0,0"]
    data = imported(write("ratings.csv", RATINGS), "--edge-features", "price", *flags)
    assert data.rows("user_movie") == PAIRS
    assert data.table("user_movie").features == {0: [7], 1: [8], 2: [9]}
    assert data.target("rating").array("targets")[:, 0].tolist() == [0.5, 1.5, 2.5]
    assert "ids, labels or splits" in refusal("ratings.csv", "--edge-features", "rating", *flags)

    write("nodes.csv", "id,x\n1,5\n2,6\n3,7\n")
    edges = write("edges.csv", RATINGS.replace("userId,movieId", "src,dst"))
    data = imported(edges, "--edge-features", "price", "--features", "nodes.csv")
    assert data.edges("edges") == PAIRS
    assert data.table("nodes").features == {1: [5], 2: [6], 3: [7]}


def test_a_file_of_nodes_belongs_to_the_type_that_it_is_named_for():
    edges = write("edges.csv", "user_id,item_id\n" + ROWS)
    write("a.csv", "user_id,age,note,label\n1,30,0,x\n3,40,0,y\n")
    write("items.csv", "id,price\n1,5\n2,6\n")
    data = imported(edges, "--features", "a.csv", "items.csv", "--drop-columns", "note")
    assert data.table("user").features == {1: [30], 3: [40]}
    assert data.table("item").features == {1: [5], 2: [6]}
    assert data.target("label").labels == {1: "x", 3: "y"}
    write("b.csv", "id,price\n1,5\n2,6\n")
    assert "which of them b.csv is about" in refusal(edges, "--features", "b.csv")


def test_two_kinds_with_ids_of_their_own_stay_one_type_beside_a_file_of_nodes():
    edges = write("edges.csv", "user_id,item_id,weight\nu1,i1,1\nu2,i1,1\n")
    assert isinstance(imported(edges), Typed)
    nodes = write("nodes.csv", "id,x\nu1,1\nu2,3\ni1,2\n")
    features = imported(edges, "--features", nodes, "--undirected").features
    assert features == {"i1": [2], "u1": [1], "u2": [3]}


def test_ogbn_mags_layout_imports_whole():
    for name, text in {
        "raw/num-node-dict": "author,paper\n4,3\n",
        "raw/triplet-type-list": "author,writes,paper\npaper,cites,paper\n",
        "raw/relations/author___writes___paper/edge": "0,1\n2,0\n",
        "raw/relations/author___writes___paper/num-edge-list": "2\n",
        "raw/relations/paper___cites___paper/edge": "0,1\n2,1\n",
        "raw/node-feat/paper/node-feat": "0.5,1\n1.5,2\n2.5,3\n",
        "raw/node-feat/paper/node_year": "2010\n2011\n2012\n",
        "raw/node-label/paper/node-label": "1\n0\n1\n",
        "split/time/paper/train": "0\n",
        "split/time/paper/valid": "2\n",
        "split/time/paper/test": "1\n",
    }.items():
        write(f"mag/{name}.csv.gz", text)
    data = imported("mag")
    assert list(data.relations) == ["writes", "rev_writes", "cites", "rev_cites"]
    assert (data.edges("writes"), len(data.table("author").ids)) == ([(0, 1), (2, 0)], 4)
    assert data.table("paper").features == {0: [0.5, 1], 1: [1.5, 2], 2: [2.5, 3]}
    assert data.target("label").labels == {0: "1", 1: "0", 2: "1"}
    assert data.target("label").splits == [[0], [2], [1]]
    assert imported("mag", "--undirected").edges("cites") == [(0, 1), (1, 0), (1, 2), (2, 1)]
    write("mag/raw/relations/author___writes___paper/edge.csv.gz", "0,1\n")
    assert "holds 1 edge, but" in refusal("mag")


def test_mag240m_imports_whole_or_as_its_papers_alone():
    for name, array in {
        "paper/node_feat": np.eye(4, dtype="f2"),
        "paper/node_label": [0, 1, np.nan, -1],
        "paper/node_year": [2000, 2019, 2000, 2020],
        "paper___cites___paper/edge_index": [[1, 3], [0, 0]],
        "author___writes___paper/edge_index": [[0, 4], [2, 3]],
        "author___affiliated_with___institution/edge_index": [[5, 0], [0, 1]],
    }.items():
        np.save(write(f"mag/processed/{name}.npy", ""), array)
    data = imported("mag")
    assert [len(data.table(name).ids) for name in data.types] == [4, 6, 2]
    assert data.edges("rev_affiliated_with") == [(0, 5), (1, 0)]
    assert data.table("paper").array("feat").dtype == "f2"
    assert data.target("label").splits == [[0], [1], [3]]
    assert imported("mag/processed/paper").edges == [(1, 0), (3, 0)]
