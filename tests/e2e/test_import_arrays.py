import re
import zipfile
from pathlib import Path

import numpy as np
import pytest
from imports import imported, refusal, write

EDGES = [(0, 1), (0, 3), (1, 2), (3, 0)]
PAIRS = np.array(EDGES)
X = np.arange(15).reshape(5, 3)
ROWS = dict(enumerate(X.tolist()))


@pytest.mark.parametrize("dtype", ["i1", "u2", ">i4", "u8", "f2", ">f4", "f8", "longdouble"])
def test_arrays_of_any_type_order_and_orientation_agree(dtype):
    for order, pairs in [("C", PAIRS), ("F", PAIRS), ("C", PAIRS.T), ("F", PAIRS.T)]:
        arrays = {"edges": pairs.astype(dtype, order), "x": X.astype(dtype, order)}
        if pairs is PAIRS:
            np.savez_compressed("graph.npz", **arrays)
            result = imported("graph.npz")
        else:
            for name, array in arrays.items():
                np.save(name, array)
            result = imported("edges.npy", "--features", "x.npy")
        assert (result.edges, result.features) == (EDGES, ROWS)
        assert result.summary["feature_dtype"] == ("f16" if dtype == "f2" else "f32")


def test_arrays_longer_than_a_batch_in_a_zip64_archive(monkeypatch):
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 1000)
    random = np.random.default_rng(0)
    pairs, x = random.integers(70_000, size=(90_000, 2)), random.random((70_000, 9), np.float32)
    for order in "CF":
        np.savez("graph.npz", edges=pairs.copy(order), x=x.copy(order))
        assert b"PK\x06\x06" in Path("graph.npz").read_bytes()[-200:]
        result = imported("graph.npz")
        assert result.edges == sorted(map(tuple, pairs.tolist()))
        assert np.array_equal(result.array("feat"), x)


@pytest.mark.parametrize(
    "matrix",
    [
        {
            "format": b"csr",
            "indptr": [0, 2, 3, 3, 4, 4],
            "indices": [1, 3, 2, 0],
            "data": [1, 2, 3, 4],
        },
        {
            "format": b"csc",
            "indptr": [0, 1, 2, 3, 4, 4],
            "indices": [3, 0, 1, 0],
            "data": [4, 1, 3, 2],
        },
        {"format": b"coo", "row": PAIRS[:, 0], "col": PAIRS[:, 1], "data": [1, 2, 3, 4]},
    ],
)
def test_scipys_sparse_matrices(matrix):
    np.savez("a.npz", shape=[5, 5], **matrix)
    np.savez(
        "x.npz",
        format=b"csr",
        shape=[5, 2],
        indptr=[0, 0, 2, 2, 2, 3],
        indices=[1, 1, 0],
        data=[1, 2, 7],
    )
    result = imported("a.npz", "--features", "x.npz")
    assert result.edges == [(*edge, i + 1) for i, edge in enumerate(EDGES)]
    assert result.array("feat").tolist() == [[0, 0], [0, 3], [0, 0], [0, 0], [7, 0]]


@pytest.mark.parametrize(
    "parts",
    [
        {"format": b"csr", "indptr": [0, 2, 2, 3, 3, 3], "indices": [0, 2, 1]},
        {"format": b"csc", "indptr": [0, 1, 2, 3], "indices": [0, 2, 0]},
        {"format": b"coo", "row": [2, 0, 0], "col": [1, 0, 2]},
    ],
)
def test_labels_may_be_a_sparse_matrix(parts):
    np.save("edges.npy", PAIRS)
    np.savez("y.npz", shape=[5, 3], data=[1, 1, 1], **parts)
    assert "--task multilabel" in refusal("edges.npy", "--labels", "y.npz")
    result = imported("edges.npy", "--labels", "y.npz", "--task", "multilabel")
    assert result.array("targets").tolist() == [[1, 0, 1], [0, 0, 0], [0, 1, 0], [0] * 3, [0] * 3]


def test_an_archive_gives_labels_names_and_splits_as_masks_or_ids():
    masks = np.array([[1, 1, 1, 0, 0], [0, 0, 1, 1, 0]], bool)
    np.savez(
        "graph.npz",
        edge_index=PAIRS.T,
        y=np.array([[0], [np.nan], [1], [0], [1]]),
        node_names=list("edcbä"),
        class_names=["no", "yes"],
        train_mask=masks.T,
        test_idx=[4],
        notes=np.array([{}]),
    )
    result = imported("graph.npz")
    assert result.edges == [("b", "e"), ("d", "c"), ("e", "b"), ("e", "d")]
    assert result.labels == {"e": "no", "c": "yes", "b": "no", "ä": "yes"}
    assert result.splits == [["e", "c"], [], ["ä"]]
    assert 'not used: "notes"' in result.stderr
    assert imported("graph.npz", "--split-name", 1).splits[0] == ["c", "b"]


def test_rows_without_ids_are_matched_to_ids_only_as_told():
    np.savez("x.npz", mine=X, other=X + 1)
    flags = ["--features", "x.npz:mine"]
    assert "as in x.npz:KEY" in refusal(write("edges", "1 5\n"), "--features", "x.npz")
    assert "--first-id 1" in refusal("edges", *flags)
    assert imported("edges", *flags, "--first-id", 1).features[5] == ROWS[4]
    assert "--node-ids" in refusal(write("named", "from to\nb a\n"), *flags)
    assert (
        imported("named", *flags, "--node-ids", write("ids", "e\nd\nc\nb\na\n")).features["b"]
        == ROWS[3]
    )


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"edges": [[0, 1], [1, 2]]}, "--edges-in rows or"),
        ({"edges": np.eye(5)}, "adjacency matrix"),
        ({"edges": PAIRS + 0.5}, "row 0 .*fraction"),
        ({"edges": PAIRS.astype("f4") + 2**24}, "too large for its type"),
        ({"edges": PAIRS.astype(object)}, "pickle.\n.*numpy.savez"),
        ({"edges": PAIRS, "x": X[:3]}, "row 3 .* no node 3: graph.npz:x has rows for 3"),
        ({"edges": PAIRS, "x": X, "y": [0, 1]}, "y has 2 rows .* 5 nodes"),
        ({"edges": PAIRS, "y": np.eye(5)}, "argmax"),
        ({"edges": PAIRS, "x": np.where(X == 7, np.inf, X)}, "row 2, column 1 "),
        ({"indptr": [0, 2, 1, 3], "indices": [0, 1, 2]}, "holds 1 at position 2"),
        ({"a": PAIRS, "b": PAIRS}, "as in graph.npz:KEY"),
    ],
)
def test_arrays_that_cannot_be_read_safely_are_refused(arrays, message):
    np.savez("graph.npz", **arrays)
    assert re.search(message, refusal("graph.npz"))


def test_damaged_arrays_and_torchs_pickles_are_refused():
    np.save("edges.npy", PAIRS)
    assert "cut short" in refusal(write("cut.npy", Path("edges.npy").read_bytes()[:-8]))
    np.savez("graph.npz", edges=PAIRS, x=X.astype("f4"))
    flipped = Path("graph.npz").read_bytes().replace(np.float32(14).tobytes(), bytes(4))
    assert "CRC" in refusal(write("flipped.npz", flipped))
    with zipfile.ZipFile("graph.pt", "w") as archive:
        archive.writestr("graph/data.pkl", b"")
    assert re.search("torch.save.\n.*numpy.savez", refusal("graph.pt"))


def csv(name, array):
    write(name, "".join(",".join(map(str, np.atleast_1d(row))) + "\n" for row in array))


def ogb_split(folder):
    for name, ids in {"train": [0, 1], "valid": [2], "test": [4]}.items():
        csv(f"{folder}/{name}.csv.gz", ids)


def test_ogbs_csv_layout_and_the_direction_of_products():
    files = {
        "edge": PAIRS,
        "node-feat": X,
        "node-label": [0, 1, 0, 1, 1],
        "num-node-list": [5],
        "num-edge-list": [4],
    }
    for name, array in files.items():
        csv(f"ogb/raw/{name}.csv.gz", array)
    ogb_split("ogb/split/time")
    result = imported("ogb")
    assert (result.edges, result.features, result.splits) == (EDGES, ROWS, [[0, 1], [2], [4]])
    ogb_split("ogb/split/sales_ranking")
    assert "--split-name" in refusal("ogb")
    assert imported("ogb/raw", "--split-name", "sales_ranking").summary["edges"] == 6
    csv("ogb/raw/edge.csv.gz", PAIRS[:3])
    assert "holds 3 edges, but" in refusal("ogb", "--split-name", "time")


def test_papers100ms_layout():
    ogb_split("ogb/split/time")
    Path("ogb/raw").mkdir()
    counts = {"num_nodes_list": [5], "num_edges_list": [4]}
    np.savez_compressed("ogb/raw/data.npz", edge_index=PAIRS.T.copy(), node_feat=X, **counts)
    np.savez_compressed("ogb/raw/node-label.npz", node_label=[[0], [np.nan], [1], [np.nan], [1]])
    result = imported("ogb")
    assert (result.edges, result.features, result.splits) == (EDGES, ROWS, [[0], [2], [4]])
    assert result.labels == {0: "0", 2: "1", 4: "1"}
